"""The clock of a scenario. It stands still between the steps that move it, so a slow machine fires no timer early."""

from itertools import count

from demaq.client.embedded.client import EmbeddedClient
from demaq.tools.scenarios.steps import AdvanceStep, AdvanceToStep, Scenario
from dqlang.errors import Error
from topology.formats.plan import Address
from topology.units import SECOND, Clock, as_datetime, wall_clock
from workers.engine.effects import TaskEffects


def base_clock(scenario: Scenario) -> Clock:
    """Each reading adds a microsecond, which keeps the order of events across tasks, unless times must be exact."""
    return count(scenario.now or wall_clock(), 0 if scenario.names_times else 1).__next__


def require_real_time(scenario: Scenario) -> None:
    """Refuses a scenario that needs a clock of its own, before it has sent anything to a deployment."""
    advice = "the clock of a deployment; without --bootstrap, the plan's tasks run in this process"
    if scenario.now is not None:
        raise Error(f"{scenario.location}: now cannot set {advice}")
    for step in scenario.steps:
        if isinstance(step, AdvanceStep | AdvanceToStep):
            raise Error(f"{step.location}: <advance> cannot move {advice}")


class ScenarioClock:
    """A scenario's clock carries out its `<advance>` steps.

    A task's timestamps rise by a microsecond with each message, even while the clock stands still. So a timer may be
    due later than the scenario reckons, by at most a microsecond for each message so far. It then fires all the same.
    """

    def __init__(self, scenario: Scenario, client: EmbeddedClient) -> None:
        self._scenario = scenario
        self._client = client
        self._time = client.now()
        self._messages = 0
        client.observe(self._count)

    def advance(self, step: AdvanceStep | AdvanceToStep) -> None:
        if isinstance(step, AdvanceToStep):
            self._pass_until(step.time)
        elif self._scenario.names_times:
            self._pass_until(self._time + round(step.seconds * SECOND))
        else:
            self._client.advance(step.seconds)

    def _pass_until(self, time: int) -> None:
        if time < self._time:
            target, clock = (as_datetime(each).isoformat().replace("+00:00", "Z") for each in (time, self._time))
            hint = '; it starts at the real time, unless <scenario> has now="…"' if self._scenario.now is None else ""
            raise Error(f"<advance> cannot go back to {target}, since the clock is at {clock}{hint}")
        self._time = time
        self._move(time)
        latest = time + self._messages
        while (due := self._client.next_due) is not None and due <= latest:
            self._move(due)

    def _move(self, time: int) -> None:
        self._client.advance(max(0, time - self._client.now()) / SECOND, stepwise=True)

    def _count(self, _: Address, effects: TaskEffects) -> None:
        self._messages += len(effects.admitted)
