"""Rolls the segments of idle topics, so that deleted and trimmed records leave the brokers' disks.

Kafka neither compacts nor deletes a partition's newest segment, and closes it only when a record arrives after
`segment.ms`. An aborted record does that too, and no reader of committed records sees it.
"""

from collections.abc import Callable, Collection, Mapping
from time import monotonic

from topology.formats.records import Record
from topology.kafka.connection import Partition

_KAFKA_SEGMENT_MS = 7 * 86_400_000
_SHORTEST_SECONDS = 1.0
_FIRST_SECONDS = 600.0
"""The first record comes this early, so that restarts cannot put it off for ever."""


def segment_seconds(settings: Mapping[str, str]) -> float:
    """The age at which a write closes a segment of a topic with these settings."""
    milliseconds = int(settings.get("segment.ms", _KAFKA_SEGMENT_MS))
    if "compact" in settings["cleanup.policy"]:
        milliseconds = min(milliseconds, int(settings.get("max.compaction.lag.ms", milliseconds)))
    return milliseconds / 1000


class SegmentRoller:
    """A segment roller writes to each topic twice per segment age, so no segment lives beyond 1.5 such ages."""

    def __init__(self, seconds: Mapping[str, float], writable: Collection[str] = ()) -> None:
        """`seconds` has the `segment_seconds` of each topic to roll.

        The `writable` topics share a transaction. Each other one has its own, since it may refuse the writer.
        """
        now = monotonic()
        self._writable = writable
        self._pauses = {topic: max(_SHORTEST_SECONDS, age / 2) for topic, age in seconds.items()}
        self._due = {topic: now + min(pause, _FIRST_SECONDS) for topic, pause in self._pauses.items()}

    def roll(self, partitions: Collection[Partition], write_and_abort: Callable[[list[Record]], None]) -> None:
        """Writes to the partitions that are due. A topic that refuses is skipped until it is due again."""
        now = monotonic()
        if not (due := [topic for topic, at in self._due.items() if at <= now]):
            return
        together = [topic for topic in due if topic in self._writable]
        for topics in (together, *([topic] for topic in due if topic not in together)):
            self._due.update((topic, now + self._pauses[topic]) for topic in topics)
            if records := [Record(topic, number, b"roll", None) for topic, number in partitions if topic in topics]:
                write_and_abort(records)
