"""Works out the key of a message that a rule makes, as a term over that rule's trigger."""

import dataclasses
from collections.abc import Iterator

from dqlang import ast
from dqlang.ast import is_call
from dqlang.functions.traits import Dependency
from topology.keys.accesses import Write
from topology.keys.json_members import member_key, member_names
from topology.keys.terms import (
    TRIGGER,
    UNKNOWN,
    Slice,
    as_text,
    join_path,
    plain_steps,
    reads,
    split_path,
    step_name,
    unwrapped,
)


def possible_keys(key: ast.Expr, write: Write) -> list[ast.Expr]:
    """Terms for all values that `key` may find in the new message."""
    key = unwrapped(key)
    if is_call(key, ast.QS, "property") and isinstance(name := key.arguments[0], ast.Literal):
        return [write.properties.get(str(name.value), UNKNOWN)]
    start, steps = split_path(key)
    if (
        start == TRIGGER
        and steps
        and all(step.axis in ("child", "attribute") and step_name(step) for step in steps[1:])
    ):
        bare = [ast.Step(step.axis, step.test) for step in steps]
        return list(_in_message(write.message, bare)) if bare[0].axis == "child" else [UNKNOWN]
    if write.message == TRIGGER and not reads(key, Dependency.ID | Dependency.PROPERTIES):
        return [key]
    if names := member_names(key):
        return [member_key(message, names) for message in _alternatives(write.message)]
    if isinstance(key, ast.SequenceExpr):
        return [found for item in key.items for found in possible_keys(item, write)]
    if isinstance(key, ast.Concatenation):
        return [ast.Concatenation(tuple(_part(operand, write) for operand in key.operands))]
    return [UNKNOWN]


def certain_key(key: ast.Expr, write: Write) -> ast.Expr | None:
    """The term for the value of `key` in the new message, if no branch or filter of the rule has a say in it."""
    message = write.message
    if is_call(key, ast.QS, "property"):
        return possible_keys(key, write)[0]
    if message == TRIGGER or [step.axis for step in plain_steps(message) or []] == ["child"]:
        return None if reads(key, ~Dependency.BODY) else key
    if not isinstance(message, ast.DirectElement) or plain_steps(key) is None:
        return None
    terms = possible_keys(key, write)
    is_certain = len(terms) == 1 and terms == possible_keys(key, write._replace(message=_without_choices(message)))
    return terms[0] if is_certain else None


def _without_choices(element: ast.DirectElement) -> ast.DirectElement:
    """The element without the enclosed expressions that are more than plain paths."""
    content: list[str | ast.Enclosed | ast.DirectElement] = []
    for part in element.content:
        if isinstance(part, ast.Enclosed):
            items = part.expression.items if isinstance(part.expression, ast.SequenceExpr) else (part.expression,)
            content += (ast.Enclosed(item) for item in items if plain_steps(item))
        elif isinstance(part, str | ast.DirectElement):
            content.append(part if isinstance(part, str) else _without_choices(part))
    return dataclasses.replace(element, content=tuple(content))


def _part(operand: ast.Expr, write: Write) -> ast.Expr:
    found = [operand] if isinstance(operand, ast.Literal) else possible_keys(operand, write)
    return found[0] if len(found) == 1 else UNKNOWN


def _in_message(message: ast.Expr, steps: list[ast.Step]) -> Iterator[ast.Expr]:
    """The first step leads from the message's document to its element."""
    for alternative in _alternatives(message):
        start, taken = split_path(alternative)
        if not taken and (start == TRIGGER or isinstance(start, Slice)):
            yield join_path(alternative, steps)
        else:
            yield from _in_node(alternative, steps)


def _in_node(node: ast.Expr, steps: list[ast.Step]) -> Iterator[ast.Expr]:
    """The nodes that the steps find if `node` is a child or an attribute of where they start."""
    wanted = steps[0]
    if isinstance(node, ast.DirectElement):
        if wanted.axis == "child" and step_name(wanted) in (None, node.name.expanded):
            yield from _in_element(node, steps[1:])
        return
    start, taken = split_path(node)
    if not taken or taken[-1].axis not in ("child", "attribute") or not isinstance(taken[-1].test, ast.NameTest):
        yield UNKNOWN
    elif taken[-1].axis == wanted.axis:
        if step_name(taken[-1]) is None:
            yield join_path(start, [*taken[:-1], *steps])
        elif step_name(wanted) in (None, step_name(taken[-1])):
            yield join_path(node, steps[1:])


def _in_element(element: ast.DirectElement, steps: list[ast.Step]) -> list[ast.Expr]:
    if not steps:
        return [_text(tuple(part.expression if isinstance(part, ast.Enclosed) else part for part in element.content))]
    wanted = steps[0]
    if wanted.axis == "attribute":
        written = [_text(found.parts) for found in element.attributes if found.name.expanded == step_name(wanted)]
    else:
        children = (part for part in element.content if isinstance(part, ast.DirectElement))
        written = [found for child in children for found in _in_node(child, steps)]
    # What is written out settles the key: a message that had a second, different one would be refused.
    enclosed = (part.expression for part in element.content if isinstance(part, ast.Enclosed))
    return written or [found for part in enclosed for node in _alternatives(part) for found in _in_node(node, steps)]


def _text(parts: tuple[str | ast.Expr, ...]) -> ast.Expr:
    terms = tuple(ast.Literal(part) if isinstance(part, str) else part for part in parts)
    return as_text(terms[0]) if len(terms) == 1 else ast.Concatenation(terms)


def _alternatives(term: ast.Expr) -> Iterator[ast.Expr]:
    if isinstance(term, ast.SequenceExpr):
        for item in term.items:
            yield from _alternatives(item)
    elif isinstance(term, ast.IfExpr):
        for result in (*(branch.result for branch in term.branches), term.otherwise):
            yield from _alternatives(result)
    elif isinstance(term, ast.Switch):
        for result in (*(case.result for case in term.cases), term.default):
            yield from _alternatives(result)
    elif isinstance(term, ast.SetOperation):
        for side in (term.left, term.right) if term.operator == "union" else (term.left,):
            yield from _alternatives(side)
    elif isinstance(term, ast.Path) and isinstance(term.right, ast.SequenceExpr | ast.SetOperation):
        yield from (ast.Path(term.left, right) for right in _alternatives(term.right))
    else:
        yield term
