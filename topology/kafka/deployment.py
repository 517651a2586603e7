"""Finds the deployment of an application on a cluster, and watches it for a migration."""

import math
import threading
from collections.abc import Collection
from time import monotonic

import msgspec
from msgspec.structs import replace

from dqlang.errors import Error
from topology.formats.deployment import DEPLOYMENT_KEY, FORMAT_MARK_KEY, DeploymentRecord, Stage
from topology.formats.json_files import decode_document
from topology.formats.plan import Plan
from topology.formats.records import Record
from topology.formats.upgrades import Stored
from topology.formats.versions import FORMAT_VERSION, FormatMismatch
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.reading import Reader
from topology.plans.topics import Topics

NOTICE_SECONDS = 1.0
"""The time after which a watch reads the deployment record again."""


class InputStopped(ClusterError):
    """A migration has begun. The sender may try again later."""


class Superseded(Error):
    """The layout that a process runs has been sealed or replaced. The process must end."""


class Deployment(DeploymentRecord, frozen=True):
    """A deployment is an application on a cluster: its record, and the topics that follow from that."""

    @property
    def topics(self) -> Topics:
        return Topics(self.plan.application, self.suffix)

    def layout_topics(self) -> tuple[str, ...]:
        """The topics that come and go with the layout."""
        topics, groups = self.topics, [group.name for group in self.plan.groups]
        histories = map(topics.history, (*self.histories, *self.former_histories))
        rows = [topics.rows] if self.plan.home else []
        return (*map(topics.inbox, groups), *map(topics.state, groups), *histories, *rows)

    def durable_topics(self, groups: Collection[str] | None = None) -> dict[str, str | None]:
        """The topics of these groups, or of all, that must lose no record. Histories and outboxes have a queue."""
        topics, placements = self.topics, self.plan.placements
        groups = [group.name for group in self.plan.groups] if groups is None else groups
        found: dict[str, str | None] = dict.fromkeys([*map(topics.inbox, groups), *map(topics.state, groups)])
        if self.plan.home and self.plan.home.group in groups:
            found[topics.rows] = None
        for queue, traits in self.fingerprint.queues.items():
            if placements[queue].group in groups:
                if queue in self.histories:
                    found[topics.history(queue)] = queue
                if traits.has_outbox:
                    found.update({topics.outbox(queue): queue, topics.deliveries: None})
        return found

    def runs(self, plan: Plan) -> bool:
        """Whether the plan has the deployed layout."""
        return plan.epoch in (self.plan.epoch, self.epoch_alias)

    def record(self) -> Record:
        value = msgspec.json.encode(replace(self, version=FORMAT_VERSION))
        return Record(self.topics.deployment, 0, DEPLOYMENT_KEY, value)

    def format_mark(self) -> Record:
        """The record that makes the release of format 1 refuse the deployment.

        That release takes the topic's last record for the deployment record, whatever its key. Later ones read by key,
        so the mark replaces nothing, and needs no fence against a `planner apply`.
        """
        return Record(self.topics.deployment, 0, FORMAT_MARK_KEY, msgspec.json.encode({"version": FORMAT_VERSION}))


def decode_deployment(value: bytes, application: str) -> Deployment:
    return decode_document(value, Stored.DEPLOYMENT, Deployment, f"the deployment of {application}")


def find_deployment(cluster: Cluster, application: str) -> Deployment | None:
    stored = stored_deployment(cluster, application)
    return decode_deployment(stored, application) if stored else None


def stored_deployment(cluster: Cluster, application: str) -> bytes | None:
    """The deployment record as it is encoded."""
    topics = Topics(application)
    if topics.deployment not in cluster.partition_counts():
        return None
    (end,) = cluster.ends([(topics.deployment, 0)]).values()
    return _record_below(end, cluster, topics)


def require_deployment(cluster: Cluster, plan: Plan) -> Deployment:
    """The deployment, provided that it has the plan's layout and is not sealed."""
    deployment = find_deployment(cluster, plan.application)
    if deployment is None:
        raise ClusterError(f"{plan.application} is not deployed on {cluster.bootstrap}; run `planner apply` first")
    if deployment.stage is Stage.SEALED:
        raise _sealed(plan)
    if not deployment.runs(plan):
        raise FormatMismatch(
            f"the plan has layout {plan.epoch}, but {cluster.bootstrap} holds layout {deployment.plan.epoch} "
            f"of {plan.application}; use the plan that was applied, or run `planner apply` with this one"
        )
    return deployment


class DeploymentWatch:
    """Tells a running process of a migration. Any thread may call it, as often as it likes.

    No guarantee rests on it: a process that has not noticed yet is refused by the brokers, and learns here why.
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

    @property
    def known(self) -> Deployment:
        """The deployment as some caller has last read it. It neither waits nor raises."""
        return self._latest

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
        """Checks that external messages may be submitted. Raises `InputStopped` or `Superseded`."""
        if self.is_draining(fresh=fresh):
            raise InputStopped(f"{self._own.plan.application} takes no messages while `planner apply` migrates it")

    def _look(self, fresh: bool) -> Deployment:
        with self._lock:
            # A seal is soon followed by the next layout or lifted, and either changes what the caller is told.
            if fresh or self._latest.stage is Stage.SEALED or monotonic() - self._asked_at > NOTICE_SECONDS:
                self._asked_at, topics = monotonic(), self._own.topics
                (end,) = self._cluster.stable_ends([(topics.deployment, 0)]).values()
                if end != self._end:
                    if stored := _record_below(end, self._cluster, topics):
                        self._latest = decode_deployment(stored, topics.application)
                    self._end = end
            return self._latest


def _record_below(end: int, cluster: Cluster, topics: Topics) -> bytes | None:
    with Reader(cluster, topics.reader_group) as reader:
        record = reader.last((topics.deployment, 0), end, lambda record: record.key == DEPLOYMENT_KEY)
    return record.value if record else None


def _sealed(plan: Plan) -> Superseded:
    return Superseded(
        f"{plan.application} is being migrated; start again with the new plan when `planner apply` has finished, "
        "and if that was interrupted, run it again"
    )
