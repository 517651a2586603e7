"""How far an application has come, and what has failed."""

from collections import defaultdict

from demaq.operations.errors import failure_in, find_errors, retried_among
from demaq.operations.protocol import GroupState, OpenErrors, State, TaskState
from demaq.operations.site import Site
from topology.formats.plan import Address
from topology.formats.records import Progress
from topology.units import as_datetime


def status(site: Site) -> State:
    tasks = defaultdict(list)
    for address, (progress, lag) in site.progress().items():
        tasks[address.group].append(_task(address, progress, lag))
    return State(
        application=site.catalog.application,
        layout=site.catalog.epoch,
        is_migrating=site.is_migrating,
        groups=[GroupState(group, site.workers(group), states) for group, states in tasks.items()],
        outboxes=site.undelivered(),
        errors=_open_errors(site),
    )


def _task(address: Address, progress: Progress, lag: int) -> TaskState:
    return TaskState(
        task=str(address),
        lag=lag,
        waiting=progress.waiting,
        timers=progress.timers,
        next_timer=None if progress.next_due is None else as_datetime(progress.next_due),
        last_message=as_datetime(progress.seqno) if progress.seqno else None,
    )


def _open_errors(site: Site) -> list[OpenErrors]:
    errors = find_errors(site)
    retried = retried_among(site, errors)
    times = defaultdict(list)
    for error in errors:
        if error.id not in retried:
            failure = failure_in(error, retried=False)
            times[failure.queue, failure.rule, failure.code].append(error.time)
    return [OpenErrors(*kind, len(found), as_datetime(found[-1])) for kind, found in times.items()]
