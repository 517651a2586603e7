"""The producers, gateways and operators that write to the model of Kafka, and read from it."""

from tests.simulation.kafka import Client
from topology.formats.codec import Codec
from topology.formats.records import Record
from topology.formats.tables import Version, position_of


class Clients:
    """The clients are a workload's access to the world: they send, wait, and read what was committed."""

    def __init__(self, world):
        self.context = world.context
        self.random = world.random
        self.deployment = world.deployment
        self.layout = world.layout
        self._world = world
        self._input_topics = world.topics.inputs(world.context.compiled)
        self._output_topics = world.topics.outputs(world.context.compiled)

    @property
    def now(self):
        return self._world.now

    @property
    def home_partitions(self):
        """The home's inbox, and the rows topic."""
        topics, home = self._world.topics, self.context.plan.home
        return (topics.inbox(home.group), home.partition), (topics.rows, 0)

    def clock(self):
        return self._world.now

    def wait(self, microseconds):
        self._world.now += microseconds

    def lane(self, queue):
        """One of the partitions of the queue's input topic."""
        topic = self._input_topics[queue]
        return topic, self.random.randrange(self._world.metadata.partition_counts[topic])

    def produce(self, lane, value):
        self._world.note("send", lane, value)
        self._world.kafka.append(Record(*lane, None, value))

    def post(self, queue, xml, mark=""):
        """As a gateway does, whose caller may repeat a request under the same idempotency key."""
        checked = self.context.validator.receive(queue, xml, self.now, id=self._new_id()[len(mark) :] + mark)
        is_repeated = self._will_repeat()
        for _ in range(1 + is_repeated):
            self.submit(checked.idempotent(is_repeated))

    def send(self, queue, xml):
        """By either way."""
        if self.random.random() < 0.5:
            self.post(queue, xml)
        else:
            self.produce(self.lane(queue), xml)

    def submit(self, submission):
        self.command(*self.context.router.route(submission))

    def command(self, task, command):
        self._world.note(f"send to {task}", command)
        self._world.kafka.append(
            Record(self._world.topics.inbox(task.group), task.partition, None, self.context.codec.encode(command))
        )

    def change(self, make_batch):
        """As a gateway does, whose caller may repeat a batch under the same key. Gives its number and its version."""
        is_repeated = self._will_repeat()
        number, batch = make_batch(self.context.application, self._new_id() if is_repeated else "")
        self._world.note("change", batch)
        record = Record(*self.home_partitions[0], None, self.context.codec.encode(batch))
        for _ in range(1 + is_repeated):
            end = self._world.kafka.append(record)
        return number, Version(position_of(0, end))

    def consumer(self, step):
        """One that cannot write. Where it would wait, the world may go on, and then `step` is called."""
        return Client(self._world.kafka, None, self.random, lambda name: (self._world.interleave(name), step(name)))

    def roll_out(self, context):
        """Has the machines restart with another program of the same layout, one by one."""
        self._world.note("roll out", context.compiled.configuration)
        self._world.context = context

    def compact_rows(self):
        log = self._world.kafka.logs[self.home_partitions[1]]
        log.compact(self.now, below=log.end - self.random.randrange(12))

    def outputs(self, queue):
        return [record.value for record in self._world.kafka.committed(self._output_topics[queue])]

    def outbox(self, queue):
        return [
            Codec().message(record.value) for record in self._world.kafka.committed(self._world.topics.outbox(queue))
        ]

    def appended(self, queue):
        """Each record of the queue's history, with the value `None` for a removal."""
        records = self._world.kafka.committed(self._world.topics.history(queue))
        return [((record.partition, record.key), record.value and Codec().message(record.value)) for record in records]

    def history(self, queue):
        """What is left in it, mirrors included."""
        return sorted(filter(None, dict(self.appended(queue)).values()), key=lambda message: message.seqno)

    def state_keys(self, kind):
        """Those of this kind that all tasks hold, without the kind."""
        topics = (self._world.topics.state(group.name) for group in self.context.plan.groups)
        records = (record for topic in topics for record in self._world.kafka.committed(topic))
        rows = {(record.topic, record.partition, record.key): record.value for record in records}
        return [key.removeprefix(kind).decode() for (*_, key), value in rows.items() if value and key.startswith(kind)]

    def _new_id(self):
        return f"{self.random.getrandbits(128):032x}"

    def _will_repeat(self):
        return not self._world.has_outages and self.random.random() < 0.3  # Keys are forgotten after days.
