"""Runs a scenario, embedded or against a deployment. Nothing is delivered to remote systems."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.kafka.client import KafkaClient
from demaq.client.subscription import Subscription
from demaq.client.tables.batches import BatchBuilder, RowConverter
from demaq.client.tables.names import columns_of
from demaq.client.tables.reader import TableReader
from demaq.tools.scenarios.comparison import differences, row_differences
from demaq.tools.scenarios.steps import (
    AddStep,
    AdvanceStep,
    ExpectRowsStep,
    ExpectStep,
    RemoveStep,
    ReplyStep,
    ScenarioStep,
    SendStep,
    read_scenario,
)
from dqlang.ast import QueueKind
from dqlang.errors import Error, counted
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.kafka.connection import Cluster
from topology.messages.deliveries import answered, undelivered
from topology.messages.failures import describe_error
from topology.model.application import ERRORS
from topology.units import wall_clock
from workers.embedded.opening import open_embedded, plan_for

_SHOWN_ERRORS = 3


def run_scenario(
    path: Path,
    plan: Path | None = None,
    variables: Mapping[str, object] | None = None,
    cluster: Cluster | None = None,
    *,
    optimize: bool = True,
) -> list[str]:
    """Gives a text for each step that failed. With a cluster, the plan must be deployed there and running."""
    scenario = read_scenario(path)
    configuration = {**scenario.variables, **(variables or {})}
    if cluster and plan:
        with KafkaClient(plan_for(scenario.app_file, plan), cluster, configuration) as client:
            return _play(scenario.steps, client)
    # A microsecond for each reading: events keep their order across tasks, and a slow machine fires no timer early.
    clock = count(wall_clock()).__next__
    with TemporaryDirectory(prefix="demaq-") as data:
        runtime = open_embedded(scenario.app_file, Path(data), configuration, plan, clock, optimize=optimize)
        with EmbeddedClient(runtime) as embedded:
            return _play(scenario.steps, embedded)


def _play(steps: Sequence[ScenarioStep], client: ApplicationClient) -> list[str]:
    queues = {ERRORS}
    for step in steps:
        if isinstance(step, ExpectStep | ReplyStep):
            with suppress(Error):  # An unknown queue is reported by its step.
                client.catalog.holder_of(step.queue)
                queues.add(step.queue)
    with closing(client.subscribe(queues)) as subscription, ExitStack() as resources:
        return _Player(client, subscription, resources).play(steps)


class _Player:
    def __init__(self, client: ApplicationClient, subscription: Subscription, resources: ExitStack) -> None:
        self._client = client
        self._resources = resources
        self._subscription = subscription
        self._gained: defaultdict[str, list[Message]] = defaultdict(list)
        self._expected: Counter[str] = Counter()
        """The number of each queue's messages that an `<expect>` has covered."""
        self._answered: Counter[str] = Counter()

    def play(self, steps: Sequence[ScenarioStep]) -> list[str]:
        failures = []
        for step in steps:
            try:
                if isinstance(step, ExpectStep):
                    failures += self._expect(step)
                elif isinstance(step, ExpectRowsStep):
                    failures += self._expect_rows(step)
                else:
                    self._act(step)
                    self._client.drain()
            except Error as error:
                return [*failures, f"{step.location}: {error}"]
        return failures

    def _act(self, step: ScenarioStep) -> None:
        client = self._client
        if isinstance(step, SendStep):
            client.submit([client.validate(step.queue, body) for body in step.bodies])
        elif isinstance(step, AddStep | RemoveStep):
            batch = BatchBuilder(client.application)
            (batch.add if isinstance(step, AddStep) else batch.remove)(step.table, step.rows, step.place)
            client.change(batch.build())
        elif isinstance(step, ReplyStep):
            self._reply(step)
        elif isinstance(step, AdvanceStep):
            if not isinstance(client, EmbeddedClient):
                raise Error("<advance> cannot move the clock of a deployment")
            client.advance(step.seconds)

    def _reply(self, step: ReplyStep) -> None:
        client = self._client
        queue = client.application.queue(step.queue)
        if queue.kind is not QueueKind.OUTGOING:
            raise Error(f"<reply> answers an outgoing queue, but {queue.name} is of kind {queue.kind}")
        open_messages = self._arrivals(queue.name)[self._answered[queue.name] :]
        if not open_messages:
            raise Error(f"{queue.name} has no open message to answer")
        self._answered[queue.name] += 1
        if step.fails:
            client.submit(undelivered(client, open_messages[0], "the scenario fails this delivery"))
        elif step.body:
            properties = {"status": "200"} if queue.interface.answers_with_status else {}
            client.submit(answered(client, open_messages[0], step.body, properties, client.now()))

    def _expect(self, step: ExpectStep) -> list[str]:
        self._client.catalog.holder_of(step.queue)
        gained = self._unexpected(step.queue)
        self._expected[step.queue] += len(gained)
        lines = differences(step.messages, [documents.parse(message.body) for message in gained])
        return self._failure(step, f"{step.queue} gained {len(gained)}, expected {len(step.messages)}", lines)

    def _expect_rows(self, step: ExpectRowsStep) -> list[str]:
        columns = columns_of(self._client.application, step.table)
        convert = RowConverter(step.table, columns).row
        expected = {convert(row, partial(step.place, number)) for number, row in enumerate(step.rows, 1)}
        self._client.drain()  # Before the first step, the tables may still have to be filled.
        with self._tables.snapshot() as snapshot:
            actual = set(snapshot.rows(step.table))
        summary = f"{step.table} has {counted(len(actual), 'row')}, expected {len(expected):,}"
        return self._failure(step, summary, row_differences(columns, expected, actual))

    @cached_property
    def _tables(self) -> TableReader:
        return self._resources.enter_context(closing(self._client.open_tables()))

    def _failure(self, step: ScenarioStep, summary: str, lines: list[str]) -> list[str]:
        """The text of a failure, if there are any `lines` of differences."""
        if not lines:
            return []
        notes = [f"note: errors holds {describe_error(error)}" for error in self._unexpected(ERRORS)[:_SHOWN_ERRORS]]
        return ["\n  ".join([f"{step.location}: {summary} (- expected, + actual)", *lines, *notes])]

    def _unexpected(self, queue: str) -> list[Message]:
        return self._arrivals(queue)[self._expected[queue] :]

    def _arrivals(self, queue: str) -> list[Message]:
        """All that the queue has gained since the scenario began."""
        for message, _ in self._subscription.catch_up():
            if message.id:  # Other programs may write to an output topic too.
                self._gained[message.shown_queue].append(message)
        return self._gained[queue]
