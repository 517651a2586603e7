"""Guesses what the author of a step that matches nothing has meant."""

import difflib
import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dqlang.errors import alternatives
from dqlang.paths.graph import SchemaGraph, SchemaNode, along
from dqlang.paths.node_tests import WantedName
from dqlang.paths.spelling import PrefixScope

_LISTED_NAMES = 8
_MAX_SKIPPED_LEVELS = 12
_CLOSE, _VERY_CLOSE, _CLOSE_NAMESPACE = 0.6, 0.8, 0.9


class Confidence(enum.IntEnum):
    """The confidence of a suggestion says how likely the step is a mistake, if that is not known otherwise."""

    NONE = enum.auto()
    """The name may well be meant for another kind of message."""
    GUESS = enum.auto()
    """The schemas lack the name, or it fits in another namespace, on another level or as another kind of node."""
    LIKELY = enum.auto()
    """The name fits in a namespace that is spelled nearly the same, such as that of another version."""
    SLIP = enum.auto()
    """The schema declares no such name at all, and one that fits differs only in a prefix or a few letters."""


class Suggestion(NamedTuple):
    """A suggestion is the end of a diagnostic's message."""

    text: str
    confidence: Confidence
    is_listing: bool = False
    """Whether it has found nothing like the name, and only lists what the schema allows."""
    is_wrong_namespace: bool = False
    """Whether the local name fits in a place where no wildcard would take the name as it is written."""


class Advisor:
    """An advisor looks near the context of one step for the name that was meant."""

    def __init__(self, axis: str, wanted: WantedName, scope: PrefixScope, graphs: Iterable[SchemaGraph]) -> None:
        """`graphs` are those of the messages that the step walks."""
        found = [(graph, uri, local) for graph in graphs for kind, uri, local in graph.names if kind == wanted.kind]
        self._axis = axis
        self._wanted = wanted
        self._scope = scope
        self._is_declared = any(wanted.uri in (None, uri) and wanted.local == local for _, uri, local in found)
        self._knowing = {graph for graph, uri, _ in found if wanted.uri in (None, uri)}
        """The schemas that declare any name in the namespace."""
        self._is_invented = not self._is_declared and bool(self._knowing)
        """Whether the schemas know the namespace, but not this name in it."""
        self._least = Confidence.GUESS if self._is_invented else Confidence.NONE

    def advice(self, contexts: Sequence[SchemaNode]) -> Suggestion:
        reached = _declared(along(self._axis, contexts))
        candidates = [node for node in reached if node.kind == self._wanted.kind]
        return (
            self._other_namespace(candidates)
            or self._other_kind(contexts)
            or self._other_spelling(candidates, 1.0)
            or self._other_level(contexts)
            or self._other_spelling(candidates, _VERY_CLOSE)
            or self._other_spelling(candidates, _CLOSE)
            or self._listing(candidates)
        )

    def _other_namespace(self, candidates: list[SchemaNode]) -> Suggestion | None:
        wanted, scope = self._wanted, self._scope
        if not (namesakes := [one for one in candidates if wanted.local in (None, one.local)]):
            return None
        node = namesakes[0]
        cause = f"{node.local} is in the namespace {node.uri}" if node.uri else f"{node.local} is in no namespace"
        if wanted.kind == "element" and wanted.prefix == "" and scope.default != scope.prolog_default:
            cause = f'xmlns="{scope.default}" on the enclosing constructor applies to this path too, but {cause}'
        elif wanted.kind == "element" and wanted.prefix == "" and scope.default:
            cause = f"the default element namespace applies to this path too, but {cause}"
        confidence = Confidence.GUESS
        if self._is_invented or (wanted.prefix == "" and not self._is_declared):
            confidence = Confidence.SLIP
        elif not self._is_declared and difflib.get_close_matches(wanted.uri or "", [node.uri], 1, _CLOSE_NAMESPACE):
            confidence = Confidence.LIKELY
        may_mean_other_schema = self._knowing - {one.graph for one in namesakes}
        is_wrong = not (may_mean_other_schema or all(map(self._stands_beside_wildcard, namesakes)))
        return Suggestion(f"{cause}; {scope.question([node])}", confidence, is_wrong_namespace=is_wrong)

    def _stands_beside_wildcard(self, node: SchemaNode) -> bool:
        others = node.parent.children + node.parent.attributes if node.parent else []
        return any(one.kind == node.kind and one.has_name(self._wanted.uri, self._wanted.local) for one in others)

    def _other_kind(self, contexts: Sequence[SchemaNode]) -> Suggestion | None:
        other_axis = {"child": "attribute", "attribute": "child"}.get(self._axis)
        if other_axis and (node := self._namesake(along(other_axis, contexts))):
            return Suggestion(f"{node.local} is an {node.kind}; {self._scope.question([node])}", Confidence.GUESS)
        return None

    def _other_spelling(self, candidates: list[SchemaNode], cutoff: float) -> Suggestion | None:
        """Letter case does not count, so a cutoff of 1 finds the names that differ only in that."""
        by_name = {node.local.casefold(): node for node in reversed(candidates)}
        if not (close := difflib.get_close_matches((self._wanted.local or "").casefold(), by_name, 1, cutoff)):
            return None
        is_slip = cutoff >= _VERY_CLOSE and self._is_invented
        return Suggestion(self._scope.question([by_name[close[0]]]), Confidence.SLIP if is_slip else self._least)

    def _other_level(self, contexts: Sequence[SchemaNode]) -> Suggestion | None:
        if self._axis not in ("child", "attribute"):
            return None
        if path := self._shortest_path(contexts):
            if all(node.kind == "document" for node in contexts):
                cause = "the context is the document node, so a path starts with the root element"
                return Suggestion(f"{cause}; {self._scope.question(path, '/')}", Confidence.GUESS)
            return Suggestion(f"it lies deeper; {self._scope.question(path)}", Confidence.GUESS)
        if node := self._namesake(contexts):
            return Suggestion(f"the context is {self._scope.step(node)} already; leave this step out", Confidence.GUESS)
        parents = [node for node in along("parent", contexts) if node.kind == "element"]
        if node := self._namesake(along(self._axis, parents)):
            return Suggestion(f"it lies one level up; {self._scope.question([node], '../')}", Confidence.GUESS)
        return None

    def _shortest_path(self, contexts: Sequence[SchemaNode]) -> list[SchemaNode]:
        """Searches breadth first below the contexts for a node of the wanted local name."""
        paths: dict[SchemaNode, list[SchemaNode]] = {node: [] for node in contexts}
        level, seen = list(contexts), set()
        for _ in range(_MAX_SKIPPED_LEVELS + 1):
            below: list[SchemaNode] = []
            for parent in level:
                if parent.content and parent.content not in seen and not parent.content.is_simple:
                    seen.add(parent.content)
                    nodes = _declared(parent.content.children + parent.content.attributes)
                    paths |= {node: [*paths[parent], node] for node in nodes}
                    below += nodes
            found = self._namesake(below)
            if found and (found.kind == self._wanted.kind or len(paths[found]) <= 2):
                return paths[found]
            level = below
        return []

    def _namesake(self, nodes: Sequence[SchemaNode]) -> SchemaNode | None:
        """The node of the wanted local name, and if possible of the wanted kind and namespace."""
        wanted = self._wanted
        namesakes = (node for node in _declared(nodes) if node.local == wanted.local)
        return min(namesakes, key=lambda node: (node.kind != wanted.kind, node.uri != wanted.uri), default=None)

    def _listing(self, candidates: list[SchemaNode]) -> Suggestion:
        names = list(dict.fromkeys(map(self._scope.step, candidates)))
        if len(names) > _LISTED_NAMES:
            names[_LISTED_NAMES - 1 :] = [f"one of {len(names) - _LISTED_NAMES + 1:,} others"]
        text = f"expected {alternatives(names)}" if names else f"no {self._wanted.kind} is declared there"
        return Suggestion(text, self._least, is_listing=True)


def _declared(nodes: Sequence[SchemaNode]) -> list[SchemaNode]:
    return [node for node in nodes if node.is_declared]
