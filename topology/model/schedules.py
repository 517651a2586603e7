"""Evaluates and checks the settings of an application's schedules."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from dqlang import ast
from dqlang.context import Evaluation
from dqlang.errors import Diagnostics, InvalidMessage, XQueryError, codes
from topology.formats.schedules import ScheduleDefinition
from topology.model.compiled import CompiledApplication
from topology.schedules.cron import occurrences, parse_pattern, parse_zone
from topology.schedules.ticks import Tick
from topology.units import wall_clock

_DEFAULT_ZONE = "UTC"


def schedule_definitions(compiled: CompiledApplication) -> dict[str, ScheduleDefinition]:
    """Raises `XQueryError` for a bad setting, or for one whose variable has no value."""
    return {name: _definition(schedule, compiled) for name, schedule in compiled.application.schedules.items()}


def overruled_schedules(compiled: CompiledApplication, applied: Mapping[str, ScheduleDefinition]) -> Iterator[str]:
    """Describes each schedule to which a worker's plan or variables give other settings than the applied ones."""
    for name, schedule in compiled.application.schedules.items():
        try:
            if _definition(schedule, compiled) == applied.get(name):
                continue
        except XQueryError as error:
            if error.code == codes.UNSET_VARIABLE:
                continue
        state = f"runs as it was applied, with {applied[name]}" if name in applied else "has not been applied"
        yield f"the schedule {name} {state}; a worker's plan and --set do not change that, but `planner apply` does"


def check_schedules(compiled: CompiledApplication, diagnostics: Diagnostics) -> None:
    """Reports each bad pattern and zone, unless it waits for an external variable, and a queue that refuses ticks."""
    for schedule in compiled.application.program.declarations:
        if isinstance(schedule, ast.ScheduleDecl):
            for setting, parse in ((schedule.cron, parse_pattern), (schedule.zone, parse_zone)):
                try:
                    if setting:
                        _parsed(setting, parse, compiled)
                except XQueryError as error:
                    if error.code != codes.UNSET_VARIABLE:
                        diagnostics.report(error)
            with suppress(XQueryError):  # A bad setting or schema has been reported.
                _check_queue(schedule, compiled, diagnostics)


def _definition(schedule: ast.ScheduleDecl, compiled: CompiledApplication) -> ScheduleDefinition:
    zone = _parsed(schedule.zone, parse_zone, compiled) if schedule.zone else _DEFAULT_ZONE
    return ScheduleDefinition(_parsed(schedule.cron, parse_pattern, compiled), zone, schedule.queue.name)


def _parsed(setting: ast.Expr, parse: Callable[[str], str], compiled: CompiledApplication) -> str:
    text = compiled.code.setting(setting)
    try:
        return parse(text)
    except ValueError as error:
        raise XQueryError(codes.BAD_SETTING, str(error), setting.position) from None


def _check_queue(schedule: ast.ScheduleDecl, compiled: CompiledApplication, diagnostics: Diagnostics) -> None:
    """Holds the next tick against the queue's schemas and rule sets."""
    definition, queue = _definition(schedule, compiled), schedule.queue.name
    tick = Tick(next(occurrences(definition.cron, definition.zone, wall_clock())), schedule.name, definition)
    evaluation = Evaluation(tick.message(compiled.application.name), None, tick.due)
    try:
        if schemas := compiled.schemas.get(queue):
            schemas.check(evaluation.root(), len(tick.body))
        if rule_sets := compiled.rule_sets.get(queue):
            rule_sets.check(evaluation)
    except InvalidMessage as refusal:
        problem = f"{queue} refuses a tick such as {tick.body.decode()}: {refusal}"
        diagnostics.error(codes.MISPLACED, problem, schedule.queue.position)
