"""The options of `kafka` queues."""

import re
from typing import Annotated

from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, Constraint, OptionType
from topology.interfaces.options.formats import FormatOptions

_MAX_SCHEMA_ID = 2**32 - 1


def parse_schema_id(text: str) -> int:
    """Raises `BadValue`."""
    if not (re.fullmatch(r"[0-9]{1,10}", text.strip()) and int(text) <= _MAX_SCHEMA_ID):
        raise BadValue(f"takes a whole number from 0 to {_MAX_SCHEMA_ID}")
    return int(text)


def _id_needs_framing(schema_id: int | None, framing: str) -> str | None:
    return 'has no meaning without `framing "registry"`' if schema_id is not None and framing == "none" else None


class TopicOptions(FormatOptions):
    """The options that all `kafka` queues share. The default topic depends on the application; see `Topics.inputs`."""

    topic: types.TopicName = None
    framing: Annotated[str, types.one_of({"none": "none", "registry": "registry"})] = "none"


class TopicInOptions(TopicOptions):
    """The options of an incoming `kafka` queue."""

    tombstones: Annotated[str, types.one_of({"error": "error", "skip": "skip"})] = "error"


class TopicOutOptions(TopicOptions):
    """The options of an outgoing `kafka` queue."""

    schema_id: Annotated[int | None, OptionType(parse_schema_id)] = None

    constraints = (Constraint("schema-id", _id_needs_framing),)
