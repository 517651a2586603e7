"""Runs a scenario, embedded or against a deployment. Nothing is delivered to remote systems."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.kafka.client import KafkaClient
from demaq.client.subscription import Subscription
from demaq.client.tables.batches import BatchBuilder, RowConverter
from demaq.client.tables.names import columns_of
from demaq.client.tables.reader import TableReader
from demaq.tools.scenarios.clock import ScenarioClock, base_clock, require_real_time
from demaq.tools.scenarios.comparison import differences, row_differences, shown
from demaq.tools.scenarios.steps import (
    AddStep,
    AdvanceStep,
    AdvanceToStep,
    ExpectRowsStep,
    ExpectStep,
    RefusalStep,
    RemoveStep,
    ReplyStep,
    Scenario,
    ScenarioStep,
    SendStep,
    read_scenario,
)
from dqlang.ast import QueueKind
from dqlang.errors import Error, InvalidMessage, counted
from dqlang.xdm import documents
from topology.formats.messages import Message
from topology.kafka.connection import Cluster
from topology.messages.deliveries import answered, undelivered
from topology.messages.failures import describe_error
from topology.model.application import ERRORS
from workers.embedded.opening import open_embedded, plan_for

_SHOWN_ERRORS = 3
_LEGEND = "(- expected, + actual)"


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
        require_real_time(scenario)
        with KafkaClient(plan_for(scenario.app_file, plan), cluster, configuration) as client:
            return _play(scenario, client)
    clock = base_clock(scenario)
    with TemporaryDirectory(prefix="demaq-") as data:
        runtime = open_embedded(scenario.app_file, Path(data), configuration, plan, clock, optimize=optimize)
        with EmbeddedClient(runtime) as embedded:
            return _play(scenario, embedded)


def _play(scenario: Scenario, client: ApplicationClient) -> list[str]:
    queues = {ERRORS}
    for step in scenario.steps:
        if isinstance(step, ExpectStep | ReplyStep):
            with suppress(Error):  # An unknown queue is reported by its step.
                client.catalog.holder_of(step.queue)
                queues.add(step.queue)
    with closing(client.subscribe(queues)) as subscription, ExitStack() as resources:
        return _Player(scenario, client, subscription, resources).play()


class _Player:
    def __init__(
        self, scenario: Scenario, client: ApplicationClient, subscription: Subscription, resources: ExitStack
    ) -> None:
        self._scenario = scenario
        self._client = client
        self._clock = ScenarioClock(scenario, client) if isinstance(client, EmbeddedClient) else None
        self._resources = resources
        self._subscription = subscription
        self._gained: defaultdict[str, list[Message]] = defaultdict(list)
        self._expected: Counter[str] = Counter()
        """The number of each queue's messages that an `<expect>` has covered."""
        self._answered: Counter[str] = Counter()

    def play(self) -> list[str]:
        failures = []
        for step in self._scenario.steps:
            try:
                if isinstance(step, ExpectStep):
                    failures += self._expect(step)
                elif isinstance(step, ExpectRowsStep):
                    failures += self._expect_rows(step)
                elif isinstance(step, RefusalStep):
                    failures += self._expect_refusal(step)
                else:
                    self._act(step)
                    self._client.drain()
            except InvalidMessage as refusal:
                return [*failures, f"{step.location}: {refusal.code}: {refusal}"]
            except Error as error:
                return [*failures, f"{step.location}: {error}"]
        return failures

    def _act(self, step: ScenarioStep) -> None:
        client = self._client
        if isinstance(step, SendStep):
            client.submit([client.validate_file(step.queue, body, step.properties) for body in step.bodies])
        elif isinstance(step, AddStep | RemoveStep):
            batch = BatchBuilder(client.application)
            (batch.add if isinstance(step, AddStep) else batch.remove)(step.table, step.rows, step.place)
            client.change(batch.build())
        elif isinstance(step, ReplyStep):
            self._reply(step)
        elif isinstance(step, AdvanceStep | AdvanceToStep):
            assert self._clock, "a deployment has refused the scenario"
            self._clock.advance(step)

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
            properties = ({"status": "200"} if queue.interface.answers_with_status else {}) | step.properties
            decoded = client.formats(queue.name).responses.decode_file(step.body)
            client.submit(answered(client, open_messages[0], decoded.body, properties, client.now()))

    def _expect(self, step: ExpectStep) -> list[str]:
        self._client.catalog.holder_of(step.queue)
        gained = self._unexpected(step.queue)
        self._expected[step.queue] += len(gained)
        roots, condition, failures = [documents.parse(message.body) for message in gained], step.condition, []
        if step.messages or not condition:
            summary = f"{step.queue} gained {len(gained)}, expected {len(step.messages)} {_LEGEND}"
            failures += self._failure(step, summary, differences(step.messages, roots))
        if condition and not condition.holds(gained, self._client.now()):
            summary = f"{step.queue} gained {len(gained)}, and the test is false"
            failures += self._failure(
                step, summary, [f"test: {condition.text}", *shown(roots), *condition.notes(roots)]
            )
        return failures

    def _expect_refusal(self, step: RefusalStep) -> list[str]:
        """A message that the queue would accept is not sent, so the later steps see what they expect."""
        self._client.application.queue(step.queue)
        try:
            self._client.validate_file(step.queue, step.body, step.properties)
        except InvalidMessage as refusal:
            if refusal.code == step.code:
                return []
            return [f"{step.location}: expected the refusal {step.code}, but got {refusal.code}: {refusal}"]
        return [f"{step.location}: expected the refusal {step.code}, but {step.queue} accepts the message"]

    def _expect_rows(self, step: ExpectRowsStep) -> list[str]:
        columns = columns_of(self._client.application, step.table)
        convert = RowConverter(step.table, columns).row
        expected = {convert(row, partial(step.place, number)) for number, row in enumerate(step.rows, 1)}
        self._client.drain()  # Before the first step, the tables may still have to be filled.
        with self._tables.snapshot() as snapshot:
            actual = set(snapshot.rows(step.table))
        summary = f"{step.table} has {counted(len(actual), 'row')}, expected {len(expected):,} {_LEGEND}"
        return self._failure(step, summary, row_differences(columns, expected, actual))

    @cached_property
    def _tables(self) -> TableReader:
        return self._resources.enter_context(closing(self._client.open_tables()))

    def _failure(self, step: ScenarioStep, summary: str, lines: list[str]) -> list[str]:
        """The text of a failure, if there are any `lines` that show one."""
        if not lines:
            return []
        notes = [f"note: errors holds {describe_error(error)}" for error in self._unexpected(ERRORS)[:_SHOWN_ERRORS]]
        return ["\n  ".join([f"{step.location}: {summary}", *lines, *notes])]

    def _unexpected(self, queue: str) -> list[Message]:
        return self._arrivals(queue)[self._expected[queue] :]

    def _arrivals(self, queue: str) -> list[Message]:
        """All that the queue has gained since the scenario began."""
        for message, _ in self._subscription.catch_up():
            if message.id:  # Other programs may write to an output topic too.
                self._gained[message.shown_queue].append(message)
        return self._gained[queue]
