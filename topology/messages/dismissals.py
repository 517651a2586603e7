"""A dismissal closes an error without a retry. It is stored as a retry mark with a name of its own.

So it lasts as long as such a mark does, and does not keep a later retry from running.
"""

from topology.formats.commands import Dismiss
from topology.formats.state import StateKind

_SUFFIX = "-dismissed"


def dismissal_of(error_id: str) -> str:
    return error_id + _SUFFIX


def state_keys(command: Dismiss) -> list[bytes]:
    """The keys of the marks that a task sets for the command."""
    return [StateKind.RETRIED + dismissal_of(id).encode() for id in command.error_ids]


def marked_error(mark: str) -> str:
    """The id of the error that a retry mark of either kind is about."""
    return mark.removesuffix(_SUFFIX)
