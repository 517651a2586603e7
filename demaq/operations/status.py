"""Reports an application's progress and its open errors."""

from collections import defaultdict

from demaq.client.interface import ApplicationClient
from demaq.operations.errors import error_view, find_errors, retried_among
from demaq.operations.protocol import ApplicationStatus, GroupStatus, OpenErrors, TableSummary, TaskStatus
from topology.formats.plan import Address
from topology.formats.state import Progress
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
    )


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
    retried = retried_among(client, errors)
    times = defaultdict(list)
    for error in errors:
        if error.id not in retried:
            failure = error_view(error, retried=False)
            times[failure.queue, failure.rule, failure.code, failure.view, failure.relation].append(error.time)
    return [
        OpenErrors(queue, rule, code, len(found), as_datetime(found[-1]), view, relation)
        for (queue, rule, code, view, relation), found in times.items()
    ]
