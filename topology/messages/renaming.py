"""Gives stored messages and commands the new names of renamed queues and classes."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from dqlang import ast
from dqlang.functions.packing import unpacked
from topology.formats.commands import (
    AdmitCommand,
    BatchPart,
    Command,
    CreateQueue,
    InboxRecord,
    MessageCommand,
    RetryRule,
    command_in,
)
from topology.formats.fingerprint import ApplicationFingerprint
from topology.formats.messages import DYNAMIC, FailedEnqueue, FailedRule, FailedStep, Message, Package
from topology.formats.requests import Outcome, RequestReport

_Report = TypeVar("_Report", RequestReport, Outcome)

_QUEUE_OF_ERROR = re.compile(rb'\A(<error(?: [\w-]+="[^"]*")*? queue=")([^"]*)')
_PACKED_PART = re.compile(rb"(<qs:(?:trigger|slice)\b[^<>]*>)([A-Za-z0-9+/=]+)(?=</qs:)")
_DECLARES_QS = f'xmlns:qs="{ast.QS}"'.encode()


@dataclass(frozen=True)
class Renaming:
    """A renaming maps former names to present ones, wherever Demaq has written a name. It keeps ids and times.

    The text that a partner or a rule has put into a message stays as it is.
    """

    queues: Mapping[str, str] = field(default_factory=dict)
    classes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def recorded_in(cls, fingerprint: ApplicationFingerprint) -> Self:
        """The past renames of queues. Readers apply them to what no migration rewrites, such as kept replies."""
        successors = fingerprint.renames.successors
        return cls({old: new for old, new in successors.items() if new in fingerprint.queues})

    def __bool__(self) -> bool:
        return bool(self.queues or self.classes)

    def queue(self, name: str) -> str:
        return self.queues.get(name, name)

    def queue_class(self, name: str) -> str:
        return self.classes.get(name, name)

    def message(self, message: Message) -> Message:
        if not self.queues:
            return message
        lineage, details = message.lineage, message.error
        visited = tuple(dict.fromkeys(map(self.queue, lineage.visited_queues)))
        return replace(
            message,
            queue=self.queue(message.queue),
            body=self._body(message),
            properties=self._properties(message.queue, message.properties),
            lineage=replace(lineage, source=self.queue(lineage.source), visited_queues=visited),
            error=replace(details, step=self._step(details.step)) if details and details.step else details,
        )

    def record(self, record: InboxRecord) -> InboxRecord:
        command = self.command(command_in(record))
        return replace(record, command=command) if isinstance(record, BatchPart) else command

    def command(self, command: Command) -> Command:
        """Renames within the commands that a migration carries over. It makes all others anew."""
        if isinstance(command, CreateQueue):
            return replace(command, queue_class=self.queue_class(command.queue_class))
        if isinstance(command, AdmitCommand | RetryRule):
            return replace(command, message=self.message(command.message), package=self._package(command.package))
        if isinstance(command, MessageCommand):
            return replace(command, message=self.message(command.message))
        return command

    def report(self, report: _Report) -> _Report:
        if not self.queues:
            return report
        failures = {id: failure._replace(queue=self.queue(failure.queue)) for id, failure in report.failures.items()}
        return replace(report, failures=failures, erased=[*map(self.queue, report.erased)])

    def _step(self, step: FailedStep) -> FailedStep:
        if isinstance(step, FailedEnqueue | FailedRule):
            step = replace(step, package=self._package(step.package))
        return replace(step, message=self.message(step.message))

    def _properties(self, queue: str, properties: dict[str, str]) -> dict[str, str]:
        """The property `queue` names the original of a copy or of an unpacked message, or else a dynamic queue."""
        if queue == DYNAMIC or "queue" not in properties:
            return properties
        return properties | {"queue": self.queue(properties["queue"])}

    def _body(self, message: Message) -> bytes:
        """An error names the queue of what has failed, and a package holds messages."""
        if message.is_error and message.lineage.source != DYNAMIC:
            return _QUEUE_OF_ERROR.sub(lambda found: found[1] + self.queue(found[2].decode()).encode(), message.body)
        if message.body.startswith(b"<qs:") and _DECLARES_QS in message.body:
            return _PACKED_PART.sub(lambda found: found[1] + self._packed_text(found[2]), message.body)
        return message.body

    def _package(self, package: Package | None) -> Package | None:
        return package and {
            slicing: {key: self._packed(content) for key, content in slices.items()}
            for slicing, slices in package.items()
        }

    def _packed_text(self, text: bytes) -> bytes:
        try:
            return base64.b64encode(self._packed(base64.b64decode(text)))
        except ValueError:
            return text  # The queue that unpacks it reports the error.

    def _packed(self, content: bytes) -> bytes:
        messages = unpacked(content)
        for message in messages:
            message.queue = self.queue(message.queue)
            message.properties = self._properties(message.queue, message.properties)
        return msgpack.encode(messages)
