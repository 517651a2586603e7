"""Runs the compiled views over the home task's tables."""

from collections import defaultdict
from time import perf_counter
from typing import Any, NamedTuple

from dqlang.errors import XQueryError
from dqlang.views.interface import FILL_START, Changes, Maintainer, Stratum
from topology.formats.tables import TableStatus
from topology.model.compiled import CompiledApplication
from workers.engine.effects import Timing
from workers.engine.views.catalog import TableCatalog
from workers.tables.snapshot import TableFailed

VIEW_FAILED = "DQDY0020"

_MAX_ROUTES = 1000


class _OpenStratum(NamedTuple):
    names: tuple[str, ...]
    inputs: frozenset[str]
    maintainer: Maintainer


class Strata:
    """Strata pass the changes of relations up through the views, and fill new views from the bottom up.

    A stratum follows steps once its fill has begun, which takes inputs that are ready.
    """

    def __init__(self, compiled: CompiledApplication, catalog: TableCatalog) -> None:
        self._strata = compiled.code.strata
        self._max_rows = compiled.application.limits.max_step_rows
        self._catalog = catalog
        self._maintainers: dict[tuple[str, ...], Maintainer] = {}
        """By the ids of a stratum's tables."""
        self._following: list[_OpenStratum] = []
        self._routes: dict[tuple[str, ...], list[_OpenStratum]] = {}
        """The strata that lie above each set of relations that a step has changed."""
        self.failed_matches: list[tuple[str, XQueryError]] = []
        self.failed_views: list[tuple[str, XQueryError]] = []
        """The caller reports and clears both."""
        self.times = defaultdict[str, Timing](Timing)

    def follow_catalog(self) -> None:
        """Opens the strata that follow steps, and fails those that were to be filled from a failed view."""
        catalog, opened = self._catalog, self._maintainers
        self._maintainers, self._following, self._routes = {}, [], {}
        for stratum in self._strata:
            ids, status = self._ids(stratum), catalog.status(stratum.names[0])
            failed = (name for name in stratum.inputs if catalog.status(name) is TableStatus.FAILED)
            if status is TableStatus.FILLING and (cause := next(failed, None)):
                catalog.mark_failed([cause], catalog.entries[cause].error)
            elif status is TableStatus.READY or ids[0] in catalog.bookmarks.cursors:
                maintainer = opened.get(ids) or self._open(stratum, catalog.bookmarks.cursors.get(ids[0]))
                self._maintainers[ids] = maintainer
                self._following.append(_OpenStratum(stratum.names, frozenset(stratum.inputs), maintainer))

    def apply(self, changes: Changes) -> None:
        """Adds the changes of the views to those of the relations, which their tables hold already."""
        route = self._routes.get(changed := tuple(changes))
        if route is None:
            route = self._route(changed)
        started = perf_counter()
        for names, inputs, maintainer in route:
            if inputs.isdisjoint(changes) or (self.failed_views and self._has_failed(names)):
                continue
            try:
                maintainer.apply(changes)
            except XQueryError as problem:
                self._fail(names, problem)
            timing, ended = self.times[names[0]], perf_counter()
            timing.count += 1
            timing.seconds += ended - started
            started = ended

    def fillable(self) -> list[Stratum]:
        """The strata that are not ready although their inputs are."""
        status = self._catalog.status
        filling = (stratum for stratum in self._strata if status(stratum.names[0]) is TableStatus.FILLING)
        return [stratum for stratum in filling if all(status(name) is TableStatus.READY for name in stratum.inputs)]

    def prepare(self, stratum: Stratum) -> Maintainer:
        """Opens a fillable stratum, which asks for the indexes that it needs."""
        ids = self._ids(stratum)
        if ids not in self._maintainers:
            self._maintainers[ids] = self._open(stratum, FILL_START)
        return self._maintainers[ids]

    def fill(self, stratum: Stratum, max_rows: int) -> int:
        """Fills a prepared stratum from so many more rows, and returns how many it may have taken."""
        catalog, maintainer, started = self._catalog, self.prepare(stratum), perf_counter()
        known_matches = len(self.failed_matches)
        try:
            is_complete = maintainer.fill(max_rows)
        except XQueryError as problem:
            self._fail(stratum.names, problem)
            return max_rows
        self.times[stratum.names[0]].seconds += perf_counter() - started
        if catalog.is_reported(stratum.names[0]):
            del self.failed_matches[known_matches:]
        if not is_complete:
            catalog.bookmarks.cursors[self._ids(stratum)[0]] = maintainer.cursor
            return max_rows
        catalog.mark_ready(stratum.names)
        return sum(catalog.table(name).size for name in (*stratum.inputs, *stratum.names))

    def _ids(self, stratum: Stratum) -> tuple[str, ...]:
        return tuple(self._catalog.entries[name].id for name in stratum.names)

    def _open(self, stratum: Stratum, cursor: Any) -> Maintainer:
        return stratum.open(self._catalog.table, self._note_failed_match, self._max_rows, cursor)

    def _note_failed_match(self, view: str, problem: XQueryError) -> None:
        self.failed_matches.append((view, problem))

    def _route(self, relations: tuple[str, ...]) -> list[_OpenStratum]:
        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        reached, route = set(relations), self._routes.setdefault(relations, [])
        for stratum in self._following:
            if not reached.isdisjoint(stratum.inputs):
                reached.update(stratum.names)
                route.append(stratum)
        return route

    def _has_failed(self, names: tuple[str, ...]) -> bool:
        return self._catalog.status(names[0]) is TableStatus.FAILED

    def _fail(self, names: tuple[str, ...], problem: XQueryError) -> None:
        self._catalog.mark_failed(names, problem.description)
        advice = str(TableFailed(names[0], problem.description))
        self.failed_views.append((names[0], XQueryError(VIEW_FAILED, advice, problem.position)))
