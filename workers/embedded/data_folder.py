"""Checks that a data folder fits an application, and migrates one that does not."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from dqlang.ast import QueueKind
from topology.differences import difference_lines
from topology.fingerprints.comparison import epochs_of
from topology.formats.manifest import FolderLayout, Manifest
from topology.formats.rows import RowKind
from topology.formats.schedules import ScheduleDefinition
from topology.formats.state import StateKind
from topology.formats.versions import FORMAT_VERSION, FormatMismatch
from topology.kafka.connection import Cluster
from topology.kafka.inputs import NOTE_PREFIX, unread_records
from topology.messages.renaming import Renaming
from topology.migration.change import Change
from topology.migration.losses import Loss, losses_of, require_consent
from topology.migration.migration import Migration
from topology.migration.scratch import scratch_database
from topology.migration.snapshot import Snapshot
from topology.model.schedules import schedule_definitions
from topology.schedules.ticks import redefined
from workers.embedded.folder_reader import stored_progress
from workers.embedded.generations import NewStores, read_store
from workers.embedded.manifest import (
    filled_outboxes,
    generation_stores,
    outbox_prefix,
    outbox_size,
    read_manifest,
    save_manifest,
    task_stores,
)
from workers.embedded.outbox_renames import rename_outboxes
from workers.engine.context import TaskContext
from workers.store.database import Database, Store


class Setup(NamedTuple):
    """A setup is an application that is compiled and ready to run on a data folder."""

    context: TaskContext
    """The context of the whole application."""
    group_contexts: Mapping[str, TaskContext]
    """The context of each group's program."""
    base: Path
    """The folder against which the relative `folder` of a queue is resolved."""
    cluster: Cluster | None = None
    """The cluster of its input and output topics, if it is connected to them."""


def migrate_folder(setup: Setup, folder: Path, now: int, drop: Collection[str] = ()) -> None:
    """Creates the folder, or brings it to the present format and to the application, so that it can be opened.

    Raises `WouldLoseMessages`, with nothing changed, if that would discard anything that `drop` does not name.
    """
    with closing(Database(folder)) as database:
        FolderChange(database, setup).apply(now, drop)


def open_folder(setup: Setup, folder: Path, *, read_only: bool = False) -> Database:
    """Opens a folder as it is. Raises `FormatMismatch` if it takes `migrate_folder` to fit the application."""
    if not Database.exists_in(folder):
        raise FormatMismatch(f"{folder} is no data folder")
    with ExitStack() as on_failure:
        database = on_failure.enter_context(closing(Database(folder, read_only=read_only)))
        if not FolderChange(database, setup).fits:
            raise FormatMismatch(f"{folder} does not fit this form of the application; migrate it first")
        on_failure.pop_all()
    return database


class FolderChange:
    """A folder change leads from what a data folder holds to what an application needs. Only `apply` writes."""

    def __init__(self, database: Database, setup: Setup) -> None:
        self._database = database
        self._setup = setup
        self._own = database.store(None)
        compiled, plan = setup.context.compiled, setup.context.plan
        stored = read_manifest(database, plan.application)
        self._change = Change(stored.layout.fingerprint if stored else None, compiled)
        histories = sorted(name for group, context in setup.group_contexts.items() for name in context.histories(group))
        self._layout = FolderLayout(plan.epoch, list(plan.addresses()), histories, self._change.new, plan.home)
        self._stored_version = stored and stored.version
        self._manifest = stored or Manifest(FORMAT_VERSION, plan.application, self._layout)

    @property
    def fits(self) -> bool:
        """Whether the folder is as `apply` would leave it."""
        manifest = self._manifest
        knows_inputs = self._setup.cluster is None or manifest.inputs == self._change.inputs()
        has_layout = manifest.layout == self._layout and not manifest.outbox_renames
        return self._stored_version == FORMAT_VERSION and has_layout and knows_inputs

    @property
    def keeps_layout(self) -> bool:
        """Whether the application puts messages into the same tasks as the folder has them in, under the same keys."""
        old, new, context = self._manifest.layout, self._layout, self._setup.context
        if self._change.rekeys or (old.tasks, old.histories, old.home) != (new.tasks, new.histories, new.home):
            return False
        return old.epoch in epochs_of(context.application, context.plan)

    @property
    def reindexes(self) -> bool:
        """Whether `apply` writes all rows anew. Every record carries the epoch, so another epoch alone takes that."""
        change = self._change
        may_lose = change.removes_classes or change.closes_topics or change.shortened or not change.knows_old_settings
        return bool(may_lose) or self._manifest.layout.epoch != self._layout.epoch or not self.keeps_layout

    def lines(self) -> list[str]:
        """Describes what `apply` would do, apart from its losses."""
        reindexing = [f"reindex {self._database.folder}"] if self.reindexes else []
        states = (stored_progress(store).schedules for store in task_stores(self._database, self._manifest).values())
        old = {name: state.definition for each in states for name, state in each.items() if state.definition}
        schedules = difference_lines("schedule", old, schedule_definitions(self._setup.context.compiled))
        return [*reindexing, *self._change.rename_lines(), *self._change.table_lines(), *schedules]

    def losses(self, now: int) -> list[Loss]:
        with self._migration(now) as migration:
            return self._losses(migration)

    def require_consent(self, losses: list[Loss], drop: Collection[str]) -> None:
        require_consent(losses, drop, self._change.likely_renames)

    def apply(self, now: int, drop: Collection[str]) -> None:
        """Writes the next generation beside the present one, and switches in one batch."""
        database, manifest, replaced = self._database, self._manifest, list[Store]()
        schedules = schedule_definitions(self._setup.context.compiled)
        self._rename_outboxes()  # A crash may have interrupted that.
        with self._migration(now) as migration:
            self.require_consent(self._losses(migration), drop)
            unfinished = generation_stores(database, manifest.generation + 1, manifest.unfinished)
            manifest.unfinished = self._layout.tasks if migration else []
            _commit(database, manifest, wiped=unfinished.values())
            if migration:
                new = generation_stores(database, manifest.generation + 1, self._layout.tasks)
                NewStores(database, new, self._setup.context).fill(migration)
                replaced += task_stores(database, manifest).values()
                manifest.generation, manifest.unfinished = manifest.generation + 1, []
        self._change.release_files(self._setup.base)
        self._empty_closed_outboxes()
        manifest.layout, manifest.outbox_renames = self._layout, dict(self._change.renaming.queues)
        if self._setup.cluster:
            manifest.inputs = self._change.inputs()
        _commit(database, manifest, self._own, wiped=replaced)
        self._define_schedules(schedules, now + manifest.clock_offset)
        self._rename_outboxes()

    def _define_schedules(self, definitions: Mapping[str, ScheduleDefinition], now: int) -> None:
        context = self._setup.context
        store = task_stores(self._database, self._manifest)[context.plan.scheduler]
        progress = stored_progress(store)
        if (states := redefined(progress.schedules, definitions, now)) != progress.schedules:
            progress.schedules = states
            store.overlay[RowKind.STATE + StateKind.PROGRESS] = context.codec.encode(progress)
            self._database.commit([store], sync=True)

    @contextmanager
    def _migration(self, now: int) -> Iterator[Migration | None]:
        if not self.reindexes:
            yield None
            return
        context = self._setup.context
        with scratch_database() as scratch:
            snapshot = Snapshot(scratch, self._manifest.generation)
            for task, store in task_stores(self._database, self._manifest).items():
                read_store(task, store, snapshot)
            now += self._manifest.clock_offset
            yield Migration(snapshot, self._change, context.compiled, context.plan, scratch, now)

    def _losses(self, migration: Migration | None) -> list[Loss]:
        undelivered = {queue: outbox_size(self._own, queue) for queue in self._closed_outboxes()}
        return [
            *(migration.losses if migration else ()),
            *losses_of("undelivered message{}", undelivered),
            *self._change.stranded_files(self._setup.base),
            *self._stranded_records(),
        ]

    def _closed_outboxes(self) -> list[str]:
        """Messages for a topic wait in an outbox too."""
        queues, closed = self._setup.context.application.queues, self._change.closed_outboxes()
        outgoing = {name for name, queue in queues.items() if queue.kind is QueueKind.OUTGOING}
        stored = {name: self._manifest.outbox_renames.get(name, name) for name in filled_outboxes(self._own)}
        renamed = self._change.renaming.queue
        return [name for name, queue in stored.items() if queue in closed or renamed(queue) not in outgoing]

    def _empty_closed_outboxes(self) -> None:
        for prefix in map(outbox_prefix, self._closed_outboxes()):
            self._own.overlay.update([(prefix + key, None) for key, _ in self._own.scan(prefix)])

    def _rename_outboxes(self) -> None:
        """Outboxes belong to no generation, and may be too large for the batch that switches. So they follow it."""
        if renames := self._manifest.outbox_renames:
            rename_outboxes(self._database, Renaming(renames))
            self._manifest.outbox_renames = {}
            _commit(self._database, self._manifest)

    def _stranded_records(self) -> Iterator[Loss]:
        """Only a run that is connected can count them, so the folder remembers its topics until then."""
        cluster, manifest = self._setup.cluster, self._manifest
        if cluster is None or (manifest.inputs is None and self._change.knows_old_settings):
            return
        notes = {NOTE_PREFIX + key: value for key, value in self._own.scan(RowKind.NOTE + NOTE_PREFIX)}
        inputs = self._change.former_inputs() if manifest.inputs is None else manifest.inputs
        for topic in sorted((inputs.keys() - self._change.inputs().keys()) & cluster.partition_counts().keys()):
            if unread := unread_records(notes, cluster, manifest.application, topic):
                yield Loss(
                    self._change.renaming.queue(inputs[topic]), "unread record{}", unread, f"in the topic {topic}"
                )


def _commit(database: Database, manifest: Manifest, own: Store | None = None, wiped: Collection[Store] = ()) -> None:
    own = own or database.store(None)
    save_manifest(manifest, own)
    for store in wiped:
        store.wipe()
    database.commit([own, *wiped], sync=True)
