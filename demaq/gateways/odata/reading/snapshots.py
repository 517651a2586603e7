"""Takes the snapshots for reads: on the event loop if no wait is needed, and otherwise in threads."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from time import monotonic
from typing import Self

from demaq.client.interface import ApplicationClient
from demaq.client.tables.reader import TableReader, TablesBehind
from demaq.client.tables.versions import UnknownVersion, parse_version, version_text
from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.telemetry import log
from demaq.gateways.odata.protocol.exchange import OBSERVED_HEADER, ODataRequest
from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from dqlang.errors import Error
from dqlang.tables.schema import Row
from topology.formats.tables import Version
from workers.tables.snapshot import TableSnapshot

WAIT_SECONDS = 10.0
"""The time for which a read waits for the version that it needs."""
_WAITING_THREADS = 16

_version_text = lru_cache(16)(version_text)


class SnapshotLease:
    """A lease keeps a snapshot open until all who share it have released it. Only the event loop does either."""

    __slots__ = ("_users", "last_row", "snapshot", "version_text")

    def __init__(self, snapshot: TableSnapshot, version_text: str) -> None:
        self.snapshot = snapshot
        self.version_text = version_text
        self.last_row: Row | None = None
        """The last row of the latest page. It spares the next page the search for a long row."""
        self._users = 1

    def share(self) -> Self:
        self._users += 1
        return self

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self.snapshot.close()


_Waiters = list[asyncio.Future[SnapshotLease]]


class SnapshotSource:
    """A snapshot source serves all services of a gateway. The caller releases each lease that it gets."""

    _reader: TableReader

    def __init__(self, client: ApplicationClient, tables: list[str]) -> None:
        self._client = client
        self._application = client.application.name
        self._tables = tables
        self._is_open = False
        self._threads = ThreadPoolExecutor(_WAITING_THREADS, "snapshots")
        self._rounds = ThreadPoolExecutor(1, "fresh-snapshots")
        self._waiters: _Waiters = []
        self._is_in_round = False

    async def open(self) -> None:
        self._reader = await in_thread(self._client.open_tables, self._tables)
        self._is_open = True

    async def close(self) -> None:
        self._is_open = False
        await in_thread(self._reader.close)
        for threads in (self._threads, self._rounds):
            await in_thread(threads.shutdown)

    @property
    def lag(self) -> int:
        return self._reader.lag

    def text_of(self, version: Version) -> str:
        return _version_text(version, self._application)

    def observed(self, request: ODataRequest) -> Version | None:
        """The version that the caller has seen, if it names one. Raises `Refusal`."""
        text = request.headers.get(OBSERVED_HEADER)
        try:
            return None if text is None else parse_version(text.strip('"'), self._application)
        except UnknownVersion as error:
            raise Refusal(400, f"{OBSERVED_HEADER}: {error}") from None

    def latest_version(self) -> str | None:
        """The version of an answer that reads no rows. There is none while the replica loads."""
        with suppress(Refusal):
            if lease := self.at_once(is_stale=True):
                lease.release()
                return lease.version_text
        return None

    def at_once(self, is_stale: bool, at_least: Version | None = None) -> SnapshotLease | None:
        try:
            snapshot = self._reader.snapshot_at_once(stale=is_stale, at_least=at_least)
        except Error as error:
            raise _refusal(error) from None
        return None if snapshot is None else self._leased(snapshot)

    async def take(
        self, is_stale: bool, at_least: Version | None = None, seconds: float | None = None
    ) -> SnapshotLease:
        """Raises `Refusal`."""
        if lease := self.at_once(is_stale, at_least):
            return lease
        deadline = monotonic() + (seconds or WAIT_SECONDS)
        try:
            if not is_stale:
                lease = await _awaited(self._join_round(), deadline)
                if at_least is None or lease.snapshot.version.covers(at_least):
                    return lease
                lease.release()
            waiter: asyncio.Future[SnapshotLease] = asyncio.get_running_loop().create_future()
            self._request(self._threads, [waiter], is_stale, at_least, deadline)
            return await _awaited(waiter, deadline)
        except (Error, TimeoutError) as error:
            raise _refusal(error) from None

    def _leased(self, snapshot: TableSnapshot) -> SnapshotLease:
        return SnapshotLease(snapshot, _version_text(snapshot.version, self._application))

    def _join_round(self) -> asyncio.Future[SnapshotLease]:
        """All fresh reads that arrive during one wait share the next, so any number of them take one thread."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        if not self._is_in_round:
            self._start_round()
        return waiter

    def _start_round(self) -> None:
        waiters, self._waiters = [waiter for waiter in self._waiters if not waiter.done()], []
        self._is_in_round = bool(waiters) and self._is_open
        if self._is_in_round:
            call = self._request(self._rounds, waiters, False, None, monotonic() + WAIT_SECONDS)
            call.add_done_callback(lambda _: self._start_round())

    def _request(
        self, threads: ThreadPoolExecutor, waiters: _Waiters, is_stale: bool, at_least: Version | None, deadline: float
    ) -> asyncio.Future[TableSnapshot]:
        def take() -> TableSnapshot:
            return self._reader.snapshot(stale=is_stale, at_least=at_least, timeout=max(0.0, deadline - monotonic()))

        def hand_out(call: asyncio.Future[TableSnapshot]) -> None:
            waiting = [waiter for waiter in waiters if not waiter.done()]
            if failure := call.exception():
                for waiter in waiting:
                    waiter.set_exception(failure)
                return
            lease = self._leased(call.result())
            for waiter in waiting:
                waiter.set_result(lease.share())
            lease.release()

        call = asyncio.get_running_loop().run_in_executor(threads, take)
        call.add_done_callback(hand_out)
        return call


async def _awaited(waiter: asyncio.Future[SnapshotLease], deadline: float) -> SnapshotLease:
    try:
        async with asyncio.timeout(deadline - monotonic()):
            return await waiter
    except BaseException:
        if waiter.done() and not waiter.cancelled() and not waiter.exception():  # It came with the cancellation.
            waiter.result().release()
        raise


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, UnknownVersion):
        return Refusal(400, str(error))
    if not isinstance(error, TablesBehind | TimeoutError):
        log.warning("cannot read the tables: %s", error)
    advice = "try again later, or send `Prefer: stale` if an older version will do"
    return Refusal(503, f"the version that this read needs is not available; {advice}", UNAVAILABLE)
