"""Runs a scenario, embedded or against a deployment. Nothing is delivered to partners."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from demaq.client.kafka import Client
from demaq.tools.scenarios.comparison import differences
from demaq.tools.scenarios.steps import Advance, Expect, Reply, Send, Step, read_scenario
from dqlang.errors import Error
from dqlang.xdm import documents
from topology.formats.plan import Address
from topology.formats.records import Message
from topology.kafka.connection import Cluster
from topology.messages.failures import describe_error
from topology.units import wall_clock
from workers.embedded.opening import Runtime, open_embedded, plan_for
from workers.embedded.runtime import Embedded
from workers.engine.answers import answered, undelivered
from workers.engine.task import Effects

_SHOWN_ERRORS = 3


def run_scenario(
    path: Path,
    plan: Path | None = None,
    variables: Mapping[str, object] | None = None,
    cluster: Cluster | None = None,
    *,
    optimize: bool = True,
) -> list[str]:
    """A text for each step that failed. With a cluster, the plan must be deployed there and running."""
    scenario = read_scenario(path)
    configuration = {**scenario.variables, **(variables or {})}
    if cluster and plan:
        with closing(Client(plan_for(scenario.app_file, plan), cluster, configuration)) as client:
            began = client.now()
            return _Run(client, lambda queue: [m for m in client.arrivals(queue) if m.time >= began]).play(
                scenario.steps
            )
    arrivals: defaultdict[str, list[Message]] = defaultdict(list)

    def note(_: Address, effects: Effects) -> None:
        for message in effects.admitted:
            arrivals[message.shown_queue].append(message)

    # A microsecond for each reading: events keep their order across tasks, and a slow machine fires no timer early.
    clock = count(wall_clock()).__next__
    with (
        TemporaryDirectory(prefix="demaq-") as data,
        closing(open_embedded(scenario.app_file, Path(data), configuration, plan, clock, optimize=optimize)) as app,
    ):
        app.observers.append(note)
        return _Run(app, arrivals.__getitem__).play(scenario.steps)


class _Run:
    def __init__(self, runtime: Runtime, arrivals: Callable[[str], Sequence[Message]]) -> None:
        """`arrivals` gives all that a queue has gained since the scenario began."""
        self._runtime = runtime
        self._arrivals = arrivals
        self._expected: set[str] = set()
        """The ids that an `<expect>` has covered."""
        self._answered: Counter[str] = Counter()

    def play(self, steps: Sequence[Step]) -> list[str]:
        failures = []
        for step in steps:
            try:
                if isinstance(step, Expect):
                    failures += self._expect(step)
                else:
                    self._act(step)
                    self._runtime.drain()
            except Error as error:
                return [*failures, f"{step.place}: {error}"]
        return failures

    def _act(self, step: Step) -> None:
        runtime = self._runtime
        if isinstance(step, Send):
            runtime.submit([runtime.intake.validator.receive(step.queue, body, runtime.now()) for body in step.bodies])
        elif isinstance(step, Reply):
            self._reply(step)
        elif isinstance(step, Advance):
            if not isinstance(runtime, Embedded):
                raise Error("<advance> cannot move the clock of a deployment")
            runtime.advance(step.seconds)

    def _reply(self, step: Reply) -> None:
        host = self._runtime.intake
        queue = host.application.queue(step.queue)
        if queue.kind != "outgoing":
            raise Error(f"<reply> answers an outgoing queue, but {queue.name} is of kind {queue.kind}")
        open_messages = self._arrivals(queue.name)[self._answered[queue.name] :]
        if not open_messages:
            raise Error(f"{queue.name} has no open message to answer")
        self._answered[queue.name] += 1
        if step.fails:
            self._runtime.submit(undelivered(host, open_messages[0], "the scenario fails this delivery"))
        elif step.body:
            properties = {"status": "200"} if queue.interface.answers_with_status else {}
            self._runtime.submit(answered(host, open_messages[0], step.body, properties, self._runtime.now()))

    def _expect(self, step: Expect) -> list[str]:
        self._runtime.intake.holder_of(step.queue)
        gained = self._unexpected(step.queue)
        self._expected.update(f"{step.queue} {message.id}" for message in gained)
        lines = differences(step.messages, [documents.parse(message.body) for message in gained])
        if not lines:
            return []
        heading = (
            f"{step.place}: {step.queue} gained {len(gained)}, expected {len(step.messages)} (- expected, + actual)"
        )
        for error in self._unexpected("errors")[:_SHOWN_ERRORS]:
            lines.append(f"note: errors holds {describe_error(error)}")
        return ["\n  ".join([heading, *lines])]

    def _unexpected(self, queue: str) -> list[Message]:
        return [message for message in self._arrivals(queue) if f"{queue} {message.id}" not in self._expected]
