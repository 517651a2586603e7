"""Tells whether a message has the key of a slice, would get it, or merely holds its text."""

import re
from contextlib import suppress
from xml.sax.saxutils import escape

from lxml import etree
from msgspec.structs import replace

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.model.compiled import CompiledApplication

_ENCODINGS = ("utf-8", "latin-1", "ascii")
_NEARBY_BYTES = 100
_WIDE_ENCODINGS = (b"\xff\xfe", b"\xfe\xff", b"<\0", b"\0<")


class SliceKey:
    """A slice key is the key of the slice that is to be erased, with its slicing."""

    def __init__(self, compiled: CompiledApplication, slicing: str, key: str) -> None:
        queues = compiled.application.queues
        self.slicing, self.text = slicing, key
        members = compiled.application.slicings[slicing].queues
        self._expressions = {queues[name].original or name: compiled.code.keys[slicing, name] for name in members}
        self.queues = frozenset(self._expressions)
        """The queues whose messages get a key in the slicing."""
        spellings = {key, escape(key), escape(key, {'"': "&quot;"}), escape(key, {"'": "&apos;"})}
        encoded = {text.encode(encoding, "xmlcharrefreplace") for text in spellings for encoding in _ENCODINGS}
        self._in_markup = re.compile(b"|".join(map(re.escape, sorted(encoded, key=len, reverse=True))))
        self._in_name = re.compile(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])")

    def is_on(self, message: Message) -> bool:
        """Whether the message is in the slice, or has been cut from it."""
        return message.keys.get(self.slicing) == self.text or (self.slicing, self.text) in message.former_cuts

    def key_in(self, message: Message, queue: str) -> str | None:
        """The key that the message would get in the slicing if it entered the queue. Its body may be malformed."""
        if queue in self._expressions:
            with suppress(XQueryError, etree.XMLSyntaxError):
                entering = replace(message, queue=queue, body=_well_formed(message.body))
                return self._expressions[queue](Evaluation(entering, None, message.sent, None))
        return None

    def is_held_by(self, message: Message) -> bool:
        """Whether the key is a property, a key in any slicing, or the whole value of an attribute or an element."""
        if self.text in message.properties.values() or self.text in message.keys.values():
            return True
        body = _narrow(message.body)
        first = self._in_markup.search(body)
        return first is not None and any(_is_whole_value(body, match) for match in self._in_markup.finditer(body))

    def is_part_of_value(self, message: Message) -> bool:
        """Whether the key stands between separators in a property, an attribute or an element, as in `KEY/7`."""
        values = _values(message) if self._in_markup.search(_narrow(message.body)) else message.properties.values()
        return any(map(self.is_in_name, values))

    def other_values(self, message: Message) -> set[str]:
        """The whole values of its properties, attributes and elements, without the key."""
        return _values(message) - {self.text}

    def is_in_name(self, name: str) -> bool:
        """Whether the key is a name, or a part of it between separators, as in `session-KEY`."""
        return bool(self._in_name.search(name))


def _narrow(body: bytes) -> bytes:
    """The body in an encoding that extends ASCII."""
    if body.startswith(_WIDE_ENCODINGS):
        return body.decode("utf-16-be" if body[0] in b"\0\xfe" else "utf-16-le", "replace").encode()
    return body


def _values(message: Message) -> set[str]:
    values = set(message.properties.values())
    with suppress(etree.XMLSyntaxError):
        for element in documents.parse_unknown(message.body).iter(etree.Element):
            values.update(value.strip() for value in (element.text or "", *element.values()))
    return values


def _is_whole_value(body: bytes, match: re.Match[bytes]) -> bool:
    before = body[max(0, match.start() - _NEARBY_BYTES) : match.start()].rstrip()
    after = body[match.end() : match.end() + _NEARBY_BYTES].lstrip()
    return before[-1:] + after[:1] in (b'""', b"''", b"><", b"[]")


def _well_formed(body: bytes) -> bytes:
    """The body, or as much of it as libxml2 can make out."""
    try:
        documents.parse_unknown(body)
    except etree.XMLSyntaxError:
        root = etree.fromstring(body, etree.XMLParser(recover=True, resolve_entities=False, no_network=True))
        return b"" if root is None else etree.tostring(root)
    return body
