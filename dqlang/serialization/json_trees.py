"""Writes the tree of `fn:json-to-xml` for messages, with exact numbers and without losing a character."""

import re
from typing import TypeAlias

from dqlang.serialization.json import escape_character
from dqlang.xdm.characters import NOT_XML, NOT_XML_CHARACTER
from dqlang.xdm.markup import escape_attribute, escape_text

NAMESPACE = "http://www.w3.org/2005/xpath-functions"

JsonValue: TypeAlias = "str | bytes | bool | tuple[tuple[str, JsonValue], ...] | list[JsonValue] | None"
"""A number is the bytes of its digits, and an object a tuple of pairs. Python's parser makes both at full speed."""

_TO_ESCAPE = re.compile(f"[\\\\{NOT_XML}]")
_is_special = re.compile(f"[&<>\r{NOT_XML}]").search


class RepeatedKey(Exception):
    """An object has a key twice."""


class TreeTooLarge(Exception):
    """A tree has grown beyond its limit."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size


def tree_markup(value: JsonValue, max_characters: int) -> str:
    """A string with a character that XML cannot hold keeps its JSON escapes, and is marked as the standard says."""
    writer = _TreeWriter(max_characters)
    writer.write(value, f' xmlns="{NAMESPACE}"')
    return "".join(writer.pieces)


class _TreeWriter:
    def __init__(self, max_characters: int) -> None:
        self.pieces: list[str] = []
        self._size = 0
        self._max_size = max_characters
        self._attributes_by_key: dict[str, str] = {}

    def write(self, value: JsonValue, attributes: str) -> None:
        if type(value) is str:
            if _is_special(value):
                if NOT_XML_CHARACTER.search(value):
                    value, attributes = _escaped(value), f'{attributes} escaped="true"'
                value = escape_text(value)
            piece = f"<string{attributes}>{value}</string>"
        elif type(value) is bytes:
            piece = f"<number{attributes}>{value.decode()}</number>"
        elif type(value) is tuple:
            if len(dict(value)) < len(value):
                raise RepeatedKey
            self._start(f"<map{attributes}>")
            known = self._attributes_by_key
            for key, member in value:
                self.write(member, known.get(key) or known.setdefault(key, _key_attributes(key)))
            piece = "</map>"
        elif type(value) is list:
            self._start(f"<array{attributes}>")
            for member in value:
                self.write(member, "")
            piece = "</array>"
        elif value is None:
            piece = f"<null{attributes}/>"
        else:
            piece = f"<boolean{attributes}>{'true' if value else 'false'}</boolean>"
        self.pieces.append(piece)
        self._size += len(piece)
        if self._size > self._max_size:
            raise TreeTooLarge(self._size)

    def _start(self, tag: str) -> None:
        self.pieces.append(tag)
        self._size += len(tag)


def _key_attributes(key: str) -> str:
    if NOT_XML_CHARACTER.search(key):
        return f' key="{escape_attribute(_escaped(key))}" escaped-key="true"'
    return f' key="{escape_attribute(key)}"'


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda match: escape_character(match[0]), text)
