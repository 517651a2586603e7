"""Checks each GET, and answers it from a snapshot."""

import asyncio
from binascii import crc32
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from demaq.gateways.odata.protocol import urls
from demaq.gateways.odata.protocol.errors import VIEW_FAILED, not_supported, quoted
from demaq.gateways.odata.protocol.exchange import VERSION_HEADER, ODataAnswer, ODataRequest
from demaq.gateways.odata.protocol.model import EntitySet
from demaq.gateways.odata.protocol.negotiation import Representation, representation
from demaq.gateways.odata.protocol.payloads import json_rows
from demaq.gateways.odata.protocol.urls import ODataResource, ResourceKind
from demaq.gateways.odata.reading import links, slices
from demaq.gateways.odata.reading.links import LinkTargets, PageCursor
from demaq.gateways.odata.reading.pages import CsvExport, read_page
from demaq.gateways.odata.reading.query import RowQuery, parse_query, row_query
from demaq.gateways.odata.reading.scans import count_matches, find_row
from demaq.gateways.odata.reading.slices import Job, JobRunner, advance
from demaq.gateways.odata.reading.snapshots import SnapshotLease, SnapshotSource
from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from topology.formats.tables import TableEntry, Version
from topology.units import Clock
from workers.store.ranges import SnapshotClosed
from workers.tables.snapshot import TableFailed, TableNotReady

PAGE_ROWS = 1000
MAX_PAGE_ROWS = 100_000
"""The limit on a page whose size the caller has chosen, by `$top` or `odata.maxpagesize`."""
MAX_SCANS = 64
MAX_EXPORTS = 16
"""The limit on CSV answers of more than one piece, which last for as long as their callers take to read them."""
FILL_POLLS = 20
"""A fresh read waits about a second for a view that is being filled, as all are when an application first starts."""
_FILL_POLL_SECONDS = 0.05
_LIGHT_WEIGHT = 500
"""A query with longer expressions does not start on the event loop."""
ROW_OPTIONS = frozenset(("$select", "$format"))
_OPTIONS = {
    ResourceKind.COLLECTION: urls.COLLECTION_OPTIONS,
    ResourceKind.COUNT: urls.COLLECTION_OPTIONS - {"$skiptoken", "$format"},
    ResourceKind.ROW: ROW_OPTIONS,
}
_PLAIN_TEXT = Representation("text/plain")

_Result = TypeVar("_Result")


@dataclass(slots=True)
class CheckedRead:
    """A checked read can fail only by what a snapshot holds."""

    request: ODataRequest
    resource: ODataResource
    options: dict[str, str]
    query: RowQuery
    form: Representation
    at_least: Version | None
    cursor: PageCursor | None
    now: int


class TableReads:
    """Answers the reads of all services of a gateway, within shared limits. Its methods raise `Refusal`."""

    def __init__(self, snapshots: SnapshotSource, clock: Clock, erase_seconds: int) -> None:
        self.snapshots = snapshots
        self.targets = LinkTargets(erase_seconds)
        self._clock = clock
        self._scans = JobRunner("scans", MAX_SCANS)
        self._exports = JobRunner("exports", MAX_EXPORTS)

    def close(self) -> None:
        self._scans.close()
        self._exports.close()
        self.targets.close()

    def check(self, request: ODataRequest, resource: ODataResource) -> CheckedRead:
        kind, entities, _ = resource
        assert entities
        headers, options = request.headers, urls.query_options(request.query, _OPTIONS[kind])
        is_count = kind is ResourceKind.COUNT
        form = _PLAIN_TEXT if is_count else representation(headers.get("Accept", ""), options.get("$format"))
        cursor = PageCursor.parse(entities.table, options) if "$skiptoken" in options else None
        now = cursor.now if cursor else self._clock()
        query = parse_query(entities, options, now)
        if form.is_csv and (cursor or query.wants_count):
            raise not_supported("$count or $skiptoken with CSV")
        at_least = self.snapshots.observed(request)
        return CheckedRead(request, resource, options, query, form, at_least, cursor, now)

    async def lease(self, reads: Sequence[CheckedRead], is_stale: bool, at_least: Version | None) -> SnapshotLease:
        """The snapshot for these reads. Either none of them is a next link, or all are links of one version."""
        if cursor := reads[0].cursor:
            return await self._linked_lease(cursor.version, is_stale, at_least)
        lease, polls = await self.snapshots.take(is_stale, at_least), 0
        while not is_stale and _is_filling(lease, reads) and (polls := polls + 1) <= FILL_POLLS:
            lease.release()
            await asyncio.sleep(_FILL_POLL_SECONDS)
            lease = await self.snapshots.take(is_stale, at_least)
        return lease

    async def _linked_lease(self, linked: Version, is_stale: bool, at_least: Version | None) -> SnapshotLease:
        if at_least and not linked.covers(at_least):
            raise links.expired()
        if lease := self.targets.lease(linked):
            return lease
        lease = await self.snapshots.take(is_stale=True)
        if not (is_stale or lease.snapshot.version.covers(linked)):  # The link is from a gateway that is ahead.
            lease.release()
            lease = await self.snapshots.take(is_stale=False)
        if lease.snapshot.version != linked:
            lease.release()
            raise links.expired()
        return lease

    async def answer(self, read: CheckedRead, lease: SnapshotLease) -> ODataAnswer:
        try:
            return await self._answer(read, lease)
        except SnapshotClosed:
            problem = "the tables have been closed during the read; try again later"
            raise links.expired() if read.cursor else Refusal(503, problem, UNAVAILABLE) from None

    async def _answer(self, read: CheckedRead, lease: SnapshotLease) -> ODataAnswer:
        request, query, kind = read.request, read.query, read.resource.kind
        entry = ready_entry(lease, query.entities)
        answer = ODataAnswer(200, {"Content-Type": read.form.content_type, VERSION_HEADER: lease.version_text})
        if kind is ResourceKind.ROW:
            row = await self.run(find_row(lease.snapshot, query.entities, read.resource.row_id), request)
            if row is None:
                raise no_such_row(query.entities, read.resource.row_id)
            if not read.form.is_csv:
                answer.body = json_rows(query.entities, query.selection, read.form, request.root).entity(row)
                return answer
            query = row_query(query.entities, read.resource.row_id, query.selection)
        if kind is ResourceKind.COUNT:
            answer.body = b"%d" % await self.run(count_matches(lease.snapshot, query), request, query.weight)
        elif read.form.is_csv:
            export = CsvExport(lease.snapshot, query)
            answer.body = await self.run(export.next_piece(), request, query.weight)
            if not export.is_done:
                answer.stream = self._rest(export, lease, request.is_abandoned)
                await anext(answer.stream)
        else:
            await self._add_page(answer, read, lease, entry)
        return answer

    async def run(self, job: Job[_Result], request: ODataRequest, weight: int = 0) -> _Result:
        """Starts the job on the event loop, where a look-up also ends."""
        if weight <= _LIGHT_WEIGHT and (result := advance(job, slices.LOOP_SECONDS)):
            return result[0]
        async with self._scans.slot():
            return await self._scans.finish(job, request.is_abandoned)

    async def _add_page(self, answer: ODataAnswer, read: CheckedRead, lease: SnapshotLease, entry: TableEntry) -> None:
        request, query, cursor, version = read.request, read.query, read.cursor, lease.snapshot.version
        if cursor and cursor.definition != crc32(entry.digest.encode()):
            raise links.expired()
        preferred = request.preferences.page_size
        # `$top` sets the size too, since some clients follow no next link once they have sent it.
        size = min(preferred or (cursor.page_size if cursor else query.top) or PAGE_ROWS, MAX_PAGE_ROWS)
        if preferred:
            answer.apply_preference(f"odata.maxpagesize={size}")
        table, rows = query.entities.table, json_rows(query.entities, query.selection, read.form, request.root)
        name = (links.result_name(table, read.options), read.now, query.entities.owner) if query.order else None
        kept = self.targets.sorted_result(version, name) if name else None
        page = await self.run(read_page(lease, query, size, rows.member, cursor, kept), request, query.weight)
        if name:
            self.targets.keep_sorted(version, name, page.sorted_result)
        next_query = None
        if page.last_row:
            lease.last_row = page.last_row
            self.targets.hold(lease)
            delivered = len(page.members) + (cursor.delivered if cursor else 0)
            last_id = query.entities.row_ids.of(page.last_row)
            cursor = PageCursor(version, crc32(entry.digest.encode()), read.now, size, delivered, page.total, last_id)
            next_query = cursor.next_query(request.query, table, read.options)
        answer.body = rows.collection(page.members, page.total if query.wants_count else None, next_query)

    async def _rest(
        self, export: CsvExport, lease: SnapshotLease, is_abandoned: Callable[[], bool]
    ) -> AsyncGenerator[bytes, None]:
        """Gives an empty piece once it has a slot. It holds that, and shares the lease, until it is closed."""
        lease.share()
        try:
            async with self._exports.slot():
                yield b""
                while piece := await self._exports.finish(export.next_piece(), is_abandoned):
                    yield piece
        finally:
            lease.release()


def _is_filling(lease: SnapshotLease, reads: Sequence[CheckedRead]) -> bool:
    try:
        for read in reads:
            lease.snapshot.entry(read.query.entities.table)
    except (TableNotReady, TableFailed, SnapshotClosed) as error:
        return isinstance(error, TableNotReady)
    return False


def ready_entry(lease: SnapshotLease, entities: EntitySet) -> TableEntry:
    """Refuses a table that cannot be read. The cause of a failure is withheld, since it may quote other tables."""
    try:
        entry = lease.snapshot.entry(entities.table)
    except TableFailed:
        problem = f"{entities.name} has failed, or a view under it has; `demaq retry` recomputes it"
        raise Refusal(500, problem, VIEW_FAILED) from None
    except TableNotReady:
        problem = f"{entities.name} is not ready, since it is being filled; try again later"
        raise Refusal(503, problem, UNAVAILABLE) from None
    if entry.columns != entities.columns:
        problem = f"{entities.name} is not ready, since its definition is being changed; try again later"
        raise Refusal(503, problem, UNAVAILABLE)
    return entry


def no_such_row(entities: EntitySet, row_id: str) -> Refusal:
    return Refusal(404, f"{entities.name} has no row with the id {quoted(row_id)}")
