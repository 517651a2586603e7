"""What a data folder or a deployment holds, by its own account. It needs neither the source nor its variables."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from dqlang.errors import Error, suggestion
from topology.fingerprints.outline import Outline
from topology.formats.records import Message
from topology.model.application import DYNAMIC
from topology.model.retention import Retention


@dataclass(frozen=True)
class Catalog:
    application: str
    epoch: str
    histories: Collection[str]
    """The queues that keep a history."""
    outline: Outline
    assumed_retentions: Mapping[str, Retention]
    """For an outline that states none."""

    @property
    def original_histories(self) -> list[str]:
        """The queues that keep a history and are no copies."""
        return [queue for queue in self.histories if not self.outline.queues[queue].original]

    @property
    def error_queues(self) -> Sequence[str]:
        """The queues whose histories may hold errors."""
        return self.outline.terms.error_queues if self.outline.terms else self.original_histories

    def holder_of(self, queue: str) -> str:
        """The queue that holds the one that a user named: itself, or the hidden one of all dynamic queues."""
        queues = self.outline.queues
        if queue not in queues and DYNAMIC not in queues:
            raise Error(f"{self.application} has no queue {queue}{suggestion(queue, queues)}")
        return queue if queue in queues else DYNAMIC

    def visible(self, messages: Iterable[Message], now: int) -> list[Message]:
        """In history order, without a broadcast's mirrors and those that only wait to be dropped by `retain`."""
        retentions = self.outline.terms.retentions if self.outline.terms else self.assumed_retentions

        def is_visible(message: Message) -> bool:
            retention = retentions.get(message.queue)
            return not message.is_mirror and (retention is None or retention.expiry(message.time) > now)

        return sorted(filter(is_visible, messages), key=lambda message: message.seqno)
