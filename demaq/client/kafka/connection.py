"""The connection to one deployment, which the parts of the Kafka client share."""

from collections.abc import Iterable, Iterator, Mapping

from dqlang.errors import Error
from topology.formats.plan import Address
from topology.formats.records import Record
from topology.kafka.connection import Cluster, Partition
from topology.kafka.deployment import DeploymentWatch, require_deployment
from topology.kafka.integrity import IntegrityCheck, refuse_damage
from topology.kafka.reading import Fetched, Reader
from topology.kafka.tombstones import replay
from topology.kafka.writing import Sender
from topology.messages.validator import Submission
from topology.plans.folder import PlanFolder
from workers.engine.context import TaskContext
from workers.kafka.startup_checks import fit_to_deployment


class DeploymentConnection:
    """A connection knows a deployment's topics, and holds a producer and a consumer for them."""

    def __init__(self, folder: PlanFolder, cluster: Cluster, variables: Mapping[str, object] | None) -> None:
        context = TaskContext(folder.application, folder.plan, variables)
        self.cluster = cluster
        self.deployment = require_deployment(cluster, folder.plan)
        self.topics = self.deployment.topics
        self.context = fit_to_deployment(context, cluster, self.deployment, variables)
        self.application = self.context.application
        self.watch = DeploymentWatch(cluster, self.deployment)
        self.sender = Sender(cluster, self.application.limits)
        """Any thread may use it."""
        self.reader = self.new_reader()
        """One thread at a time may use it."""
        self.outbox_queues = [queue.name for queue in self.application.queues.values() if queue.has_outbox]
        self._inboxes = {group.name: self.topics.inbox(group.name) for group in folder.plan.groups}
        self._needs_format_mark = self.deployment.version == 1

    def close(self) -> None:
        self.reader.close()
        self.cluster.release()

    @property
    def home(self) -> Address:
        if (home := self.deployment.plan.home) is None:
            raise Error(f"{self.application.name} has no relations or views")
        return home

    @property
    def home_inbox(self) -> Partition:
        return self._inboxes[self.home.group], self.home.partition

    @property
    def has_applied_plan(self) -> bool:
        """Whether its program is the one that was applied last. The workers may still run an earlier one."""
        return self.watch.latest.plan.source == self.context.plan.source

    def require_intact_rows(self) -> None:
        """Raises `TopicsDamaged` if a replica could show wrong rows, or `Superseded` if that is due to a migration."""
        topics = (self.topics.rows, self.topics.state(self.home.group), self.home_inbox[0])
        check = IntegrityCheck(self.cluster, self.watch.latest, self.context.compiled, [self.home], only=topics)
        if damage := check.damage():
            self.watch.is_draining(fresh=True)
            refuse_damage(damage)

    def new_reader(self) -> Reader:
        return Reader(self.cluster, self.topics.reader_group)

    def replay(self, partitions: Iterable[Partition]) -> Iterator[Fetched]:
        """Records which, applied in order, give what these compacted partitions hold. It uses the `reader`."""
        return replay(self.cluster, self.reader, partitions, self.watch.latest.tombstones)

    def inbox_record(self, submission: Submission) -> Record:
        """The record that takes a message or a command to its task.

        It first marks a deployment of format 1, since a migration by that release would take the record for a stray.
        """
        if self._needs_format_mark:
            self.sender.send([self.deployment.format_mark()])
            self._needs_format_mark = False
        (group, partition), command = self.context.router.route(submission)
        return Record(self._inboxes[group], partition, None, self.context.codec.encode(command))

    def history_partitions(self, queue: str) -> list[Partition]:
        """The partitions that hold a queue's history, without a broadcast's mirrors. A transient queue has none."""
        holder, plan = self.application.holder_of(queue), self.context.plan
        if not holder.keeps_history:
            return []
        placement = plan.placements[holder.name]
        numbers = [placement.partition] if holder.is_broadcast else range(plan.group(placement.group).partitions)
        return [(self.topics.history(holder.name), number) for number in numbers]
