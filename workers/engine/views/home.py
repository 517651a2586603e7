"""The home task's part in relations and views: it applies steps, numbers them, and fills what is new."""

from collections.abc import Iterable

import msgspec

from dqlang.errors import XQueryError
from dqlang.tables.schema import Row, TableKind
from dqlang.views.interface import Changes
from topology.formats.commands import ChangeRows, Command, FillRelation, HistoryStep
from topology.formats.messages import Message
from topology.formats.state import Progress, StateKind
from topology.formats.tables import VERSION, HomeState, TableStatus, Version, position_of
from topology.formats.versions import LaterFormat
from workers.engine.components.forwarder import Forwarder
from workers.engine.context import TaskContext
from workers.engine.effects import TableReport, TaskEffects
from workers.engine.views.catalog import TableCatalog, put
from workers.engine.views.client_relations import apply_batch, lookups_of
from workers.engine.views.consequences import Consequences
from workers.engine.views.feeds import Feeds
from workers.engine.views.history_relations import HistoryRelations
from workers.engine.views.strata import Strata
from workers.store.state import StateStore
from workers.tables.snapshot import TableFailed
from workers.tables.store import TableStore

READS_FAILED_VIEW = "DQDY0021"

_INDEXED_ROWS_FOR_ONE_FILLED = 5
"""A row that an index takes in is about this much less work than one that a view takes in."""


class Home:
    """The home holds all tables. A step is one or more calls that apply changes, followed by `end_step`."""

    def __init__(self, context: TaskContext, store: TableStore, state: StateStore, forwarder: Forwarder) -> None:
        self.store = store
        self._context = context
        self._task_state = state
        self._forwarder = forwarder
        self._catalog = catalog = TableCatalog(context.compiled, store)
        self.version = Version(*store.table(VERSION).get(("",)) or ())
        """As of the last commit."""
        self._position, self._steps = self.version
        self._saved_state = saved = state.get(StateKind.HOME)
        self._state = context.codec.home_state(saved) if saved else HomeState(generation=0)
        self._relations = HistoryRelations(context, store, catalog, self._state)
        self._strata = Strata(context.compiled, catalog)
        self._feeds = Feeds(context.application.changes_queues, store, catalog)
        self._fed_changes: Changes = {}
        """What the open step has changed in the tables that have a `changes of` queue."""
        self._lookups = frozenset(context.compiled.code.lookups)
        self._step_count = 0
        self._filling: set[str] = set()
        self._unused_ids: list[str] = []
        self._has_worked = False
        """Tables may have changed outside a step."""
        self._lacks_indexes = False
        """An index is being built without which no step can run."""
        self.is_filling = True
        """Whether the tables are not yet all that the application defines, which is assumed until `start`."""

    def start(self) -> None:
        self._state.is_refilling |= self._state.generation is None
        self._catalog.adopt_definitions()
        self._relations.void_incomplete()
        self._follow_catalog()
        self._lacks_indexes = self.store.has_unbuilt_indexes
        self.is_filling |= self._lacks_indexes

    @property
    def has_work(self) -> bool:
        """Whether `fill` can do anything before a source sends more."""
        if self._unused_ids or self._lacks_indexes or self.store.has_index_work:
            return True
        return self.is_filling and bool(self._feeds.is_behind or self._fillable_relations() or self._strata.fillable())

    def must_wait(self, command: Command) -> bool:
        """Whether the command needs a table or an index that is not ready."""
        if isinstance(command, ChangeRows) and not self._prepare(command):
            self._lacks_indexes = self.is_filling = True
        if not self.is_filling:
            return False
        if self._lacks_indexes or self._state.is_refilling or self._feeds.awaits_first_fill:
            return True
        queue = self._context.application.queues.get(command.queue or "")
        return queue is not None and any(not self._filling.isdisjoint(rule.tables_read) for rule in queue.rules)

    def rows(self, name: str, columns: tuple[int, ...], key: Row) -> Iterable[Row]:
        """Serves `qs:rows`. The rule has waited for the table to be filled."""
        entry, table = self._catalog.entries[name], self._catalog.table(name)
        if entry.status is TableStatus.FAILED:
            raise XQueryError(READS_FAILED_VIEW, str(TableFailed(name, entry.error)))
        if (name, columns) in self._lookups:
            return table.index(columns).rows(key)
        return table.matching(dict(zip(columns, key, strict=True)))

    def position_at(self, offset: int) -> int:
        """The position of an offset of the inbox, or 0 for what a migration has carried."""
        return 0 if self._state.generation is None else position_of(self._state.generation, offset)

    def begin_generation(self, generation: int) -> None:
        self._state.generation = generation

    def reach(self, offset: int) -> None:
        """Notes that all steps below this offset of the inbox have been applied."""
        self._position = max(self._position, self.position_at(offset))

    def apply_batch(self, batch: ChangeRows) -> None:
        self._position = max(self._position, batch.position)
        self._propagate(apply_batch(batch, self._catalog))

    def apply_history(self, parts: Iterable[HistoryStep]) -> None:
        changes: Changes = {}
        for part in parts:
            self._relations.apply(part, changes)
        self._propagate(changes)

    def end_step(self, trigger: Message | None, now: int) -> None:
        self._steps += 1
        self._step_count += 1
        strata = self._strata
        if self._fed_changes or strata.failed_matches or strata.failed_views:
            consequences = self._consequences(trigger, now)
            self._feeds.send(self._fed_changes, consequences)
            self._fed_changes = {}
            self._report(consequences)

    def receive_fill(self, command: FillRelation) -> None:
        if command.errors:
            if not self._catalog.is_reported(command.relation, command.digest):
                for error in command.errors:
                    self._forwarder.forward_error(error)
            return
        if command.digest != self._context.compiled.table_digests.get(command.relation):
            self._state.is_refilling = False  # It would last until all workers run one definition.
        self._relations.receive(command)
        if not command.changes:  # A fill has begun or ended.
            self._follow_catalog()

    def recompute(self, view: str) -> None:
        self._catalog.renew(self._catalog.failed_under(view))
        self._follow_catalog()

    def fill(self, max_rows: int, now: int) -> None:
        """Does one chunk of the work that no step waits for: indexes, relations, views, feeds and clean-up."""
        self._has_worked = True
        if self.store.has_index_work:
            is_done = self.store.build_indexes(max_rows * _INDEXED_ROWS_FOR_ONE_FILLED)
            if self.store.has_unbuilt_indexes or (self._lacks_indexes and not is_done):
                return
        self._lacks_indexes = False
        if self.is_filling:
            self._steps += 1
            consequences, left = self._consequences(None, now), max_rows
            for name in self._fillable_relations():
                if left > 0:
                    left -= self._relations.fill(name, left)
            while left > 0 and not self.store.has_unbuilt_indexes and (fillable := self._strata.fillable()):
                for stratum in fillable:
                    self._strata.prepare(stratum)
                    if left > 0 and not self.store.has_unbuilt_indexes:
                        left -= self._strata.fill(stratum, left)
            self._feeds.follow_catalog()
            self._feeds.catch_up(max_rows, consequences)
            self._report(consequences)
            self._follow_catalog()
        while self._unused_ids and self.store.drop(self._unused_ids[-1], max_rows):
            self._unused_ids.pop()

    @property
    def has_unsaved(self) -> bool:
        return (self._position, self._steps) != self.version or self._has_worked

    def flush(self, effects: TaskEffects, progress: Progress) -> None:
        """Each commit that changes a row has a version of its own."""
        store, catalog = self.store, self._catalog
        catalog.save()
        if (state := self._context.codec.encode(self._state)) != self._saved_state:
            self._task_state.set(StateKind.HOME, state)
            self._saved_state = state
        effects.rows, self._has_worked = store.save(), False
        if effects.rows and self._steps == self.version.steps:
            self._steps += 1
        if (version := Version(self._position, self._steps)) != self.version:
            put(store.table(VERSION), ("",), msgspec.to_builtins(version))
            effects.rows += store.save()
            self.version = version
        progress.tables = {name: (entry.status, catalog.table(name).size) for name, entry in catalog.entries.items()}
        sizes = {name: size for name, (_, size) in progress.tables.items()}
        effects.tables = TableReport(self._step_count, sizes, dict(catalog.entries))
        effects.view_times, self._strata.times = self._strata.times, effects.view_times
        self._step_count = 0

    def _propagate(self, changes: Changes) -> None:
        if not changes:
            return
        self._strata.apply(changes)
        for name in self._feeds.tables:
            if rows := changes.get(name):
                self._fed_changes[name] = _sum(self._fed_changes[name], rows) if name in self._fed_changes else rows

    def _consequences(self, trigger: Message | None, now: int) -> Consequences:
        origin = trigger.id if trigger else f"{self._context.application.name} {now}"
        return Consequences(self._context, self._forwarder, f"{origin} step {self._steps}", trigger, now)

    def _report(self, consequences: Consequences) -> None:
        strata = self._strata
        for view, problem in strata.failed_matches:
            consequences.report(view, problem)
        strata.failed_matches.clear()
        if strata.failed_views:
            for view, problem in strata.failed_views:
                consequences.report_failed_view(view, problem)
            strata.failed_views.clear()
            self._follow_catalog()

    def _fillable_relations(self) -> list[str]:
        relations = (name for name in sorted(self._filling) if self._catalog.entries[name].kind is TableKind.HISTORY)
        return [name for name in relations if self._relations.has_all_origins(name)]

    def _follow_catalog(self) -> None:
        catalog, self._has_worked = self._catalog, True
        self._strata.follow_catalog()
        self._feeds.follow_catalog()
        for name, columns in self._lookups:
            catalog.table(name).index(columns)
        self._filling = catalog.filling()
        self._state.is_refilling &= self._feeds.is_behind or any(map(catalog.is_reported, self._filling))
        self._unused_ids = catalog.unused_ids(self._feeds.used_ids() | self._relations.origin_ids())
        self.is_filling = bool(self._filling or self._feeds.is_behind or self._lacks_indexes)
        if not self._filling:
            self.store.retire_unused_indexes()

    def _prepare(self, batch: ChangeRows) -> bool:
        """Tells whether the indexes are there by which the batch finds the rows to remove."""
        entries = self._catalog.entries
        for name in (*batch.removals, *batch.additions):
            if name not in entries or entries[name].kind is not TableKind.CLIENT:
                raise LaterFormat(f"a batch changes the relation {name}, which this worker's plan does not have yet")
        lookups = [self._catalog.table(name).prepare_matching(columns) for name, columns in lookups_of(batch)]
        return all(lookups)


def _sum(first: dict[Row, int], second: dict[Row, int]) -> dict[Row, int]:
    return {row: weight for row in first | second if (weight := first.get(row, 0) + second.get(row, 0))}
