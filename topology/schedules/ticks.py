"""The ticks that schedules owe, and how firing and redefining change their states. All functions are pure."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap
from typing import NamedTuple

from msgspec.structs import replace

from topology.formats.messages import Message, derived_id
from topology.formats.schedules import ScheduleDefinition, SchedulePeriod, ScheduleState
from topology.schedules.cron import local_time, occurrences

ScheduleStates = dict[str, ScheduleState]


class Tick(NamedTuple):
    """A tick is one occurrence of a schedule."""

    due: int
    schedule: str
    definition: ScheduleDefinition

    @property
    def body(self) -> bytes:
        """A schedule's name is an XML name, and so needs no escaping."""
        due = local_time(self.due, self.definition.zone).isoformat()
        return f'<tick schedule="{self.schedule}" due="{due}"/>'.encode()

    def message(self, application: str) -> Message:
        """Its property `key` keeps the ticks of a schedule in one partition, wherever no slice key decides."""
        id = derived_id(f"{application} schedule {self.schedule} {self.due}")
        return Message(
            id, self.definition.queue, self.body, {"correlation": id, "key": self.schedule}, {}, id, self.due
        )


def owed_ticks(states: Mapping[str, ScheduleState]) -> Iterator[Tick]:
    """All ticks that have not been sent, by time and then by name. There is no last one, unless all periods end."""
    periods = ((name, period) for name, state in states.items() for period in state.periods)
    return heapq.merge(*starmap(_ticks, periods))


def after_tick(state: ScheduleState, due: int) -> ScheduleState:
    """The state once the ticks up to this one have been sent."""
    return state_of((replace(period, start=max(period.start, due)) for period in state.periods), due)


def redefined(
    states: Mapping[str, ScheduleState], definitions: Mapping[str, ScheduleDefinition], now: int
) -> ScheduleStates:
    """The states once the application has exactly these schedules. The ticks up to `now` stay owed as they were."""
    names = sorted(states.keys() | definitions.keys())
    changed = ((name, _redefined(states.get(name, ScheduleState()), definitions.get(name), now)) for name in names)
    return {name: state for name, state in changed if state != ScheduleState()}


def state_of(periods: Iterable[SchedulePeriod], last_due: int | None) -> ScheduleState:
    """The state with those of the periods that have an occurrence left."""
    firsts = {period: tick.due for period in periods if (tick := next(_ticks("", period), None))}
    return ScheduleState(tuple(firsts), last_due, min(firsts.values(), default=None))


def _redefined(state: ScheduleState, definition: ScheduleDefinition | None, now: int) -> ScheduleState:
    """The change takes effect behind all ticks and changes so far, also if the clock says otherwise."""
    if definition == state.definition:
        return state
    change = max(now, state.last_due or 0, *(period.end or period.start for period in state.periods))
    ended = [replace(period, end=period.end or change) for period in state.periods]
    return state_of([*ended, *([SchedulePeriod(definition, change)] if definition else [])], state.last_due)


def _ticks(name: str, period: SchedulePeriod) -> Iterator[Tick]:
    definition = period.definition
    for due in occurrences(definition.cron, definition.zone, period.start):
        if period.end is not None and due > period.end:
            return
        yield Tick(due, name, definition)
