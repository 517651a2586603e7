"""The difference between the application that stored the messages and the one that takes them over."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from topology.files.claims import claimed_files, release_claims
from topology.fingerprints.outline import Outline
from topology.fingerprints.terms import changed_slicings, has_stale_keys, stored_outline
from topology.formats.records import Action, Message
from topology.migration.losses import Loss
from topology.model.compiled import CompiledApplication
from topology.model.retention import Retention
from topology.plans.topics import Topics

_log = logging.getLogger("demaq.change")


class Change:
    def __init__(self, old: Outline, compiled: CompiledApplication) -> None:
        self.old = old
        self.new = stored_outline(compiled, old)
        assert self.new.terms
        self._terms = self.new.terms
        self._application = compiled.application
        self._queues = compiled.application.queues
        self.slicings = changed_slicings(old, self.new)
        """Those that the user has added, removed or changed."""
        before = old.terms.retentions if old.terms else {}
        self.shortened = {q for q, period in self._terms.retentions.items() if _may_end_sooner(period, before.get(q))}
        """The queues whose `retain` may be shorter than it was."""

    @property
    def rekeys(self) -> bool:
        """Whether stored messages may have other keys, or other slices, than the new application gives them."""
        if self.old.terms is None:
            return bool(self.slicings) or has_stale_keys(self.old, self._application)
        return bool(self.slicings) or self.old.terms.keys != self._terms.keys

    @property
    def removes_classes(self) -> bool:
        return self.old.terms is not None and not {*self.old.terms.classes} <= {*self._terms.classes}

    @property
    def closes_topics(self) -> bool:
        """Whether a queue ceases to write to a foreign topic."""
        return self.old.terms is not None and not {*self.old.terms.outputs} <= {*self._terms.outputs}

    def must_discard(self, losses: Iterable[Loss]) -> bool:
        """Whether the tasks hold something that has no place any more, and that only a migration removes."""
        return self.removes_classes or any(loss.takes_migration for loss in losses)

    def was_copy(self, queue: str) -> bool:
        return self.old.queues[queue].original is not None

    def keeps_history(self, queue: str) -> bool:
        return queue in self._queues and self._queues[queue].keeps_history and not self.was_copy(queue)

    def keeps_class(self, name: str) -> bool:
        return name in self._terms.classes

    def may_cut(self, queue: str) -> bool:
        """Whether messages of a history that is kept may fall out of it, or out of a slice."""
        cuts = any(name in self.old.slicings or name in self._terms.cuts for name in self.slicings)
        return queue in self.shortened or (cuts and bool(self._queues[queue].slicings + self._queues[queue].copies))

    def expires_early(self, message: Message, now: int, next_expiry: float) -> bool:
        """Whether only the new `retain` has run out for it. Under the old, nothing expired before `next_expiry`."""
        if message.queue not in self.shortened:
            return False
        expiry = self._terms.retentions[message.queue].expiry(message.time)
        if self.old.terms is None:
            return expiry <= now and expiry < next_expiry
        before = self.old.terms.retentions.get(message.queue)
        return expiry <= now and (before is None or before.expiry(message.time) > now)

    def keeps(self, message: Message) -> bool:
        """For a timer or a message whose turn is still to come."""
        queue = self._queues.get(message.queue)
        if queue is None or self.is_derived(message):
            return False
        if self.was_copy(queue.name) or message.packed:
            return self.new.queues[queue.name] == self.old.queues[queue.name]
        if message.action == Action.CREATE_QUEUE:
            return self.keeps_class(message.properties["class"])
        if self._was_outgoing(queue.name):
            return queue.kind == "outgoing"
        return message.due is None or queue.kind == "echo"

    def is_derived(self, message: Message) -> bool:
        """Whether it only keeps a copy, a mirror or a mark in step, which a migration makes anew."""
        if message.action >= Action.MIRROR:
            return True
        return self.was_copy(message.queue) and not self.old.queues[message.queue].copy_rules

    def closed_outboxes(self) -> list[str]:
        had = (name for name, queue in self.old.queues.items() if queue.has_outbox)
        return [name for name in had if name not in self._queues or not self._queues[name].has_outbox]

    def former_inputs(self) -> dict[str, str]:
        """The input topics that the old application may have read, each with its queue."""
        if self.old.terms:
            return {topic: queue for queue, topic in self.old.terms.inputs.items()}
        topics = Topics(self._application.name)
        return {topics.default_foreign(queue, "incoming"): queue for queue in self.old.queues}

    def inputs(self) -> dict[str, str]:
        """Those that the new one reads."""
        return {topic: queue for queue, topic in self._terms.inputs.items()}

    def stranded_files(self, base: Path) -> list[Loss]:
        """The files that a queue has claimed in a folder that it ceases to watch. A relative one lies in `base`."""
        found = ((queue, folder, len(claimed_files(folder, queue))) for queue, folder in self._former_folders(base))
        return [Loss(queue, "claimed file{}", n, f"in {folder}", may_drain=True) for queue, folder, n in found if n]

    def release_files(self, base: Path) -> None:
        for queue, folder in self._former_folders(base):
            for place in sorted({file.parent for file in release_claims(folder, queue)}):
                _log.warning("the files that %s had claimed are in %s", queue, place)

    def _former_folders(self, base: Path) -> Iterator[tuple[str, Path]]:
        new = {queue: (base / folder).resolve() for queue, folder in self._terms.folders.items()}
        if self.old.terms:
            old = [(queue, (base / folder).resolve()) for queue, folder in self.old.terms.folders.items()]
        else:
            old = [(queue, folder) for queue in self.old.queues for folder in {*new.values()}]
        return ((queue, folder) for queue, folder in old if new.get(queue) != folder)

    def _was_outgoing(self, queue: str) -> bool:
        return self.old.queues[queue].has_outbox or (self.old.terms is not None and queue in self.old.terms.outputs)


def _may_end_sooner(period: Retention, before: Retention | None) -> bool:
    return before is None or period.months < before.months or period.microseconds < before.microseconds
