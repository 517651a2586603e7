"""Reports an application's progress and its open errors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from demaq.client.interface import ApplicationClient
from demaq.operations.errors import closed_among, error_view, find_errors
from demaq.operations.protocol import (
    ApplicationStatus,
    GroupStatus,
    OpenErrors,
    ScheduleStatus,
    TableSummary,
    TaskStatus,
)
from topology.formats.plan import Address
from topology.formats.schedules import ScheduleDefinition, ScheduleState
from topology.formats.state import Progress
from topology.schedules.cron import local_time
from topology.units import as_datetime


def status(client: ApplicationClient) -> ApplicationStatus:
    overall, tasks = client.progress(), defaultdict(list)
    for address, (progress, lag) in overall.tasks.items():
        tasks[address.group].append(_task(address, progress, lag))
    return ApplicationStatus(
        application=client.catalog.application,
        layout=client.catalog.epoch,
        is_migrating=overall.is_migrating,
        groups=[GroupStatus(group, overall.workers[group], states) for group, states in tasks.items()],
        outboxes=dict(overall.undelivered),
        errors=_open_errors(client),
        tables=[
            TableSummary(name, table_status, size)
            for progress, _ in overall.tasks.values()
            for name, (table_status, size) in sorted(progress.tables.items())
        ],
        schedules=list(
            _schedules((progress for progress, _ in overall.tasks.values()), client.catalog.applied_schedules)
        ),
    )


def _schedules(tasks: Iterable[Progress], applied: Mapping[str, ScheduleDefinition]) -> Iterator[ScheduleStatus]:
    """A schedule that has been removed is listed for as long as it owes ticks."""
    states = {name: state for progress in tasks for name, state in progress.schedules.items()}
    adopted = {name: state.periods[-1].definition for name, state in states.items() if state.periods}
    for name, definition in sorted({**adopted, **applied}.items()):
        state = states.get(name, ScheduleState())
        times = (state.last_due, state.next_due if definition == adopted.get(name) else None)
        last, upcoming = (local_time(time, definition.zone) if time else None for time in times)
        yield ScheduleStatus(name, definition.cron, definition.zone, definition.queue, last, upcoming)


def _task(address: Address, progress: Progress, lag: int) -> TaskStatus:
    return TaskStatus(
        task=str(address),
        lag=lag,
        waiting=progress.waiting,
        timers=progress.timers,
        next_timer=None if progress.next_due is None else as_datetime(progress.next_due),
        last_message=as_datetime(progress.seqno) if progress.seqno else None,
    )


def _open_errors(client: ApplicationClient) -> list[OpenErrors]:
    errors = find_errors(client)
    closed = closed_among(client, errors)
    times = defaultdict(list)
    for error in errors:
        if error.id not in closed:
            failure = error_view(error, closed)
            times[failure.queue, failure.rule, failure.code, failure.view, failure.relation].append(error.time)
    return [
        OpenErrors(queue, rule, code, len(found), as_datetime(found[-1]), view, relation)
        for (queue, rule, code, view, relation), found in times.items()
    ]
