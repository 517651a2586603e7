"""The operands of updates, and slice keys."""

from collections.abc import Mapping, Sequence

from dqlang import host
from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.functions.queues import holder
from dqlang.serialization.body import message_body
from dqlang.xdm.atomic import ATOMIC_TYPES, Atomic, DateTime, Duration, Moment, excerpt
from dqlang.xdm.casting import cast
from dqlang.xdm.items import Item, is_node, string_value, type_name
from dqlang.xdm.keys import key_text
from dqlang.xdm.nodes import Document

_LATEST = 253_402_300_799_000_000
"""The end of the year 9999, in microseconds since 1970."""


def body_of(ev: Evaluation, item: Item) -> bytes:
    """A whole message keeps its bytes."""
    message = ev.message_of(item) if isinstance(item, Document) else None
    return message.body if message else message_body(item)


def message_to_delete(ev: Evaluation, item: Item) -> host.HostMessage:
    if not is_node(item):
        raise XQueryError("XPTY0004", f"only a message can be deleted, not a value of type {type_name(item)}")
    return holder(ev, item)


def given(properties: Mapping[str, str | None]) -> dict[str, str]:
    """An empty value sets no property."""
    return {name: value for name, value in properties.items() if value is not None}


def repeated(name: str, values: Sequence[Atomic]) -> dict[str, str]:
    """The values of a query parameter, as the properties `NAME`, `NAME#2` and so on."""
    return {f"{name}#{place}" if place > 1 else name: string_value(value) for place, value in enumerate(values, 1)}


def _after(now: int, delay: Atomic | None) -> int:
    duration = _timing(delay, "delay", "duration")
    assert isinstance(duration, Duration)
    return _due(DateTime(now * 1000, 0).plus_months(duration.months).instant + duration.nanoseconds)


def _at(_now: int, time: Atomic | None) -> int:
    moment = _timing(time, "at", "dateTime")
    assert isinstance(moment, Moment)
    return _due(moment.instant)


DUE = {"delay": _after, "at": _at}
"""When a timer fires, by the property that says so."""


def _timing(value: Atomic | None, name: str, type: str) -> Atomic:
    if value is None:
        raise XQueryError("XPTY0004", f"the property {name} must be an xs:{type}, but is empty")
    return cast(value, ATOMIC_TYPES[type])


def _due(nanoseconds: int) -> int:
    if nanoseconds // 1000 > _LATEST:
        raise XQueryError("FODT0001", "a timer cannot be due after the year 9999")
    return max(0, nanoseconds // 1000)


def one_key(values: Sequence[Atomic]) -> str:
    """The key that a slicing's value gives; empty for none."""
    if len(values) == 1 and type(values[0]) is str:
        return values[0]
    key = key_text(values[0]) if values else ""
    for value in values:
        if key_text(value) != key:
            raise XQueryError("XPTY0004", f'a key must be one value, not "{excerpt(key)}" and "{excerpt(value)}"')
    return key
