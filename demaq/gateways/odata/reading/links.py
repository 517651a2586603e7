"""Next links, and the snapshots and sorted results that they hold.

A link says all that its page depends on. What a gateway holds for it only keeps its version readable and its pages
cheap, so any gateway that is at that version can follow it.
"""

import re
from binascii import crc32
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from time import monotonic
from typing import NamedTuple, Self
from urllib.parse import quote

from demaq.gateways.odata.protocol.errors import LINK_EXPIRED, bad_query
from demaq.gateways.odata.protocol.urls import option_name
from demaq.gateways.odata.reading.snapshots import SnapshotLease
from demaq.gateways.odata.reading.sorting import SortedResult
from demaq.gateways.web.refusals import Refusal
from topology.formats.tables import Version

MAX_SNAPSHOTS = 256
MAX_OLD_SNAPSHOTS = 16
OLD_SECONDS = 30
"""A snapshot keeps a write buffer of RocksDB in memory. Young ones share theirs, but each old one may have its own."""
MAX_SORTED_RESULTS = 32
IDLE_SECONDS = 300
"""A snapshot is held for this long after its last page was read."""
LONGEST_SECONDS = 3600
"""No snapshot is held for longer, since it keeps RocksDB from dropping old rows."""
_TOKEN = re.compile(r"((?:[0-9a-f]{1,16}\.){7}[-\w]{1,255})\.([0-9a-f]{1,8})", re.A)


class PageCursor(NamedTuple):
    """A page cursor is the content of a `$skiptoken`."""

    version: Version
    definition: int
    """A checksum of the table's definition."""
    now: int
    """The value that `now()` had for the first page."""
    page_size: int
    delivered: int
    total: int
    """The number of all rows, if `$count` has asked for it."""
    last_id: str

    @classmethod
    def parse(cls, table: str, options: Mapping[str, str]) -> Self:
        match = _TOKEN.fullmatch(options["$skiptoken"])
        if match is None or int(match[2], 16) != _checksum(match[1], table, options):
            raise bad_query("the $skiptoken is not one of this query; follow a next link as it is")
        *numbers, last_id = match[1].split(".")
        position, steps, definition, now, page_size, delivered, total = (int(number, 16) for number in numbers)
        return cls(Version(position, steps), definition, now, page_size, delivered, total, last_id)

    def next_query(self, query: str, table: str, options: Mapping[str, str]) -> str:
        """The query string of the link: the caller's own, with this cursor."""
        numbers = (*self.version, self.definition, self.now, self.page_size, self.delivered, self.total)
        text = ".".join([*(f"{number:x}" for number in numbers), self.last_id])
        kept = [item for item in query.split("&") if item and option_name(item.partition("=")[0]) != "$skiptoken"]
        kept.append(f"$skiptoken={text}.{_checksum(text, table, options):x}")
        return quote("&".join(kept), safe="%&=+$'(),*:@/;", errors="replace")  # In a `$batch`, it may be unescaped.


def result_name(table: str, options: Mapping[str, str]) -> tuple[str, ...]:
    """The table, and the options that decide which rows the result has, and in which order."""
    names = sorted(options.keys() - {"$skiptoken", "$select", "$format"})
    return table, *(f"{name}={options[name]}" for name in names)


def _checksum(text: str, table: str, options: Mapping[str, str]) -> int:
    return crc32(ascii((text, result_name(table, options))).encode())


def expired() -> Refusal:
    return Refusal(410, "this next link has expired; start again with the first page", LINK_EXPIRED)


class _Held(NamedTuple):
    lease: SnapshotLease
    since: float
    used: float


class LinkTargets:
    """Holds what next links need, and drops what has been unused for longest. Only the event loop calls it."""

    def __init__(self, erase_seconds: int) -> None:
        self._longest_seconds = min(LONGEST_SECONDS, erase_seconds / 3)
        self._snapshots: OrderedDict[Version, _Held] = OrderedDict()
        self._sorted: OrderedDict[tuple[Version, Hashable], tuple[SortedResult, float]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._snapshots)

    def lease(self, version: Version) -> SnapshotLease | None:
        self.expire()
        held = self._snapshots.get(version)
        return held.lease.share() if held else None

    def hold(self, lease: SnapshotLease) -> None:
        now, version = monotonic(), lease.snapshot.version
        earlier = self._snapshots.pop(version, None)
        since = earlier.since if earlier and earlier.lease is lease else now
        # At the same version, a later snapshot may have a view that was still being filled in the earlier one.
        self._snapshots[version] = _Held(lease.share(), since, now)
        if earlier:
            earlier.lease.release()
        if len(self._snapshots) > MAX_SNAPSHOTS:
            self._snapshots.popitem(last=False)[1].lease.release()

    def sorted_result(self, version: Version, name: Hashable) -> SortedResult | None:
        kept = self._sorted.get((version, name))
        return kept[0] if kept else None

    def keep_sorted(self, version: Version, name: Hashable, result: SortedResult | None) -> None:
        """`None` drops the result. One that is needed again is sorted again."""
        self._sorted.pop((version, name), None)
        if result:
            self._sorted[version, name] = result, monotonic()
        if len(self._sorted) > MAX_SORTED_RESULTS:
            self._sorted.popitem(last=False)

    def expire(self) -> None:
        now = monotonic()
        old = 0
        for version, held in reversed(list(self._snapshots.items())):
            old += (is_old := now - held.since >= OLD_SECONDS)
            is_surplus = is_old and old > MAX_OLD_SNAPSHOTS
            if is_surplus or now - held.used >= IDLE_SECONDS or now - held.since >= self._longest_seconds:
                self._snapshots.pop(version).lease.release()
        for key in [key for key, (_, used) in self._sorted.items() if now - used >= IDLE_SECONDS]:
            del self._sorted[key]

    def close(self) -> None:
        self._sorted.clear()
        while self._snapshots:
            self._snapshots.popitem()[1].lease.release()
