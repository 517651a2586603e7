"""Reads the resource path and the query options of a URL."""

import enum
import re
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote

from demaq.gateways.odata.protocol.errors import bad_query, not_supported, quoted
from demaq.gateways.odata.protocol.model import KEY_NAME, EntityModel, EntitySet
from demaq.gateways.web.refusals import Refusal
from dqlang.errors import suggestion

MAX_QUERY_CHARACTERS = 32 * 1024
"""The limit within a `$batch`. A request line has a lower one."""
COLLECTION_OPTIONS = frozenset(("$filter", "$select", "$orderby", "$top", "$skip", "$count", "$format", "$skiptoken"))
_OTHER_OPTIONS = ("apply", "compute", "deltatoken", "expand", "id", "index", "levels", "schemaversion", "search")
_OTHER_RESOURCES = ("$all", "$crossjoin", "$each", "$entity", "$filter", "$query", "$ref", "$value")
_PATH = re.compile(r"([^/(]*)(?:\(([^/]*)\))?(?:/([^/(]*))?(.*)", re.S)
_KEY = re.compile(rf"(?:{KEY_NAME}=)?'(.*)'", re.S)


class ResourceKind(enum.Enum):
    """A resource kind says what a path addresses."""

    SERVICE = enum.auto()
    METADATA = enum.auto()
    BATCH = enum.auto()
    COLLECTION = enum.auto()
    COUNT = enum.auto()
    ROW = enum.auto()


class ODataResource(NamedTuple):
    """An OData resource is what a path addresses."""

    kind: ResourceKind
    entities: EntitySet | None = None
    row_id: str = ""


_DOCUMENTS = {"": ResourceKind.SERVICE, "$metadata": ResourceKind.METADATA, "$batch": ResourceKind.BATCH}


def resolve_path(model: EntityModel, path: str) -> ODataResource:
    """Raises `Refusal`. A table that the service does not list is as unknown as one that does not exist."""
    if entities := model.sets_by_name.get(path):
        return ODataResource(ResourceKind.COLLECTION, entities)
    if path in _DOCUMENTS:
        return ODataResource(_DOCUMENTS[path])
    match = _PATH.fullmatch(path)
    assert match
    name, key, segment, rest = match.groups()
    if name in _OTHER_RESOURCES:
        raise not_supported(name)
    if (entities := model.sets_by_name.get(name)) is None:
        hint = suggestion(name[:200], (each.name for each in model.sets))
        raise Refusal(404, f"{model.service} serves no {quoted(name)}{hint}")
    if key is not None and segment is None and not rest:
        if not (found := _KEY.fullmatch(key)):
            raise bad_query(f"a key is a {KEY_NAME} in single quotes, unlike {quoted(key)}")
        return ODataResource(ResourceKind.ROW, entities, found[1])
    if key is None and segment == "$count" and not rest:
        return ODataResource(ResourceKind.COUNT, entities)
    if segment in _OTHER_RESOURCES or (key is not None and segment in entities.positions):
        raise not_supported(f"the path segment {segment}")
    raise Refusal(404, f"{model.service} serves no {quoted(path)}")


def query_options(query: str, allowed: Collection[str]) -> dict[str, str]:
    """The decoded options, by their names in lower case with a `$`, and the aliases, whose names start with `@`."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise bad_query(f"a query string has at most {MAX_QUERY_CHARACTERS:,} characters")
    options: dict[str, str] = {}
    for item in query.split("&"):
        if not item:
            continue
        name, _, value = item.partition("=")
        if name not in allowed:
            name = option_name(name)
            if name not in allowed and name[0] != "@":
                raise bad_query(f"{name} does not apply to this request")
        if name in options:
            raise bad_query(f"the option {quoted(name)} is given twice")
        options[name] = _decoded(value)
    return options


def option_name(sent: str) -> str:
    """As in OData 4.01, the name of an option may have any case, and may lack its `$`. Raises `Refusal`."""
    given = _decoded(sent).strip()
    if given.startswith("@"):
        return given
    if (name := "$" + given.lower().removeprefix("$")) in COLLECTION_OPTIONS:
        return name
    hint = suggestion(name[:200], COLLECTION_OPTIONS) if name[1:] not in _OTHER_OPTIONS else ""
    raise not_supported(f"the option {quoted(given)}", hint)


def _decoded(text: str) -> str:
    """To OData a `+` is itself, but many libraries write a space that way. They then write no other space."""
    text = text.replace("%20", " ") if "%20" in text or " " in text else text.replace("+", " ")
    text = text.replace("%27", "'")  # Most look-ups have no other escapes, and `unquote` is slow.
    try:
        return unquote(text, errors="strict") if "%" in text else text
    except UnicodeDecodeError:
        raise bad_query("the query string has escapes that are not UTF-8") from None
