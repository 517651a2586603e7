"""Carries the states of schedules into a new layout."""

from collections import Counter

from msgspec.structs import replace

from dqlang.ast import QueueKind
from topology.formats.commands import DefineSchedules
from topology.formats.schedules import SchedulePeriod, ScheduleState
from topology.migration.losses import Loss, losses_of
from topology.migration.snapshot import Snapshot
from topology.model.compiled import CompiledApplication
from topology.model.schedules import schedule_definitions
from topology.schedules.ticks import ScheduleStates, owed_ticks, redefined, state_of


def migrated_schedules(
    snapshot: Snapshot, compiled: CompiledApplication, now: int
) -> tuple[ScheduleStates, list[Loss]]:
    """The states under the new application's schedules, and the due ticks whose queue cannot take them any more."""
    states = {name: state for progress in snapshot.progress() for name, state in progress.schedules.items()}
    for command in snapshot.unprocessed():
        if isinstance(command, DefineSchedules):
            states = redefined(states, command.definitions, command.time)
    states = {name: _renamed(state, snapshot) for name, state in states.items()}
    states = redefined(states, schedule_definitions(compiled), now)
    queues = compiled.application.queues.values()
    targets = {q.name for q in queues if not (q.kind is QueueKind.ECHO or q.original or q.declaration.unpacks)}
    lost = Counter[str]()
    for name, state in states.items():
        stranded = tuple(period for period in state.periods if period.definition.queue not in targets)
        lost.update(tick.definition.queue for tick in owed_ticks({name: ScheduleState(stranded)}))
        states[name] = state_of((period for period in state.periods if period not in stranded), state.last_due)
    return states, losses_of("due tick{}", lost, may_drain=True, takes_migration=True)


def _renamed(state: ScheduleState, snapshot: Snapshot) -> ScheduleState:
    def renamed(period: SchedulePeriod) -> SchedulePeriod:
        definition = period.definition
        return replace(period, definition=replace(definition, queue=snapshot.renaming.queue(definition.queue)))

    return replace(state, periods=tuple(map(renamed, state.periods)))
