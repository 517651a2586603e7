"""Turns an expression that stands for a match pattern of XSLT into the patterns of the model."""

from dataclasses import replace

from dqlang import ast, functions
from dqlang.functions.traits import FocusUse
from dqlang.schematron.model import (
    CURRENT,
    GENERATED,
    MatchPattern,
    PathPattern,
    PatternStep,
    SelectionPattern,
    false_on_error,
)
from dqlang.schematron.reading.generated import filled
from dqlang.schematron.reading.sources import rule_set_error
from dqlang.semantics.scopes import focus_use, free_variables

_MAX_PATHS = 64
"""The paths into which the unions within one path are multiplied out."""
_DOWNWARD = ("child", "attribute", "self", "descendant", "descendant-or-self")
_ANY_DEPTH = ast.Step("descendant-or-self", ast.KindTest("node"))
_EVERY_NODE = "descendant-or-self::node()/(. | @*)"

_Path = tuple[ast.Root | ast.Step, ...]


def match_patterns(pattern: ast.Expr) -> tuple[MatchPattern, ...]:
    """The alternatives of a pattern."""
    found: list[MatchPattern] = []
    for alternative in _alternatives(pattern):
        paths = [_path_pattern(path) for path in _paths(alternative) or ()]
        found += filter(None, paths) if paths and all(paths) else [SelectionPattern(matching_nodes(alternative))]
    return tuple(found)


def matching_nodes(pattern: ast.Expr) -> ast.Expr:
    """An expression for the nodes that a pattern matches, whose context item is the root of their tree."""
    at, selections = pattern.position, []
    for alternative in _alternatives(pattern):
        starts = _starts(nodes := _guarded(alternative))
        if any(
            isinstance(one, ast.ContextItem) or (isinstance(one, ast.Step) and one.axis == "self") for one in starts
        ):
            nodes = filled(f"{_EVERY_NODE}/$nodes", at, nodes=nodes)
        elif any(isinstance(one, ast.Step) for one in starts):
            nodes = filled("descendant-or-self::node()/$nodes", at, nodes=nodes)
        if CURRENT.expanded in free_variables(nodes):
            template = f"for $g:current in {_EVERY_NODE} where $g:current intersect $nodes return $g:current"
            nodes = filled(template, at, nodes=nodes)
        selections.append(nodes)
    union, *others = selections
    for nodes in others:
        union = ast.SetOperation("union", union, nodes, position=at)
    return union


def _alternatives(pattern: ast.Expr) -> list[ast.Expr]:
    if isinstance(pattern, ast.SetOperation) and pattern.operator == "union":
        return _alternatives(pattern.left) + _alternatives(pattern.right)
    return [pattern]


def _starts(pattern: ast.Expr) -> list[ast.Expr]:
    """The first steps of the paths in a pattern."""
    match pattern:
        case ast.Path(left) | ast.Filter(left):
            return _starts(left)
        case ast.SetOperation(_, left, right):
            return _starts(left) + _starts(right)
    return [pattern]


def _paths(pattern: ast.Expr) -> list[_Path] | None:
    """The plain paths that together select what the pattern does, if there are such."""
    match pattern:
        case ast.Step("child", ast.KindTest("document-node", element=None), ()):
            return [(ast.Root(),)]
        case ast.Root() | ast.Step():
            return [(pattern,)]
        case ast.SetOperation("union", left, right) if (first := _paths(left)) and (second := _paths(right)):
            return first + second
        case ast.Path(left, right) if (first := _paths(left)) and (second := _paths(right)):
            if len(first) * len(second) <= _MAX_PATHS:
                return [start + end for start in first for end in second]
        case ast.Filter(base, predicate) if _ignores_position(predicate) and (paths := _paths(base)):
            ends = [path[-1] for path in paths if isinstance(path[-1], ast.Step)]
            if len(ends) == len(paths):
                filtered = [replace(end, predicates=(*end.predicates, predicate)) for end in ends]
                return [(*path[:-1], end) for path, end in zip(paths, filtered, strict=True)]
    return None


def _path_pattern(path: _Path) -> PathPattern | None:
    is_rooted, is_deep, steps = isinstance(path[0], ast.Root), False, list[PatternStep]()
    for step in path[is_rooted:]:
        if step == _ANY_DEPTH:
            is_deep = True
            continue
        if isinstance(step, ast.Root) or (isinstance(step.test, ast.KindTest) and step.test.kind == "document-node"):
            return None
        if step.axis == "descendant" and all(map(_ignores_position, step.predicates)):
            step, is_deep = replace(step, axis="child"), True
        if step.axis not in ("child", "attribute"):
            return None
        is_rooted &= bool(steps) or not is_deep
        steps.append(PatternStep(step, is_deep and bool(steps)))
        is_deep = False
    return None if is_deep else PathPattern(tuple(steps), is_rooted)


def _ignores_position(predicate: ast.Expr) -> bool:
    """Whether a predicate is surely no number, and reads neither the position nor the size."""
    last = predicate.right if isinstance(predicate, ast.Path) else predicate
    builtin = functions.builtin_of(last) if isinstance(last, ast.FunctionCall) else None
    is_truth = isinstance(last, ast.Comparison | ast.Logical | ast.Quantified | ast.Step | ast.SetOperation)
    if not (is_truth or (builtin and builtin.returns == "xs:boolean")):
        return False
    return not focus_use(predicate) & (FocusUse.POSITION | FocusUse.SIZE)


def _guarded(pattern: ast.Expr) -> ast.Expr:
    """The pattern with predicates that are false where they fail. Raises an error if it is no pattern."""
    match pattern:
        case ast.Root() | ast.ContextItem() | ast.VariableRef():
            return pattern
        case ast.FunctionCall(name) if name.uri == GENERATED or name.local in ("id", "element-with-id", "root"):
            return pattern
        case ast.Step(axis, test, predicates) if axis in _DOWNWARD:
            is_document = isinstance(test, ast.KindTest) and test.kind == "document-node"
            return replace(
                pattern, axis="self" if is_document else axis, predicates=tuple(map(false_on_error, predicates))
            )
        case ast.Filter(base, predicate):
            return replace(pattern, base=_guarded(base), predicate=false_on_error(predicate))
        case ast.Path(left, right) | ast.SetOperation(_, left, right):
            return replace(pattern, left=_guarded(left), right=_guarded(right))
    problem = f"the axis {pattern.axis}" if isinstance(pattern, ast.Step) else "anything but a path"
    raise rule_set_error(f"a match pattern can have {problem} only in a predicate", pattern.position)
