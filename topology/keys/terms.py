"""Terms: expressions with their local variables and their focus filled in, so that they read the same anywhere.

A term names the trigger as `qs:message()`. Equal closed terms have equal values for one trigger.
"""

import dataclasses
from itertools import islice
from typing import TypeGuard, TypeVar

from dqlang import ast, functions
from dqlang.ast import is_call
from dqlang.ast.base import node
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Dependency, Passes
from dqlang.semantics.effects import node_effects

KNOWN_TO_ROUTES = Dependency.MESSAGE | Dependency.KEYS
"""The parts of the trigger that a term may read, because a route can."""
_MAX_NODES = 500
_FLOATING = ("double", "float", "numeric")
_NEVER_FLOATING = ("xs:string", "xs:untypedAtomic", "xs:integer", "xs:boolean", "document-node()")
_Named = TypeVar("_Named", bound=ast.Name | ast.NameTest)


@node
class Unknown(ast.Expr):
    """A term for a value that the analysis cannot follow."""


@node
class Item(ast.Expr):
    """A term for one of the items of `source`: a `for` variable, or the focus of a predicate or a step."""

    source: ast.Expr
    binding: int
    """Tells apart two iterations over the same source."""


@node
class Slice(ast.Expr):
    """A term for the messages of one slice."""

    slicing: str
    key: ast.Expr


def qs(name: str, *literals: str) -> ast.FunctionCall:
    return ast.FunctionCall(ast.Name(ast.QS, name, "qs"), tuple(map(ast.Literal, literals)))


TRIGGER = qs("message")
TRIGGER_JSON = qs("json")
ROOT_ELEMENT = ast.Path(TRIGGER, ast.Step("child", ast.NameTest(None, None)))
UNKNOWN = Unknown()
_TEXTUAL = (ast.Step, ast.SetOperation, ast.Concatenation, ast.StringConstructor, ast.DirectElement, Slice, Unknown)
"""Nodes and strings. An unknown value proves nothing, whatever its type."""


def with_named_slicing(builtin: Builtin, slicing: str) -> ast.FunctionCall:
    """The call that means in any rule what a function without arguments means in a rule for this slicing."""
    for arity, overload in sorted(functions.overloads(builtin.uri, builtin.local).items()):
        if overload.names and overload.names.place is not None:
            arguments = {overload.names.key_place: qs("slicekey", slicing), overload.names.place: ast.Literal(slicing)}
            name = ast.Name(builtin.uri, builtin.local, builtin.prefix)
            return ast.FunctionCall(name, tuple(arguments[place] for place in range(arity)))
    raise AssertionError(f"{builtin.name} has no arity that takes the name of a slicing")


def reads(term: ast.Expr, parts: Dependency) -> bool:
    """Whether the term reads one of these parts of the trigger. Its variables and declared functions read none."""
    return any(node_effects(part).depends & parts for part in ast.walk(term))


def is_closed(term: ast.Expr) -> bool:
    """Whether the trigger alone decides the term's value, so that the term may stand in a route."""
    return not any(isinstance(part, Unknown | Item | Slice | ast.DirectElement) for part in ast.walk(term))


def varies(term: ast.Expr) -> bool:
    """Whether the term depends on the trigger."""
    return reads(term, KNOWN_TO_ROUTES)


def is_same_in_timer(key: ast.Expr) -> bool:
    """Whether a key has the same value for a timer and for the message that the timer sends."""
    return not reads(key, Dependency.ID | Dependency.KEYS) and ast.Literal("queue") not in ast.walk(key)


def bounded(term: ast.Expr) -> ast.Expr:
    """The term, or `UNKNOWN` if it is too large. Variables that each use the one before twice double it each time."""
    return UNKNOWN if next(islice(ast.walk(term), _MAX_NODES, None), None) else term


def unwrapped(key: ast.Expr, *, is_text: bool = False) -> ast.Expr:
    """The key without the conversions that every key undergoes anyway. With `is_text`, `fn:string` is one of them."""
    if (operand := _stringified(key)) is not None:
        return unwrapped(operand, is_text=is_text) if is_text or not may_be_floating(operand) else as_text(operand)
    if isinstance(key, ast.FunctionCall) and (builtin := functions.builtin_of(key)) and builtin.identity:
        return unwrapped(key.arguments[0], is_text=is_text)
    if is_call(key, ast.QS, "key") and not is_text:
        return unwrapped(key.arguments[0])
    if isinstance(key, ast.Path | ast.SimpleMap) and unwrapped(key.right, is_text=True) == ast.ContextItem():
        return unwrapped(key.left, is_text=is_text) if is_text or not may_be_floating(key.left) else key
    if isinstance(key, ast.Concatenation) or is_call(key, ast.FN, "concat"):
        operands = key.operands if isinstance(key, ast.Concatenation) else key.arguments
        return ast.Concatenation(tuple(unwrapped(operand, is_text=True) for operand in operands))
    return key


def _stringified(term: ast.Expr) -> ast.Expr | None:
    if isinstance(term, ast.Cast) and term.type_name.expanded == (ast.XS, "string"):
        return term.operand
    return term.arguments[0] if is_call(term, ast.FN, "string") or is_call(term, ast.XS, "string") else None


def as_text(term: ast.Expr) -> ast.Expr:
    """The key that the term's text gives. The double 1e6 has the key 1000000, but the text 1.0E6."""
    if not may_be_floating(term):
        return term
    return ast.FunctionCall(ast.Name(ast.FN, "string", "fn"), (unwrapped(term, is_text=True),))


def may_be_floating(term: ast.Expr) -> bool:
    """Whether its atomized value may be an `xs:double` or an `xs:float`."""
    match term:
        case ast.Literal(value):
            return isinstance(value, float)
        case ast.Cast(type_name=name) | ast.FunctionCall(ast.Name(ast.XS) as name):
            return name.local in _FLOATING
        case ast.Lookup() | ast.FunctionCall(ast.Name(ast.QS, "json")):
            return not is_from_json(term)
        case ast.FunctionCall(_, arguments):
            builtin = functions.builtin_of(term)
            if builtin and builtin.passes in (Passes.ITEMS, Passes.VALUES):
                return may_be_floating(arguments[0])
            return builtin is None or builtin.returns.rstrip("?*+") not in _NEVER_FLOATING
        case ast.Filter(items) | Item(items) | ast.TryCatch(items):
            return may_be_floating(items)
        case ast.Path(left, right) | ast.SimpleMap(left, right):
            return may_be_floating(left if right == ast.ContextItem() else right)
        case ast.Arithmetic() | ast.Unary():
            return not _is_exact_number(term)
        case ast.SequenceExpr(items):
            return any(map(may_be_floating, items))
        case ast.IfExpr(branches, otherwise):
            return any(map(may_be_floating, (otherwise, *(branch.result for branch in branches))))
    return not isinstance(term, _TEXTUAL)


def is_from_json(term: ast.Expr | None) -> bool:
    """Whether the term gives only what `qs:json` has made, or parts of that."""
    while isinstance(term, ast.Lookup | Item):
        term = term.source if isinstance(term, Item) else term.base
    return term is not None and is_call(term, ast.QS, "json")


def _is_exact_number(term: ast.Node) -> bool:
    """Whether the term is an integer or a decimal. Untyped text is neither, since it may be written as a double."""
    match term:
        case ast.Arithmetic() | ast.Unary():
            return all(map(_is_exact_number, ast.children(term)))
        case ast.Cast(type_name=name) | ast.FunctionCall(ast.Name(ast.XS) as name):
            return name.local not in (*_FLOATING, "untypedAtomic")
        case ast.Literal(value):
            return not isinstance(value, float)
    builtin = functions.builtin_of(term)
    return builtin is not None and builtin.returns == "xs:integer"


def is_guard(term: ast.Node) -> TypeGuard[ast.TryCatch]:
    """Whether the term only turns the errors of another into nothing."""
    return isinstance(term, ast.TryCatch) and all(catch.result == ast.SequenceExpr() for catch in term.catches)


def split_path(term: ast.Expr) -> tuple[ast.Expr, list[ast.Step]]:
    """A start and steps from it that reach at least the term's nodes."""
    steps: list[ast.Step] = []
    while True:
        if isinstance(term, ast.Path) and isinstance(term.right, ast.Step):
            steps.insert(0, term.right)
            term = term.left
        elif isinstance(term, ast.Filter):
            term = term.base
        elif isinstance(term, Item):
            term = term.source
        elif is_guard(term):
            term = term.body
        elif isinstance(term, ast.FunctionCall) and _passes_items(term):
            term = term.arguments[0]
        else:
            return term, steps


def _passes_items(call: ast.FunctionCall) -> bool:
    builtin = functions.builtin_of(call)
    return builtin is not None and builtin.passes is Passes.ITEMS


def join_path(start: ast.Expr, steps: list[ast.Step]) -> ast.Expr:
    for step in steps:
        start = ast.Path(start, step)
    return start


def step_name(step: ast.Step) -> tuple[str, str] | None:
    """The one name that the step's nodes have."""
    test = step.test
    if isinstance(test, ast.NameTest) and test.uri is not None and test.local is not None:
        return test.uri, test.local
    return None


def plain_steps(term: ast.Expr) -> list[ast.Step] | None:
    """The steps, if the term is a path from the trigger with no predicate."""
    steps: list[ast.Step] = []
    while isinstance(term, ast.Path) and isinstance(term.right, ast.Step) and not term.right.predicates:
        steps.insert(0, term.right)
        term = term.left
    return steps if term == TRIGGER else None


def root_name(term: ast.Expr) -> tuple[str, str] | None:
    steps = plain_steps(term)
    return step_name(steps[0]) if steps and steps[0].axis == "child" else None


def is_single(term: ast.Expr) -> bool:
    """Whether the term never has more than one item."""
    if isinstance(term, ast.Path) and isinstance(step := term.right, ast.Step):
        is_root_element = term.left == TRIGGER and step.axis == "child" and isinstance(step.test, ast.NameTest)
        is_attribute = step.axis == "attribute" and step_name(step) is not None
        return is_root_element or (is_single(term.left) and (is_attribute or any(map(_picks_one, step.predicates))))
    if isinstance(term, ast.Filter):
        return _picks_one(term.predicate) or is_single(term.base)
    if builtin := functions.builtin_of(term):
        return not builtin.returns.endswith(("*", "+"))
    return isinstance(term, ast.Literal | ast.Concatenation | ast.Cast)


def _picks_one(predicate: ast.Expr) -> bool:
    is_number = isinstance(predicate, ast.Literal) and isinstance(predicate.value, int)
    return is_number or is_call(predicate, ast.FN, "last")


def as_source(term: ast.Expr) -> ast.Expr:
    """A closed term as people write it: with `/a` for `qs:message()/a`, where the focus is the trigger."""
    if isinstance(term, ast.Path):
        return ast.Path(ast.Root() if term.left == TRIGGER else as_source(term.left), term.right)
    if isinstance(term, ast.Filter):
        return ast.Filter(as_source(term.base), term.predicate)
    if isinstance(term, ast.SimpleMap):
        return ast.SimpleMap(as_source(term.left), term.right)
    return ast.map_children(term, lambda child: as_source(child) if isinstance(child, ast.Expr) else child)


class Spelling:
    """Writes names as the main module would, where routes are declared, whichever prefixes they came with."""

    def __init__(self, main: ast.Module) -> None:
        declared = {found.prefix: found.uri for found in main.declarations if isinstance(found, ast.NamespaceDecl)}
        self._prefixes = {uri: prefix for prefix, uri in (ast.PREDECLARED_NAMESPACES | declared).items() if uri}
        self._has_defaults = any(isinstance(found, ast.DefaultNamespaceDecl) for found in main.declarations)

    def name(self, name: _Named, default: str = "") -> _Named:
        """`default` is the namespace that such a name has without a prefix."""
        if name.uri is None or (name.uri == default and name.local is not None and not self._has_defaults):
            return dataclasses.replace(name, prefix="")
        return dataclasses.replace(name, prefix=self._prefixes.get(name.uri))

    def function(self, name: ast.Name) -> ast.Name:
        return ast.Name(ast.QS, name.local, "qs") if name.uri == ast.QS else self.name(name, ast.FN)
