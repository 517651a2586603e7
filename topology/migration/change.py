"""Compares the application that stored the messages with the one that takes them over."""

import logging
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from dqlang.ast import QueueKind
from dqlang.tables.schema import TableKind
from topology.files.claims import claimed_files, release_claims
from topology.fingerprints.catalog import stored_retentions
from topology.fingerprints.comparison import differences
from topology.formats.commands import AdmitCommand, Command, CreateQueue, MessageCommand, QueueCommand, RetryRule
from topology.formats.fingerprint import ApplicationFingerprint, TableFingerprint
from topology.formats.messages import Message
from topology.formats.state import Timer
from topology.interfaces.options.sftp_addresses import is_remote
from topology.messages.renaming import Renaming
from topology.migration.losses import Loss
from topology.migration.renames import find_renames, likely_renames, merged_names, renamed_fingerprint
from topology.model.compiled import CompiledApplication
from topology.model.retention import Retention
from topology.model.table_digests import source_digests
from topology.plans.fingerprint import fingerprint_of
from topology.plans.topics import Topics

_log = logging.getLogger("demaq.change")
_TABLE_KINDS = {TableKind.CLIENT: "relation", TableKind.HISTORY: "history relation", TableKind.VIEW: "view"}


class Change:
    """A change leads from a stored fingerprint to an application. It says which stored things still have a place.

    The first release stored no settings. Where they are missing, the change assumes all that they may have been.
    """

    def __init__(
        self, stored: ApplicationFingerprint | None, compiled: CompiledApplication, topics: Container[str] | None = None
    ) -> None:
        """Without a `stored` fingerprint, nothing changes. `topics` are those that exist, if that is known."""
        self.renaming = find_renames(stored, compiled.application) if stored else Renaming()
        old = stored and renamed_fingerprint(stored, self.renaming)
        self.new = fingerprint_of(compiled, old, topics)
        self.old = old or self.new
        """The stored fingerprint with the new names, which all arguments use too unless they are called stored."""
        self._stored = stored or self.new
        self._stored_names = {new: name for name, new in self.renaming.queues.items()}
        self.merged = merged_names(self._stored, self.renaming)
        assert self.new.settings
        self._settings, self._old_settings = self.new.settings, self.old.settings
        self._retentions, self._old_retentions = compiled.retentions, stored_retentions(self.old)
        self._application = compiled.application
        self._queues = compiled.application.queues
        found = differences(self.old, compiled.application, compiled.configuration, self.new, self._stored_names)
        self.slicings = (found.keys | found.cuts) & {*self.old.slicings, *self.new.slicings}
        """The slicings that the user has added, removed or changed."""
        self.rekeys = bool(found.keys or found.cuts or found.has_stale_keys or self.renaming)
        """Whether stored messages may have other names, keys or slices than the new application gives them."""
        self.shortened = {
            queue
            for queue, period in self._retentions.items()
            if _may_end_sooner(period, self._old_retentions.get(queue))
        }
        """The queues whose `retain` may be shorter than it was."""
        old_relations, new_relations = self.old.client_relations, self.new.client_relations
        self.relations = {name for name, _ in old_relations.items() - new_relations.items()}
        """The client relations that the user has removed, or whose columns have changed."""

    @property
    def knows_old_settings(self) -> bool:
        return self._old_settings is not None

    @property
    def removes_classes(self) -> bool:
        return self._old_settings is not None and not {*self._old_settings.classes} <= {*self._settings.classes}

    @property
    def closes_topics(self) -> bool:
        """Whether a queue ceases to write to an output topic."""
        return self._old_settings is not None and not {*self._old_settings.outputs} <= {*self._settings.outputs}

    @cached_property
    def likely_renames(self) -> dict[str, str]:
        return likely_renames(self.old, self.new)

    def rename_lines(self) -> Iterator[str]:
        for kind, names in (("queue", self.renaming.queues), ("class", self.renaming.classes)):
            yield from (f"carry over {kind} {old}, renamed to {new}" for old, new in sorted(names.items()))

    def renamed_definitions(self) -> dict[str, str]:
        """For each source digest that a table had if only its queues have been renamed, the one that it has now."""
        before, after = source_digests(self._application, self._stored_names), source_digests(self._application)
        return {before[name]: digest for name, digest in after.items() if digest != before[name]}

    def table_lines(self) -> Iterator[str]:
        """Describes the relations and views that come or go, or whose columns change."""
        old, new = self.old.tables, self.new.tables
        yield from (f"remove {_described(name, old[name])}" for name in old if name not in new)
        for name, table in new.items():
            if name not in old:
                yield f"add {_described(name, table)}"
            elif old[name] != table:
                yield f"change {_described(name, old[name])} -> {_described(name, table)}"

    def must_discard(self, losses: Iterable[Loss]) -> bool:
        """Whether the tasks hold something that has no place any more, and that only a migration removes."""
        return self.removes_classes or any(loss.takes_migration for loss in losses)

    def was_copy(self, queue: str) -> bool:
        return self.old.queues[queue].original is not None

    def keeps_history(self, queue: str) -> bool:
        return queue in self._queues and self._queues[queue].keeps_history and not self.was_copy(queue)

    def keeps_class(self, name: str) -> bool:
        return name in self._settings.classes

    def may_cut(self, queue: str) -> bool:
        """Whether messages of a history that is kept may fall out of it, or out of a slice."""
        slicings = self._application.slicings
        cuts = any(name in self.old.slicings or slicings[name].declaration.require for name in self.slicings)
        return queue in self.shortened or (cuts and bool(self._queues[queue].slicings + self._queues[queue].copies))

    def expires_early(self, message: Message, now: int, next_expiry: float) -> bool:
        """Whether only the new `retain` has run out for it. Under the old, nothing expired before `next_expiry`."""
        if message.queue not in self.shortened:
            return False
        expiry = self._retentions[message.queue].expiry(message.time)
        if self._old_settings is None:
            return expiry <= now and expiry < next_expiry
        before = self._old_retentions.get(message.queue)
        return expiry <= now and (before is None or before.expiry(message.time) > now)

    def keeps(self, work: Command | Timer) -> bool:
        """Whether a timer, or a command that has not been applied, has a place in the new application."""
        queue = self._queues.get(work.queue or "")
        if queue is None or self.is_derived(work):
            return False
        if self.was_copy(queue.name) or (isinstance(work, AdmitCommand | RetryRule) and work.package):
            return self.new.queues[queue.name] == self.old.queues[queue.name]
        if isinstance(work, CreateQueue):
            return self.keeps_class(work.queue_class)
        if self._was_outgoing(queue.name):
            return queue.kind is QueueKind.OUTGOING
        return not isinstance(work, AdmitCommand | Timer) or work.due is None or queue.kind is QueueKind.ECHO

    def is_derived(self, work: Command | Timer) -> bool:
        """Whether it only keeps a copy, a mirror or a retry mark in step, which a migration makes anew.

        So it is for all commands about tables, which `TableMigration` deals with.
        """
        if not isinstance(work, MessageCommand | QueueCommand | Timer):
            return True
        return self.was_copy(work.queue) and not self.old.queues[work.queue].copy_rules

    def closed_outboxes(self) -> list[str]:
        """The stored names of the queues whose outboxes nothing delivers any more."""
        had = (name for name, queue in self._stored.queues.items() if queue.has_outbox)
        kept = {*self.moved_outboxes(), *(name for name, queue in self._queues.items() if queue.has_outbox)}
        return [name for name in had if name not in kept]

    def opened_outboxes(self) -> list[str]:
        """The queues that get an outbox under a name that has none."""
        had = {name for name, queue in self._stored.queues.items() if queue.has_outbox}
        return [name for name, queue in self._queues.items() if queue.has_outbox and name not in had]

    def moved_outboxes(self) -> dict[str, str]:
        """The new name for the stored name of each renamed queue that takes its outbox along. No two outboxes merge."""
        formers = {new: old for old, new in self.renaming.queues.items() if self._stored.queues[old].has_outbox}
        return {formers[name]: name for name in self.opened_outboxes() if name in formers}

    def former_inputs(self) -> dict[str, str]:
        """The input topics that the old application may have read, each with its queue."""
        if self._stored.settings:
            queues = _input_queues(self._stored)
        else:
            queues = {Topics(self._application.name).default_input(queue): queue for queue in self._stored.queues}
        return {topic: self.renaming.queue(queue) for topic, queue in queues.items()}

    def inputs(self) -> dict[str, str]:
        """The input topics that the new application reads, each with its queue."""
        return _input_queues(self.new)

    def stranded_files(self, base: Path) -> list[Loss]:
        """The files that a queue has claimed in a folder that it ceases to watch. A relative one lies in `base`."""
        names_of, folders = self.old.renames.names_of, self._former_folders(base)
        found = ((queue, folder, len(claimed_files(folder, *names_of(queue)))) for queue, folder in folders)
        return [Loss(queue, "claimed file{}", n, f"in {folder}", may_drain=True) for queue, folder, n in found if n]

    def release_files(self, base: Path) -> None:
        for queue, folder in self._former_folders(base):
            for place in sorted({file.parent for file in release_claims(folder, *self.old.renames.names_of(queue))}):
                _log.warning("the files that %s had claimed are in %s", queue, place)
        for queue, address in self._old_settings.folders.items() if self._old_settings else ():
            if is_remote(address) and self._settings.folders.get(queue) != address:  # Only gateways can log in there.
                _log.warning("%s ceases to watch %s; files that it had claimed stay there as .demaq-*", queue, address)

    def _former_folders(self, base: Path) -> Iterator[tuple[str, Path]]:
        new = _local_folders(self._settings.folders, base)
        if stored := self._stored.settings:
            old = [(self.renaming.queue(queue), path) for queue, path in _local_folders(stored.folders, base).items()]
        else:
            old = [(queue, folder) for queue in self.old.queues for folder in {*new.values()}]
        return ((queue, folder) for queue, folder in old if new.get(queue) != folder)

    def _was_outgoing(self, queue: str) -> bool:
        return self.old.queues[queue].has_outbox or queue in (self._old_settings.outputs if self._old_settings else ())


def _local_folders(folders: Mapping[str, str], base: Path) -> dict[str, Path]:
    return {queue: (base / folder).resolve() for queue, folder in folders.items() if not is_remote(folder)}


def _input_queues(fingerprint: ApplicationFingerprint) -> dict[str, str]:
    assert fingerprint.settings
    return fingerprint.renames.input_queues() | {topic: queue for queue, topic in fingerprint.settings.inputs.items()}


def _described(name: str, table: TableFingerprint) -> str:
    columns = (f"{column.name} as {column.type}{'?' * column.is_optional}" for column in table.columns)
    return f"{_TABLE_KINDS[table.kind]} {name}({', '.join(columns)})"


def _may_end_sooner(period: Retention, before: Retention | None) -> bool:
    return before is None or period.months < before.months or period.microseconds < before.microseconds
