"""Evaluates a path of plain steps from the top of a message, on the message's shape or else on its tree."""

from collections.abc import Mapping, Sequence

from lxml import etree

from dqlang.context import Evaluation
from dqlang.xdm import documents
from dqlang.xdm.axes import NodeTest
from dqlang.xdm.nodes import child_texts, element_text, fast_tag
from dqlang.xdm.shapes import Content, Matched, Shape, Shapes, hole_of, unescaped

TEXT_NODES = "text()"


class Extractor:
    """An extractor finds the texts or the number of the nodes that one path selects in the trigger."""

    def __init__(self, top: NodeTest, tags: Sequence[str], last: str | None, shapes: Mapping[str, Shapes]) -> None:
        """`last` is the key of an attribute or `TEXT_NODES`, if the path goes on from its elements."""
        self._top = top
        self._tags = [fast_tag(tag) for tag in tags]
        self._last = last
        self._shapes = shapes
        self._counted = object()

    def texts(self, ev: Evaluation) -> Sequence[str]:
        """The string value of each node."""
        content = self._read(ev) if ev.content is None else ev.content
        if isinstance(content, Matched):
            holes = content.shape.holes.get(self) or self._holes(content.shape)
            if holes is not None:
                groups = content.groups
                texts = [groups[holes[0]]] if len(holes) == 1 else [groups[hole] for hole in holes]
                if content.has_references:
                    texts = [unescaped(text) if "&" in text else text for text in texts]
                return [text for text in texts if text] if self._last == TEXT_NODES else texts
            content = ev.root()
        return self._texts_in(content)

    def marks(self, ev: Evaluation) -> Sequence[object]:
        """Returns some object for each element, for counting."""
        content = self._read(ev) if ev.content is None else ev.content
        if not isinstance(content, Matched):
            return self._elements(content)
        shape = content.shape
        marks = shape.holes.get(self._counted)
        if marks is None:
            marks = shape.holes[self._counted] = [0] * len(self._elements(shape.skeleton))
        return marks

    def _read(self, ev: Evaluation) -> Content:
        message = ev.trigger()
        shapes = self._shapes[message.queue]
        ev.content = shapes.match(message.body)
        if ev.content is None:
            ev.content = root = documents.parse(message.body)
            shapes.learn(message.body, root)
        return ev.content

    def _holes(self, shape: Shape) -> list[int] | None:
        if self not in shape.holes:
            found = [hole_of(text) for text in self._texts_in(shape.skeleton)]
            shape.holes[self] = None if None in found else [hole for hole in found if hole]
        return shape.holes[self]

    def _elements(self, root: etree._Element) -> list[etree._Element]:
        found = [root] if root.tag == self._top.key or self._top.matches(root) else []
        for tag in self._tags:
            parents, found = found, []
            for parent in parents:
                found += parent.iterchildren(tag)
        return found

    def _texts_in(self, root: etree._Element) -> list[str]:
        texts: list[str] = []
        for element in self._elements(root):
            if self._last is None:
                texts.append(element_text(element) if len(element) else element.text or "")
            elif self._last == TEXT_NODES:
                texts += child_texts(element)
            elif (value := element.get(self._last)) is not None:
                texts.append(value)
        return texts
