"""The format `json`, whose messages are the trees of `fn:json-to-xml`."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import NoReturn

from lxml import etree

from dqlang.errors import InvalidMessage, XQueryError
from dqlang.serialization.json_reading import is_tree, json_text, tree_value
from dqlang.serialization.json_trees import JsonValue, RepeatedKey, TreeTooLarge, tree_markup
from dqlang.xdm import documents
from dqlang.xdm.atomic import excerpt
from topology.formats.messages import Message
from topology.messages.validator import MALFORMED, TOO_DEEP
from topology.payloads import charsets
from topology.payloads.base import Decoded, Payload, PayloadFormat
from topology.payloads.media_types import parse_media_type
from topology.payloads.opaque import NAME_THE_ENCODING

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_STRINGS = re.compile(_STRING, re.DOTALL)
_TOKENS = re.compile(rf"({_STRING})(\s*+:)?|[\[\]{{}}]|NaN|-?Infinity", re.DOTALL)
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NO_BRACKETS = bytes(code for code in range(256) if code not in _STEPS)
_HOW_TO_BUILD = 'enqueue a map or an array, such as map {"id": 7}, or the result of json-to-xml()'


class _Constant(Exception):
    """The text has `NaN` or `Infinity`, which Python would take."""


def _refuse_constant(name: str) -> NoReturn:
    raise _Constant


_parse = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str.encode, parse_int=str.encode, parse_constant=_refuse_constant
).decode


class JsonPayloads(PayloadFormat):
    """The JSON format keeps the digits of numbers and the order of keys, in both directions."""

    name = extension = "json"
    media_type = "application/json"

    def is_named_by(self, media_type: str) -> bool:
        return media_type.endswith(("/json", "+json"))

    def _is_tree(self, root: etree._Element) -> bool:
        return is_tree(root)

    def _decode(self, data: bytes, content_type: str) -> Decoded:
        # The option may be meant for the queue's other format, and be one in which ASCII reads as other text.
        encoding = None if data.isascii() else charsets.unless_utf8(data, self._options.encoding)
        text = charsets.decoded_text(data, parse_media_type(content_type).charset, encoding, NAME_THE_ENCODING)
        self._check_limits(text)
        try:
            body = tree_markup(_value(text), self._limits.max_message_bytes).encode()
        except RepeatedKey:
            key = next(_repeated_keys(text))
            raise _broken(text, key.start(), f"the object has the key {excerpt(key[1])} twice") from None
        except TreeTooLarge as error:
            self._check_size(error.size)
            raise
        self._check_size(len(body))
        return Decoded(body)

    def encode(self, message: Message) -> Payload:
        root = documents.parse(message.body)
        if not is_tree(root):
            raise self._unencodable(f"it is <{etree.QName(root).localname}>, and no JSON tree; {_HOW_TO_BUILD}")
        try:
            return Payload(json_text(tree_value(root)).encode(), self.media_type)
        except XQueryError as error:
            raise self._unencodable(f"{error.description}; {_HOW_TO_BUILD}") from None

    def _check_limits(self, text: str) -> None:
        """Refuses a text before it is parsed, since its values take many times its room."""
        max_depth, max_bytes = self._limits.max_message_depth, self._limits.max_message_bytes
        if text.count("[") + text.count("{") <= max_depth and _least_size(text) <= max_bytes:
            return
        structure = _STRINGS.sub("", text)
        brackets = structure.encode(errors="ignore").translate(None, _NO_BRACKETS)
        if any(map(max_depth.__lt__, itertools.accumulate(map(_STEPS.__getitem__, brackets)))):
            raise InvalidMessage(TOO_DEEP, f"the JSON is nested deeper than {max_depth} levels")
        self._check_size(_least_size(structure))


def _least_size(structure: str) -> int:
    """A lower bound on the bytes of the tree, for a text without its strings."""
    maps, arrays = structure.count("{"), structure.count("[")
    scalars = max(0, structure.count(",") - maps - arrays)
    return maps * len("<map></map>") + arrays * len("<array></array>") + scalars * len("<null/>")


def _value(text: str) -> JsonValue:
    try:
        value: JsonValue = _parse(text)
    except json.JSONDecodeError as error:
        raise _broken(text, error.pos, _cause(error)) from None
    except _Constant:
        constant = next(token for token in _TOKENS.finditer(text) if token[0][0] in "NI-")
        raise _broken(text, constant.start(), f"{constant[0]} is no JSON number") from None
    return value


def _cause(error: json.JSONDecodeError) -> str:
    """Python's words for the error, unless it is a common mistake that they do not name."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not rest:
        return "it ends too early" if before else "it is empty"
    if rest[0] in "]}" and before.endswith(","):
        return f"a comma stands before {rest[0]}"
    if error.msg == "Extra data":
        return "more text follows the value"
    if error.msg.startswith("Expecting"):
        return f"e{error.msg[1:]}, but found {rest[0]!r}"
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")


def _repeated_keys(text: str) -> Iterator[re.Match[str]]:
    """The parser does not tell where a key stands."""
    open_objects: list[set[str]] = []
    for token in _TOKENS.finditer(text):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[2]:
            if (key := json.loads(token[1])) in open_objects[-1]:
                yield token
            open_objects[-1].add(key)


def _broken(text: str, position: int, cause: str) -> InvalidMessage:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return InvalidMessage(MALFORMED, f"the message is not valid JSON: line {line}, column {column}: {cause}")
