"""Checks each POST and DELETE, and applies any number of them as one step."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import blake2b

from msgspec import msgpack

from demaq.client.tables.versions import UnknownVersion
from demaq.gateways.concurrency.threads import in_executor
from demaq.gateways.core.ingress import Ingress, Unavailable
from demaq.gateways.core.telemetry import log
from demaq.gateways.odata.protocol.errors import not_supported
from demaq.gateways.odata.protocol.exchange import KEY_HEADER, VERSION_HEADER, ODataAnswer, ODataRequest
from demaq.gateways.odata.protocol.model import EntityModel, EntitySet
from demaq.gateways.odata.protocol.negotiation import representation
from demaq.gateways.odata.protocol.payloads import JsonRows, json_rows, read_row, require_json
from demaq.gateways.odata.protocol.urls import query_options
from demaq.gateways.odata.reading.query import parse_query
from demaq.gateways.odata.reading.reads import ROW_OPTIONS, TableReads, no_such_row, ready_entry
from demaq.gateways.odata.reading.scans import find_row
from demaq.gateways.odata.reading.slices import Job
from demaq.gateways.odata.reading.snapshots import SnapshotLease
from demaq.gateways.web.refusals import KEY_REUSED, UNAVAILABLE, Refusal
from demaq.gateways.web.replies import Replies
from dqlang.errors import Error
from dqlang.tables.schema import Row
from topology.formats.commands import ChangeRows
from topology.formats.tables import Version
from topology.messages.validator import TOO_LARGE
from workers.requests.ids import key_id

LOOK_UP_SECONDS = 2.0
"""The time for which a DELETE waits to learn whether its row exists. Writes go on while the workers are down."""
_THREADS = 16


@dataclass(slots=True, eq=False)
class CheckedWrite:
    """A checked write adds or removes one row."""

    request: ODataRequest
    entities: EntitySet
    row_id: str
    row: Row | None
    """`None` if a DELETE names a long row, which has to be looked up."""
    writer: JsonRows | None = None
    """Writes the answer to a POST. A DELETE has none."""

    @property
    def size(self) -> int:
        return len(msgpack.encode(self.row))

    def answer(self, version: str) -> ODataAnswer:
        answer = ODataAnswer(204, {VERSION_HEADER: version})
        if self.writer and self.row:
            location = answer.headers["Location"] = self.writer.url_of(self.row_id)
            if returned := self.request.preferences.returned:
                answer.apply_preference(f"return={returned}")
            if returned == "minimal":
                answer.headers["OData-EntityId"] = location
            else:
                answer.status, answer.body = 201, self.writer.entity(self.row)
                answer.headers["Content-Type"] = self.writer.content_type
        return answer


class MissingRow(Refusal):
    """A DELETE names a row that does not exist."""

    def __init__(self, write: CheckedWrite) -> None:
        super().__init__(404, str(no_such_row(write.entities, write.row_id)))
        self.write = write


def check_post(request: ODataRequest, entities: EntitySet) -> CheckedWrite:
    require_json(request)
    options = query_options(request.query, ROW_OPTIONS)
    form = representation(request.headers.get("Accept", ""), options.get("$format"), offers_csv=False)
    writer = json_rows(entities, parse_query(entities, options, now=0).selection, form, request.root)
    row = read_row(entities, request.body)
    return CheckedWrite(request, entities, entities.row_ids.of(row), row, writer)


def check_delete(request: ODataRequest, entities: EntitySet, row_id: str) -> CheckedWrite:
    query_options(request.query, ["$format"])
    if request.headers.get("If-Match", "*") != "*" or "If-None-Match" in request.headers:
        raise not_supported("a condition on an ETag")
    if (locator := entities.row_ids.locate(row_id)) is None or (
        locator.is_whole and not entities.admits(locator.start)
    ):
        raise no_such_row(entities, row_id)
    return CheckedWrite(request, entities, row_id, locator.start if locator.is_whole else None)


class TableWrites:
    """Applies the writes of all services of a gateway. Its methods raise `Refusal`, or `Unavailable`."""

    def __init__(self, ingress: Ingress, replies: Replies, reads: TableReads) -> None:
        self._ingress = ingress
        self._replies = replies
        self._reads = reads
        self._threads = ThreadPoolExecutor(_THREADS, "changes")

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def require_size(self, size: int) -> None:
        """Rows may be larger than their request, since a number with an exponent is stored with all its digits."""
        if size > (limit := self._ingress.client.application.limits.max_message_bytes):
            raise Refusal(413, f"the rows of a request have at most {limit:,} bytes", TOO_LARGE)

    async def apply(
        self, model: EntityModel, request: ODataRequest, writes: Sequence[CheckedWrite], observed: Version | None
    ) -> Version:
        """Returns when the step is durable. `request` is the only write's, or the `$batch`."""
        self._ingress.require_room()
        key = request.headers.get(KEY_HEADER, "").strip('"')
        # A repetition finds its rows gone, and so does the second of two concurrent replacements.
        batch, digest = await self._batch(request, writes, observed, needs_rows=not key and observed is None)
        if not key:
            return await self._change(batch)
        claim = await self._replies.claim_key(key_id(f"service {model.service}", key, model.caller), digest)
        if claim.digest != digest:
            raise Refusal(422, "this Idempotency-Key has been used for other changes", KEY_REUSED)
        version = await self._change(ChangeRows(batch.removals, batch.additions, batch.observed, claim.request))
        # The first claim holds, so a second key that is bound to the version gives every repetition the same answer.
        answer = await self._replies.claim_key(key_id(f"version {claim.time}", claim.key), str(version).encode())
        return Version.parse(answer.digest.decode())

    async def _change(self, batch: ChangeRows) -> Version:
        try:
            return await in_executor(self._threads, self._ingress.client.change, batch)
        except UnknownVersion as error:
            raise Refusal(400, str(error)) from None
        except Error as error:
            log.warning("cannot change rows: %s", error)
            raise Unavailable("the changes could not be stored safely; try again later") from None

    async def _batch(
        self, request: ODataRequest, writes: Sequence[CheckedWrite], observed: Version | None, *, needs_rows: bool
    ) -> tuple[ChangeRows, bytes]:
        lease, is_fresh = None, False
        if any(not write.writer and (needs_rows or not write.row) for write in writes):
            try:
                lease, is_fresh = await self._reads.snapshots.take(False, seconds=LOOK_UP_SECONDS), True
            except Refusal:
                lease = await self._reads.snapshots.take(True)
        try:
            return await self._reads.run(_net_changes(writes, observed, lease, is_fresh, needs_rows), request)
        finally:
            if lease:
                lease.release()


def _net_changes(
    writes: Sequence[CheckedWrite],
    observed: Version | None,
    lease: SnapshotLease | None,
    is_fresh: bool,
    needs_rows: bool,
) -> Job[tuple[ChangeRows, bytes]]:
    """The batch, and a digest of what the writes ask for.

    A batch removes before it adds, so a DELETE also takes back an earlier POST of its row.
    """
    added: dict[tuple[str, str], Row] = {}
    removed: dict[tuple[str, str], Row] = {}
    digest = blake2b(str(observed).encode(), digest_size=16)
    for write in writes:
        key = write.entities.table, write.row_id
        digest.update(f"\0{write.request.method} {' '.join(key)}".encode())
        if write.writer and write.row:
            added[key] = write.row
        elif row := added.pop(key, None) or removed.get(key):
            removed[key] = row
        elif write.row and not (needs_rows and is_fresh):
            removed[key] = write.row
        else:
            assert lease
            ready_entry(lease, write.entities)
            if row := (yield from find_row(lease.snapshot, write.entities, write.row_id)):
                removed[key] = row
            elif not is_fresh:
                raise Refusal(503, "the row to remove cannot be looked up; try again later", UNAVAILABLE)
            elif needs_rows:
                raise MissingRow(write)
        yield
    batch = ChangeRows({}, {}, None if observed is None else observed.position)
    for (table, _), row in removed.items():
        batch.removals.setdefault(table, []).append(row)
    for (table, _), row in added.items():
        batch.additions.setdefault(table, []).append(row)
    return batch, digest.digest()
