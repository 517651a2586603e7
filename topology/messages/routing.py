"""Finds the task that a message belongs to."""

from collections.abc import Callable

from confluent_kafka import murmur2

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.xdm.shapes import Content
from topology.formats.commands import Command, EnqueueEntry, Erase, MessageCommand, QueueCommand, TableCommand
from topology.formats.messages import DYNAMIC, Message
from topology.formats.plan import Address, Plan
from topology.messages.validator import Checked, Submission
from topology.model.compiled import CompiledApplication

_HASHES = 2**31 - 1


def partition_of(key: str, partitions: int) -> int:
    """The partition that Kafka's Java clients choose for the key."""
    return murmur2(key.encode(), partitions)


def key_hash(key: str) -> int:
    """Stands for a key in a profile. Modulo a number of partitions it is the key's, but for one hash in two billion."""
    return partition_of(key, _HASHES)


class Router:
    """A router finds the task of a message or a command, by the placements of a plan."""

    def __init__(self, compiled: CompiledApplication, plan: Plan) -> None:
        self._routes = compiled.code.routes
        self._queues = compiled.application.queues
        self._placements = plan.placements
        self._tasks = {
            group.name: [Address(group.name, partition) for partition in range(group.partitions)]
            for group in plan.groups
        }
        self._first = next(iter(plan.addresses()))
        self._home = plan.home
        self.fixed = {
            queue: self._tasks[placement.group][placement.partition]
            for queue, placement in plan.placements.items()
            if placement.spread == "fixed" or len(self._tasks[placement.group]) == 1
        }
        """The queues whose messages all go to one task."""

    def route(self, submission: Submission, near: Address | None = None) -> tuple[Address, Command]:
        """The command for what is submitted, with its task. One that names no message, queue or table may go to any."""
        if isinstance(submission, Checked):
            return self.address(submission.message, submission.content, near), submission.command
        if isinstance(submission, EnqueueEntry):  # Not by its keys, which an edit of the entry may change.
            placement = self._placements[submission.queue]
            return self._tasks[placement.group][placement.partition], submission
        if isinstance(submission, MessageCommand):
            return self.address(submission.message, None, near), submission
        if isinstance(submission, QueueCommand):
            return self.dynamic_queue(submission.name), submission
        if isinstance(submission, TableCommand):
            assert self._home, "the application has relations"
            return self._home, submission
        if isinstance(submission, Erase) and submission.task:
            return submission.task, submission
        return self._first, submission

    def dynamic_queue(self, name: str) -> Address:
        """The task that holds the dynamic queue with this name."""
        tasks = self._tasks[self._placements[DYNAMIC].group]
        return self.fixed.get(DYNAMIC) or tasks[partition_of(name, len(tasks))]

    def address(self, message: Message, content: Content | None = None, near: Address | None = None) -> Address:
        """The message's task. Where the plan leaves the choice open, that is `near` if possible, which saves a hop."""
        if message.queue in self.fixed:
            return self.fixed[message.queue]
        placement = self._placements[message.queue]
        tasks = self._tasks[placement.group]
        if placement.spread == "slicing":
            key = message.keys.get(placement.slicing)
        elif placement.spread == "route":
            key = route_key(self._routes[message.queue], message, content)
        elif message.lineage.parent or (key := message.properties.get("key")) is None:
            if near and near.group == placement.group and not self._relieves_sender(message):
                return near
            # By cause, not by id: what one external message leads to stays in order.
            return tasks[int(message.cause[:8], 16) % len(tasks)]
        return tasks[placement.partition if key is None else partition_of(key, len(tasks))]

    def possible_addresses(self, message: Message) -> list[Address]:
        """The tasks that may have admitted the message. They are several where the plan leaves the choice open."""
        placement = self._placements[message.queue]
        return self._tasks[placement.group] if placement.spread == "even" else [self.address(message)]

    def _relieves_sender(self, message: Message) -> bool:
        """Rules that were spread on purpose must not follow their messages' source onto its one partition."""
        source = self._placements.get(message.lineage.source)
        return source is not None and source.spread == "fixed" and bool(self._queues[message.queue].rules)


def route_key(
    route: Callable[[Evaluation], str | None], message: Message, content: Content | None = None
) -> str | None:
    try:
        return route(Evaluation(message, None, message.sent, content))
    except XQueryError:
        return None  # The rule that uses this key meets the same error, wherever it runs, and reports it.
