"""Derives from `qs:erase-within` the topic settings that decide when a deleted record leaves the brokers' disks.

A record goes when its segment has been closed and compacted, which takes up to one and a half segment ages. Its
tombstone goes by another compaction, when `delete.retention.ms` has passed since. That leaves over a fifth of the time
to the brokers' own intervals.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

from dqlang.errors import counted
from topology.model.limits import ERASE_SECONDS

SEGMENT_MS, COMPACTION_LAG, TOMBSTONE_MS = "segment.ms", "max.compaction.lag.ms", "delete.retention.ms"
RETENTION_MS = "retention.ms"
_EARLIEST_COMPACTION, _FILE_DELAY = "min.compaction.lag.ms", "file.delete.delay.ms"
_KAFKA_FILE_DELAY_MS = 60_000
_DAY_MS = 86_400_000
_LONGEST_TOMBSTONE_MS = 7 * _DAY_MS
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


class ErasureTimes(NamedTuple):
    """Erasure times are the longest that each step of a record's removal may take, in milliseconds."""

    total: int
    segment: int
    lag: int
    tombstone: int

    @classmethod
    def within(cls, seconds: int = ERASE_SECONDS) -> Self:
        """A time above the default makes compactions rarer, but keeps no more tombstones for restores to read."""
        total = 1000 * seconds
        return cls(total, total // 14, total // 14, min(total // 2, _LONGEST_TOMBSTONE_MS))

    @property
    def replies(self) -> int:
        return min(_DAY_MS, self.total // 2)

    @property
    def attainable(self) -> int:
        """The time that holds. It exceeds the total where a cluster has made a step longer."""
        return max(self.total, self.tombstone + 4 * max(self.segment, self.lag))

    def settings(self) -> dict[str, int]:
        """The values that a topic gets unless an operator has chosen others."""
        return {SEGMENT_MS: self.segment, COMPACTION_LAG: self.lag, RETENTION_MS: self.replies}

    def outlasts(self, retention_ms: int) -> bool:
        """Whether a topic with this retention drops its records in time without compaction. -1 stands for none."""
        return 0 <= retention_ms <= self.total - 3 * self.segment

    def imposed_on(self, settings: Mapping[str, str]) -> dict[str, str]:
        """A topic's settings with these times, except where it has shorter ones."""
        ceilings = {SEGMENT_MS: self.segment}
        ceilings |= {name: self.segment for name in (_FILE_DELAY, _EARLIEST_COMPACTION) if name in settings}
        if self.segment < _KAFKA_FILE_DELAY_MS:
            ceilings[_FILE_DELAY] = self.segment
        found = {**settings, **_at_most(settings, ceilings)}
        if "compact" in found.get("cleanup.policy", ""):
            # Without a limit, Kafka compacts only when half of a partition is new.
            usual = self.lag if int(found[SEGMENT_MS]) == self.segment else int(found[SEGMENT_MS])
            found.setdefault(COMPACTION_LAG, str(max(usual, int(found.get(_EARLIEST_COMPACTION, 1)))))
            found |= _at_most(found, {COMPACTION_LAG: self.lag})
            if _EARLIEST_COMPACTION in found:  # Kafka refuses one above the maximum.
                found |= _at_most(found, {_EARLIEST_COMPACTION: int(found[COMPACTION_LAG])})
        return found


def _at_most(settings: Mapping[str, str], ceilings: Mapping[str, int]) -> dict[str, str]:
    return {name: str(min(ceiling, int(settings.get(name, ceiling)))) for name, ceiling in ceilings.items()}


def spelled(milliseconds: int) -> str:
    """The time in the largest unit that it fills twice, rounded up."""
    unit, seconds = next((each for each in _UNITS if milliseconds >= 2000 * each[1]), ("second", 1))
    return counted(-(-milliseconds // (1000 * seconds)), unit)
