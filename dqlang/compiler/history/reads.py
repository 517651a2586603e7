"""Collects the accesses of a lowered rule, by the places in the source that name a queue or a slicing."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.history import nodes
from dqlang.compiler.history.nodes import Source, SourceParameter, Specialization
from dqlang.compiler.history.planner import HistoryPlanner
from dqlang.errors import Position
from dqlang.semantics.symbols import SymbolTable

Reading = nodes.HistoryAccess | nodes.DynamicScan


class SourceRead(NamedTuple):
    """A read is one place that names a queue or a slicing, with all the accesses that start from it."""

    name: str | None
    """`None` if the name is computed at run time."""
    is_queue: bool
    position: Position | None
    accesses: list[Reading]


def reads_of(body: ast.Expr, planner: HistoryPlanner, symbols: SymbolTable) -> list[SourceRead]:
    """Returns the reads of a lowered body and of the definitions that it uses, in the order in which they are met."""
    places: dict[Source, None] = {}
    accesses: defaultdict[Source, list[Reading]] = defaultdict(list)
    passed_as: defaultdict[Source, set[Source]] = defaultdict(set)
    for node in _reachable(body, planner, symbols):
        match node:
            case nodes.SourceKey(source):
                places[source] = None
            case nodes.HistoryAccess(source):
                accesses[source].append(node)
            case nodes.DynamicScan(sources):
                for source in sources:
                    places[source] = None
                    accesses[source].append(node)
            case nodes.SpecializedCall(function, _, passed):
                for argument, parameter in zip(passed, function.parameters, strict=True):
                    if argument and parameter:
                        passed_as[argument].add(parameter.source)
    reads = []
    for place in places:
        assert not isinstance(place.origin, SourceParameter)
        found = [access for source in _aliases(place, passed_as) for access in accesses[source]]
        reads += [SourceRead(place.name, place.is_queue, place.origin, found)] if found else []
    return reads


def _aliases(place: Source, passed_as: defaultdict[Source, set[Source]]) -> set[Source]:
    """Returns a source and all the parameters that it reaches."""
    found, pending = {place}, [place]
    while pending:
        new = passed_as[pending.pop()] - found
        found |= new
        pending += new
    return found


def _reachable(body: ast.Expr, planner: HistoryPlanner, symbols: SymbolTable) -> Iterator[ast.Node]:
    """Yields the nodes of a tree. Each definition follows its first use."""
    seen: set[int] = set()

    def nodes_of(root: ast.Node) -> Iterator[ast.Node]:
        targets = {id(node): symbol for node, symbol in symbols.references(root)}
        for node in ast.walk(root):
            yield node
            target = node.function if isinstance(node, nodes.SpecializedCall) else targets.get(id(node))
            if isinstance(target, ast.FunctionDecl):
                target = planner.function(target)
            if isinstance(target, Specialization | ast.VariableDecl) and id(target) not in seen:
                seen.add(id(target))
                inner = target.declaration if isinstance(target, Specialization) else planner.variable(target)
                yield from nodes_of(inner) if inner else ()

    return nodes_of(body)
