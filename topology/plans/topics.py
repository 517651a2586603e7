"""The names of an application's topics, consumer groups and transactional ids."""

from collections.abc import Callable
from dataclasses import dataclass

from dqlang.ast import QueueKind
from topology.formats.fingerprint import RenameRecord
from topology.formats.plan import Address
from topology.interfaces.option_types import ILLEGAL_IN_TOPICS
from topology.interfaces.options.topics import TopicOptions
from topology.model.compiled import CompiledApplication


@dataclass(frozen=True)
class Topics:
    """Topics gives the names of one application's topics, consumer groups and transactional ids in one layout."""

    application: str
    suffix: str = ""
    """Sets a layout's own topics apart from those of the layout that it was migrated from."""

    def history(self, queue: str) -> str:
        return self._name(queue) + self.suffix

    def inbox(self, group: str) -> str:
        return self._name(f"{group}.inbox") + self.suffix

    def state(self, group: str) -> str:
        return self._name(f"{group}.state") + self.suffix

    def outbox(self, queue: str) -> str:
        return self._name(f"{queue}.outbox")

    @property
    def rows(self) -> str:
        return self._name("demaq.rows") + self.suffix

    @property
    def replies(self) -> str:
        return self._name("demaq.replies")

    @property
    def requests(self) -> str:
        return self._name("demaq.requests")

    @property
    def deliveries(self) -> str:
        return self._name("demaq.deliveries")

    @property
    def deployment(self) -> str:
        return self._name("demaq.deployment")

    def consumer_group(self, group: str) -> str:
        return self._name(group)

    @property
    def reader_group(self) -> str:
        """The group id of consumers that join no group and commit nothing, but must name one that the ACLs cover."""
        return self.consumer_group("demaq.reader")

    @property
    def embedded_group(self) -> str:
        """The consumer group whose offsets show how far `demaq run` has read."""
        return self.consumer_group("demaq.run")

    @property
    def grace_group(self) -> str:
        """The consumer group whose offsets note when the application had read how much of its own input topics."""
        return self.consumer_group("demaq.grace")

    def is_worker_group(self, name: str) -> bool:
        """Whether the consumer group is that of a plan's group, in any layout."""
        return name.rpartition(".")[0] + "." == self._name("")

    def is_default_input(self, topic: str) -> bool:
        return topic.startswith(self._name("")) and topic.endswith(".in")

    def transactional_id(self, address: Address) -> str:
        return self._name(str(address))

    def own_id(self, purpose: str) -> str:
        """A transactional id that is no task's."""
        return self._name(f"demaq.{purpose}")

    def inputs(self, compiled: CompiledApplication) -> dict[str, str]:
        """The input topic of each incoming queue that has one."""
        return _plain_topics(compiled, QueueKind.INCOMING, self.default_input)

    def input_queues(self, compiled: CompiledApplication, renames: RenameRecord) -> dict[str, list[str]]:
        """All topics that are read, each with the queues that it feeds. A renamed queue reads its former one too."""
        own = ((topic, queue) for queue, topic in self.inputs(compiled).items())
        queues: dict[str, list[str]] = {}
        for topic, queue in dict.fromkeys([*own, *renames.input_queues().items()]):
            queues.setdefault(topic, []).append(queue)
        return queues

    def outputs(self, compiled: CompiledApplication) -> dict[str, str]:
        """The output topic of each outgoing queue that has one."""
        return _plain_topics(compiled, QueueKind.OUTGOING, self.default_output)

    def default_input(self, queue: str) -> str:
        return self._name(f"{queue}.in")

    def default_output(self, queue: str) -> str:
        return self._name(f"{queue}.out")

    def _name(self, name: str) -> str:
        """Kafka takes ASCII only, so any other character is spelled by its code point."""
        return ILLEGAL_IN_TOPICS.sub(lambda match: f"-x{ord(match[0]):x}-", f"{self.application}.{name}")


def _plain_topics(compiled: CompiledApplication, kind: QueueKind, default: Callable[[str], str]) -> dict[str, str]:
    topics = {}
    for queue in compiled.application.queues.values():
        if queue.kind is kind and queue.has_plain_topic:
            options = compiled.options(queue)
            named = options.topic if isinstance(options, TopicOptions) else None
            topics[queue.name] = named or default(queue.name)
    return topics
