"""Takes erased messages out of stored messages, timers and commands."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from topology.erasure.packages import body_without, may_hold_package, package_without, without_erased_keys
from topology.formats.commands import (
    AddMirror,
    AdmitCommand,
    BatchPart,
    Command,
    Erase,
    InboxRecord,
    MessageCommand,
    MirrorBatch,
    RetryCommand,
    RetryRule,
    command_in,
)
from topology.formats.messages import FailedEnqueue, FailedRule, FailedStep, Message, derived_id
from topology.formats.state import Timer

_Carrier = TypeVar("_Carrier", bound=MessageCommand | FailedStep | Timer)
_WITH_PACKAGE = (AdmitCommand, RetryRule, FailedEnqueue, FailedRule)


def echo_id(message: Message) -> str:
    """The id of the message that a timer sends to its response queue."""
    return derived_id(f"{message.id}  0")


def with_command(record: InboxRecord, command: Command | None) -> InboxRecord:
    """The record with another command. An empty one stands in for `None`, so that positions and batches stay whole."""
    command = command or Erase(None)
    return replace(record, command=command) if isinstance(record, BatchPart) else command


class Redactor:
    """A redactor gives `None` for an item that is erased, and any other item without the erased ones that it packs."""

    def __init__(self, is_erased: Callable[[str], bool]) -> None:
        """`is_erased` is asked about ids."""
        self._is_erased = is_erased

    def message(self, message: Message) -> Message | None:
        return None if self._is_erased(message.id) else self._unpacked(message)

    def timer(self, timer: Timer) -> Timer | None:
        is_cancelled = self._is_erased(timer.message.id) or self._is_erased(echo_id(timer.message))
        return None if is_cancelled else self._carrier(timer)

    def command(self, command: Command) -> Command | None:
        """A retry of an erased error is erased, and so is an error about an erased message."""
        if isinstance(command, MirrorBatch):
            changes = (self._admission(each) if isinstance(each, AddMirror) else each for each in command.changes)
            return MirrorBatch(left) if (left := tuple(filter(None, changes))) else None
        if isinstance(command, RetryCommand) and self._is_erased(command.message.retry):
            return None
        return self._admission(command) if isinstance(command, MessageCommand) else command

    def record(self, record: InboxRecord) -> InboxRecord:
        return with_command(record, self.command(command_in(record)))

    def _admission(self, command: _Carrier) -> _Carrier | None:
        message = command.message
        if self._is_erased(message.id) or (message.is_error and self._is_erased(message.lineage.parent)):
            return None
        return self._carrier(command)

    def _carrier(self, carrier: _Carrier) -> _Carrier:
        changes: dict[str, object] = {}
        if carrier.message.error or may_hold_package(carrier.message.body):
            changes["message"] = self._unpacked(carrier.message)
        if isinstance(carrier, _WITH_PACKAGE) and carrier.package:
            package = package_without(carrier.package, self._is_erased)
            is_kept = isinstance(carrier, FailedStep)
            changes["package"] = without_erased_keys(package, self._is_erased) if is_kept else package
        return replace(carrier, **changes) if changes else carrier

    def _unpacked(self, message: Message) -> Message:
        if message.error and message.error.step:
            message = replace(message, error=replace(message.error, step=self._carrier(message.error.step)))
        return replace(message, body=body_without(message.body, self._is_erased))
