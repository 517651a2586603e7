"""The record by which a cluster says which layout of an application it holds, and whether that is being changed."""

import enum
import math
import threading
from collections.abc import Collection
from time import monotonic

import msgspec

from dqlang.errors import Error
from topology.fingerprints.outline import Outline
from topology.formats.json_files import decode_document
from topology.formats.plan import Plan
from topology.formats.records import Record
from topology.formats.upgrades import Stored
from topology.formats.versions import FormatMismatch
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.reading import Reader
from topology.plans.topics import Topics

NOTICE_SECONDS = 1.0
"""How old a watch lets its knowledge get."""
_KEY = b"deployment"


class Stage(enum.StrEnum):
    """A migration leads through these in order, and ends with a running layout: the next one, or this one again."""

    RUNNING = "running"
    DRAINING = "draining"
    """Nothing is taken from outside, and workers finish what they have."""
    SEALED = "sealed"
    """The brokers refuse records for the inboxes and states."""


class IntakeStopped(ClusterError):
    """A migration has begun. The sender may try again later."""


class Superseded(Error):
    """The layout that a process runs has been sealed or replaced. The process must end."""


class KnownTopic(msgspec.Struct, frozen=True):
    """A topic as `planner apply` has found it."""

    id: str
    starts: tuple[int, ...] = ()
    """The first offset of each partition. Empty where records are meant to be trimmed or to expire."""


class Replication(msgspec.Struct, frozen=True):
    """The options of `planner apply`. `None` leaves the choice to it."""

    factor: int | None = None
    min_insync: int | None = None


class Deployment(msgspec.Struct, frozen=True):
    version: int
    plan: Plan
    suffix: str
    """Of the layout's own topics."""
    incarnation: str
    """New whenever those topics are, so that no store takes their offsets for those of their predecessors."""
    outline: Outline = msgspec.field(default_factory=lambda: Outline({}, {}))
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
    """The `durable_topics`, by which their loss is told."""
    inputs: dict[str, KnownTopic] = {}
    """Each input topic as it was when the application got it. Records from there on are missed if they vanish."""
    own_inputs: dict[str, str] = {}
    """The ids of the input topics that Demaq has created, and so trims."""
    replication: Replication = Replication()

    @property
    def topics(self) -> Topics:
        return Topics(self.plan.application, self.suffix)

    def layout_topics(self) -> tuple[str, ...]:
        """Those that come and go with the layout."""
        topics, groups = self.topics, [group.name for group in self.plan.groups]
        histories = map(topics.history, (*self.histories, *self.former_histories))
        return (*map(topics.inbox, groups), *map(topics.state, groups), *histories)

    def durable_topics(self, groups: Collection[str] | None = None) -> dict[str, str | None]:
        """The topics of these groups, or of all, that must lose no record. Histories and outboxes have a queue."""
        topics, placements = self.topics, self.plan.placements
        groups = [group.name for group in self.plan.groups] if groups is None else groups
        found: dict[str, str | None] = dict.fromkeys([*map(topics.inbox, groups), *map(topics.state, groups)])
        for queue, outline in self.outline.queues.items():
            if placements[queue].group in groups:
                if queue in self.histories:
                    found[topics.history(queue)] = queue
                if outline.has_outbox:
                    found.update({topics.outbox(queue): queue, topics.deliveries: None})
        return found

    def record(self) -> Record:
        return Record(self.topics.deployment, 0, _KEY, msgspec.json.encode(self))


def decode_deployment(value: bytes, application: str) -> Deployment:
    return decode_document(value, Stored.DEPLOYMENT, Deployment, f"the deployment of {application}")


def find_deployment(cluster: Cluster, application: str) -> Deployment | None:
    topics = Topics(application)
    if topics.deployment not in cluster.partition_counts():
        return None
    (end,) = cluster.ends([(topics.deployment, 0)]).values()
    return _deployment_below(end, cluster, topics)


def require_deployment(cluster: Cluster, plan: Plan) -> Deployment:
    """The deployment, provided that it has the plan's layout and is not sealed."""
    deployment = find_deployment(cluster, plan.application)
    if deployment is None:
        raise ClusterError(f"{plan.application} is not deployed on {cluster.bootstrap}; run `planner apply` first")
    if deployment.stage is Stage.SEALED:
        raise _sealed(plan)
    if deployment.plan.epoch != plan.epoch:
        raise FormatMismatch(
            f"the plan has layout {plan.epoch}, but {cluster.bootstrap} holds layout {deployment.plan.epoch} "
            f"of {plan.application}; use the plan that was applied, or run `planner apply` with this one"
        )
    return deployment


class DeploymentWatch:
    """Tells a running process of a migration. Any thread may call it, as often as it likes.

    No guarantee rests on it: one that has not noticed yet is refused by the brokers, and learns here why.
    """

    def __init__(self, cluster: Cluster, deployment: Deployment) -> None:
        self._cluster = cluster
        self._own = self._latest = deployment
        self._end = 0
        self._asked_at = -math.inf
        self._lock = threading.Lock()

    @property
    def latest(self) -> Deployment:
        """The process's layout as it was last recorded. Raises `Superseded`."""
        self.is_draining()
        latest = self._latest
        return latest if latest.incarnation == self._own.incarnation else self._own

    def is_draining(self, *, fresh: bool = False) -> bool:
        """Raises `Superseded`. Ask for `fresh` knowledge after a write has failed."""
        latest, plan = self._look(fresh), self._own.plan
        if latest.incarnation != self._own.incarnation:
            raise Superseded(
                f"{plan.application} has been migrated from layout {plan.epoch} to layout {latest.plan.epoch}; "
                "start again with the plan that was applied"
            )
        if latest.stage is Stage.SEALED:
            raise _sealed(plan)
        return latest.stage is Stage.DRAINING

    def require_open(self, *, fresh: bool = False) -> None:
        """For whoever takes messages from outside. Raises `IntakeStopped` or `Superseded`."""
        if self.is_draining(fresh=fresh):
            raise IntakeStopped(f"{self._own.plan.application} takes no messages while `planner apply` migrates it")

    def _look(self, fresh: bool) -> Deployment:
        with self._lock:
            # A seal is soon followed by the next layout or lifted, and either changes what the caller is told.
            if fresh or self._latest.stage is Stage.SEALED or monotonic() - self._asked_at > NOTICE_SECONDS:
                self._asked_at, topics = monotonic(), self._own.topics
                (end,) = self._cluster.stable_ends([(topics.deployment, 0)]).values()
                if end != self._end:
                    self._latest = _deployment_below(end, self._cluster, topics) or self._latest
                    self._end = end
            return self._latest


def _deployment_below(end: int, cluster: Cluster, topics: Topics) -> Deployment | None:
    with Reader(cluster, topics.reader_group) as reader:
        record = reader.last((topics.deployment, 0), end, lambda record: record.key == _KEY)
    return decode_deployment(record.value, topics.application) if record and record.value else None


def _sealed(plan: Plan) -> Superseded:
    return Superseded(
        f"{plan.application} is being migrated; start again with the new plan when `planner apply` has finished, "
        "and if that was interrupted, run it again"
    )
