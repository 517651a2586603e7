"""Prints the results of operations, for people or as JSON."""

from datetime import datetime

import msgspec

from demaq.cli.output.erasure import erasure_text
from demaq.cli.output.tables import table
from demaq.cli.output.terminal import echo, echo_json
from demaq.erasure.report import Erasure
from demaq.operations.protocol import (
    ApplicationStatus,
    ChangeResult,
    DismissResult,
    ErrorView,
    MessageView,
    OpenErrors,
    OperationResult,
    RetryResult,
    ScheduleStatus,
    SendResult,
    TraceStep,
)
from dqlang.errors import counted

_SHOWN_DIGITS = 12
_PREVIEW_CHARACTERS = 100
_MAX_INDENT = 30
_OUTCOMES = {
    "enqueued": "retrying",
    "would-enqueue": "would retry",
    "impossible": "cannot retry",
    "dismissed": "dismissed",
    "would-dismiss": "would dismiss",
}


def report(result: OperationResult, as_json: bool) -> None:
    if as_json:
        echo_json(msgspec.json.encode(result))
        return
    match result:
        case SendResult(id=None):
            echo(f"error: {result.file}: {result.refusal}", err=True)
        case SendResult():
            echo(f"{result.id}")
        case MessageView():
            echo(_message(result))
        case TraceStep():
            echo(_step(result))
        case RetryResult():
            echo(_outcome(result) + (f": {result.reason}" if result.reason else ""))
        case DismissResult():
            echo(_outcome(result))
        case ApplicationStatus():
            echo(_status(result))
        case Erasure():
            echo(erasure_text(result))
        case ChangeResult(version=None):
            echo(f"would remove what matches {counted(result.removals, 'row')}, and add {result.additions:,}")
        case ChangeResult():
            echo(f"{result.version}")


def _message(message: MessageView) -> str:
    keys = message.error.keys if message.error else message.keys
    heading = [_time(message.time), _short(message.id), message.queue, *(f"{name}={key}" for name, key in keys.items())]
    if message.error:
        heading.append(_failure(message.error))
    return f"{'  '.join(heading)}\n{message.xml}".replace("\n", "\n  ")


def _failure(failure: ErrorView) -> str:
    return f"[{failure.state}] {failure.code} in {_culprit(failure)}"


def _culprit(failure: ErrorView) -> str:
    return _failed_table(failure) or (f"rule {failure.rule}" if failure.rule else f"queue {failure.queue}")


def _failed_table(failure: ErrorView | OpenErrors) -> str | None:
    return f"view {failure.view}" if failure.view else failure.relation and f"relation {failure.relation}"


def _step(step: TraceStep) -> str:
    message = step.message
    if message is None:
        content = "(in no history)"
    elif message.error:
        content = f"{_failure(message.error)}: {_preview(message.error.description)}"
    else:
        content = _preview(message.xml)
    via = (step.rule or "") if step.is_direct else "..."
    arrow = "  " * min(step.depth, _MAX_INDENT) + f"{via} -> ".lstrip() if step.depth else ""
    return f"{'*' if step.is_asked else ' '} {arrow}{step.queue} {_short(step.id)} {content}"


def _outcome(result: RetryResult | DismissResult) -> str:
    failure = result.error
    message = f"message {_short(failure.message_id)}, " if failure.message_id else ""
    what = f"{message}{failure.code} in {_culprit(failure)}"
    outcome = _OUTCOMES.get(result.outcome, f"already {failure.state}")
    return f"{outcome} {_short(result.error_id)}: {what}"


def _status(status: ApplicationStatus) -> str:
    tasks = [
        (
            task.task,
            group.workers,
            task.lag,
            task.waiting,
            task.timers,
            _time(task.next_timer),
            _time(task.last_message),
        )
        for group in status.groups
        for task in group.tasks
    ]
    errors = [
        (kind.count, kind.code, kind.queue or "-", kind.rule or _failed_table(kind) or "-", _time(kind.newest))
        for kind in status.errors
    ]
    parts = [
        f"{status.application}, layout {status.layout}" + (", being migrated" if status.is_migrating else ""),
        table(("TASK", "WORKERS", "LAG", "WAITING", "TIMERS", "NEXT TIMER", "LAST MESSAGE"), tasks),
        table(("SCHEDULE", "CRON", "ZONE", "QUEUE", "LAST", "NEXT"), map(_schedule, status.schedules)),
        table(("OUTBOX", "UNDELIVERED"), status.outboxes.items()),
        table(("TABLE", "STATE", ">ROWS"), [(each.name, each.status, f"{each.rows:,}") for each in status.tables]),
        table(("OPEN ERRORS", "CODE", "QUEUE", "RULE", "NEWEST"), errors) or "no open errors",
    ]
    return "\n\n".join(filter(None, parts))


def _schedule(schedule: ScheduleStatus) -> tuple[str, ...]:
    last = schedule.last.isoformat() if schedule.last else "-"
    upcoming = schedule.next.isoformat() if schedule.next else "(waits for a worker)"
    return schedule.name, schedule.cron, schedule.zone, schedule.queue, last, upcoming


def _preview(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _PREVIEW_CHARACTERS else f"{line[: _PREVIEW_CHARACTERS - 3]}..."


def _short(id: str | None) -> str:
    return id[:_SHOWN_DIGITS] if id else "-"


def _time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}.{time.microsecond // 1000:03}Z" if time else "-"
