"""Describes what a data folder or a deployment holds, from its stored fingerprint alone."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from topology.formats.fingerprint import ApplicationFingerprint
from topology.formats.messages import Message
from topology.formats.schedules import ScheduleDefinition
from topology.model.application import holder_of
from topology.model.retention import Retention


@dataclass(frozen=True)
class Catalog:
    """A catalog lists the stored queues and slicings for operations, which so need no source and no variables."""

    application: str
    epoch: str
    histories: Collection[str]
    """The queues that keep a history."""
    fingerprint: ApplicationFingerprint
    assumed_retentions: Mapping[str, Retention]
    """Used if the fingerprint has no settings."""
    applied_schedules: Mapping[str, ScheduleDefinition] = field(default_factory=dict)
    """On Kafka: the schedules of the applied plan, which their task may not have adopted yet."""

    @property
    def original_histories(self) -> list[str]:
        """The queues that keep a history and are no copies."""
        return [queue for queue in self.histories if not self.fingerprint.queues[queue].original]

    @property
    def error_queues(self) -> Sequence[str]:
        """The queues whose histories may hold errors."""
        settings = self.fingerprint.settings
        return settings.error_queues if settings else self.original_histories

    def holder_of(self, queue: str) -> str:
        """The queue that holds the one that a user named: itself, or the hidden one of all dynamic queues."""
        return holder_of(queue, self.fingerprint.queues, self.application, self.fingerprint.renames.successors)

    def visible(self, messages: Iterable[Message], now: int) -> list[Message]:
        """Sorts messages into history order, without a broadcast's mirrors and those whose `retain` has run out."""
        retentions = stored_retentions(self.fingerprint) if self.fingerprint.settings else self.assumed_retentions

        def is_visible(message: Message) -> bool:
            retention = retentions.get(message.queue)
            return not message.is_mirror and (retention is None or retention.expiry(message.time) > now)

        return sorted(filter(is_visible, messages), key=lambda message: message.seqno)


def stored_retentions(fingerprint: ApplicationFingerprint) -> dict[str, Retention]:
    periods = fingerprint.settings.retentions if fingerprint.settings else {}
    return {queue: Retention(*period) for queue, period in periods.items()}
