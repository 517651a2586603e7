"""The deployment record, by which a cluster says which layout of an application it holds."""

import enum

import msgspec

from topology.formats.fingerprint import ApplicationFingerprint
from topology.formats.plan import Plan
from topology.formats.schedules import ScheduleDefinition

DEPLOYMENT_KEY = b"deployment"
FORMAT_MARK_KEY = b"format"
"""The key of a record that holds only a `version`; see `Deployment.format_mark`."""


class Stage(enum.StrEnum):
    """A migration leads through these stages in order. It ends with a running layout: the next one, or the old one."""

    RUNNING = "running"
    DRAINING = "draining"
    """Nothing is taken from outside, and workers finish what they have."""
    SEALED = "sealed"
    """The brokers refuse records for the inboxes and state topics."""


class KnownTopic(msgspec.Struct, frozen=True):
    """A known topic is one as `planner apply` found it, so that its loss or truncation can be noticed."""

    id: str
    starts: tuple[int, ...] = ()
    """The first offset of each partition. Empty where records are meant to be trimmed or to expire."""


class Replication(msgspec.Struct, frozen=True):
    """The replication options of `planner apply`. `None` leaves the choice to it."""

    factor: int | None = None
    min_insync: int | None = None


class TombstoneLife(msgspec.Struct, frozen=True):
    """The life of a tombstone is how long a compacted topic remembers that a record was deleted."""

    seconds: int = 7 * 86_400
    raised_at: int = 0
    """When the life last became longer, in microseconds since 1970."""
    shortest_seconds: int = 7 * 86_400
    """The life of the tombstones from before `raised_at`, at least."""

    @property
    def is_short(self) -> bool:
        """Whether reading a large topic may take half of it."""
        return self.seconds < 86_400

    def covers(self, since: int, now: int) -> bool:
        """Whether all tombstones since that time are still there. Half of their life is left as a margin."""
        seconds = min(self.seconds, self.shortest_seconds) if since < self.raised_at else self.seconds
        return (now - since) / 1_000_000 <= seconds / 2

    def changed_to(self, seconds: int, now: int) -> "TombstoneLife":
        """The topics must have a longer life by `now`, and may get a shorter one only when the result is recorded."""
        if seconds <= self.seconds:
            return msgspec.structs.replace(self, seconds=seconds)
        return TombstoneLife(seconds, now, min(self.seconds, self.shortest_seconds))


class DeploymentRecord(msgspec.Struct, frozen=True):
    """The deployment record holds the applied plan, the names of its topics, and the stage of a migration."""

    version: int
    plan: Plan
    """The applied plan, with the epoch that the records in the topics carry."""
    suffix: str
    """The ending of the names of the layout's own topics."""
    incarnation: str
    """New whenever those topics are, so that no store takes their offsets for those of their predecessors."""
    fingerprint: ApplicationFingerprint = ApplicationFingerprint()
    histories: tuple[str, ...] = ()
    """The queues that keep a history."""
    former_histories: tuple[str, ...] = ()
    """Transient queues that rules have ceased to read. Their topics stay, for workers that have not rolled yet."""
    stage: Stage = Stage.RUNNING
    obsolete: tuple[str, ...] = ()
    """Topics to delete: those of the previous layout, or of a next one that was never finished."""
    has_requests_topic: bool = False
    origin: str = ""
    """The first incarnation, from which migrations have led to this one. Empty if that is not known."""
    known_topics: dict[str, KnownTopic] = {}
    """The topics that must lose no record."""
    inputs: dict[str, KnownTopic] = {}
    """Each input topic as it was when the application got it. Records from there on are missed if they vanish."""
    own_inputs: dict[str, str] = {}
    """The ids of the input topics that Demaq has created, and so trims."""
    replication: Replication = Replication()
    epoch_alias: str = ""
    """The epoch that plans of another format give this same layout, once such a plan has been applied."""
    generation: int = 0
    """The number of migrations that have led to this layout; see `topology.formats.tables.position_of`."""
    schedules: dict[str, ScheduleDefinition] = {}
    """The schedules as the task that runs them has last been told."""
    erase_seconds: int = 14 * 86_400
    """The applied `qs:erase-within`."""
    tombstones: TombstoneLife = TombstoneLife()


def at_stage(record: bytes, stage: Stage, obsolete: tuple[str, ...]) -> bytes:
    """Changes the stage of an encoded record, and keeps its format, whichever that is.

    So the workers of an earlier release drain for a migration, and go on if it is called off.
    """
    return msgspec.json.encode(msgspec.json.decode(record) | {"stage": stage, "obsolete": obsolete})
