"""The one place where a stored value of an earlier format becomes one of the present format.

A step turns the encoded value of format N into that of format N + 1, and `upgrade` chains the steps. A step must give
the same bytes for good. The steps for envelopes write with the present structs, so copy a struct into their module
before changing it; `tests/test_records.py` holds their output. To change a format, raise `FORMAT_VERSION`, add the
steps from the previous version to `_STEPS`, and record new samples in `tests/fixtures`.
"""

import enum
from collections.abc import Callable, Mapping

from topology.formats.document_upgrades import deployment_from_1, manifest_from_1
from topology.formats.envelopes import command_from_1, message_from_1, timer_from_1
from topology.formats.versions import FORMAT_VERSION, require_readable

Step = Callable[[bytes], bytes]


class Stored(enum.Enum):
    """The kinds of stored value that carry a format version."""

    PLAN = enum.auto()
    POSITIONS = enum.auto()
    PROFILE = enum.auto()
    DEPLOYMENT = enum.auto()
    OUTBOX_POSITION = enum.auto()
    MANIFEST = enum.auto()
    CHECKPOINT = enum.auto()
    MESSAGE = enum.auto()
    COMMAND = enum.auto()
    TIMER = enum.auto()
    STATE = enum.auto()
    """Any other row of a task's state."""


_STEPS: Mapping[int, Mapping[Stored, Step]] = {
    1: {
        Stored.MESSAGE: message_from_1,
        Stored.COMMAND: command_from_1,
        Stored.TIMER: timer_from_1,
        Stored.DEPLOYMENT: deployment_from_1,
        Stored.MANIFEST: manifest_from_1,
    },
}
"""For each format, the steps to the next one. A kind without a step is encoded alike in both."""


def upgrade(kind: Stored, version: int, data: bytes, subject: object) -> bytes:
    """Brings an encoded value up to the present format. `subject` names it in the error about an unknown version."""
    require_readable(version, subject)
    for earlier in range(version, FORMAT_VERSION):
        if step := _STEPS[earlier].get(kind):
            data = step(data)
    return data
