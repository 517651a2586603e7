"""The limits that an application sets with `declare option qs:NAME "VALUE";`."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from dqlang import ast
from dqlang.context import UntypedNumbers
from dqlang.errors import Diagnostics, XQueryError, suggestion
from dqlang.errors.codes import BAD_SETTING
from dqlang.files.finder import CATALOG
from dqlang.semantics.options import UNTYPED_NUMBERS, untyped_numbers
from topology.durations import parse_duration
from topology.units import MEBIBYTE, SECOND

MAX_LABEL_CHARACTERS = 128 * 1024
"""The limit on a message's properties and slice keys together."""
ERASE_SECONDS = 14 * 86_400
"""The default of `qs:erase-within`."""
_ERASE_WITHIN = "erase-within"
_ERASE_RANGE = range(30, 3650 * 86_400 + 1)

_CEILINGS = {
    "max-message-bytes": 256 * MEBIBYTE,
    "max-message-depth": 1000,
    "max-output-bytes": 1024 * 1024 * MEBIBYTE,
    "max-loop-bytes": 1024 * 1024 * MEBIBYTE,
}
_MESSAGES_OF_OUTPUT = 4
"""How many of the largest messages a trigger may enqueue at least, unless the application limits its output itself."""


class Limits(msgspec.Struct, frozen=True, rename="kebab"):
    """The limits of an application, each named like the option that sets it."""

    max_message_bytes: int = 16 * MEBIBYTE
    max_message_depth: int = 256
    max_rule_seconds: int = 10
    max_chain_length: int = 10_000
    """How often a chain of messages may come back to a queue that it has passed."""
    max_loop_messages: int = 200_000
    """How many such returning messages one outside message may cause in one task."""
    max_backlog: int = 100_000
    """How many messages may wait before gateways turn callers away."""
    max_output_bytes: int = 192 * MEBIBYTE
    """The size of the updates of all rules of one trigger. Their commit takes about three times as much memory."""
    max_loop_bytes: int = 1024 * MEBIBYTE
    """The size of the messages that `max_loop_messages` counts, and the others that their triggers enqueue."""
    max_step_rows: int = 1_000_000
    """How many rows one step may add to a view and remove from it."""
    erase_seconds: int = msgspec.field(default=ERASE_SECONDS, name=_ERASE_WITHIN)
    """The time within which the bytes of a deleted message leave all disks."""
    untyped_numbers: UntypedNumbers = "decimal"

    @property
    def max_error_bytes(self) -> int:
        """An error message holds the failed message, in base64 if that is not XML."""
        return self.max_message_bytes * 3 // 2 + MEBIBYTE

    @property
    def max_record_bytes(self) -> int:
        return self.max_error_bytes + 2 * MEBIBYTE


def declared_limits(declarations: Sequence[ast.Declaration], diagnostics: Diagnostics) -> Limits:
    """The limits that a program's options set. One whose option has an error keeps its default."""
    known = [field.encode_name for field in msgspec.structs.fields(Limits)]
    values: dict[str, int | str] = {UNTYPED_NUMBERS: untyped_numbers(declarations, "decimal", diagnostics)}
    for option in declarations:
        if not isinstance(option, ast.OptionDecl) or option.name.uri != ast.QS or option.name.local == CATALOG:
            continue
        if (name := option.name.local) not in known:
            diagnostics.error(
                BAD_SETTING, f"there is no option qs:{name}{suggestion(name, [*known, CATALOG])}", option.position
            )
        elif name != UNTYPED_NUMBERS:
            with diagnostics.recovering():
                values[name] = _erase_seconds(option) if name == _ERASE_WITHIN else _whole_number(option)
    limits = msgspec.convert(values, Limits)
    if "max-output-bytes" in values:
        return limits
    output_bytes = max(limits.max_output_bytes, _MESSAGES_OF_OUTPUT * limits.max_message_bytes)
    return msgspec.structs.replace(limits, max_output_bytes=output_bytes)


def _erase_seconds(option: ast.OptionDecl) -> int:
    """A month counts as 28 days, so that the time holds in each."""
    with suppress(ValueError):
        months, microseconds = parse_duration(option.value)
        if (seconds := months * 28 * 86_400 + microseconds // SECOND) in _ERASE_RANGE:
            return seconds
    problem = f'qs:{_ERASE_WITHIN} takes a duration from "PT30S" to "P3650D", such as "P14D"'
    raise XQueryError(BAD_SETTING, problem, option.position)


def _whole_number(option: ast.OptionDecl) -> int:
    name, text = option.name.local, option.value.strip()
    ceiling = _CEILINGS.get(name, 1_000_000_000)
    if not (text.isdecimal() and len(text) < 20 and 0 < int(text) <= ceiling):
        raise XQueryError(BAD_SETTING, f"qs:{name} takes a whole number from 1 to {ceiling}", option.position)
    return int(text)
