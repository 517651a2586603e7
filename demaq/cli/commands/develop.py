"""`demaq check`, `demaq eval` and `demaq test`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.options.common import AppFile, Assignments, KafkaConfig, cluster_of, variables_of
from demaq.cli.output.terminal import echo
from demaq.tools.scenarios import run_scenario
from dqlang import query, syntax
from dqlang.errors import Diagnostics, Error, counted
from dqlang.tables.schema import TableKind
from topology.model.checking import diagnose
from topology.model.explaining import readings, warn_of_scans
from topology.plans.folder import PlanFolder

_SHOW = """
    declare variable $items external;
    for $item in $items
    return typeswitch ($item)
      case xs:anyAtomicType | text() return string($item)
      default return serialize($item, map { "method": "adaptive", "omit-xml-declaration": true() })
"""


def check(
    app: AppFile,
    explain: Annotated[bool, typer.Option("--explain", help="Show what each rule reads, and warn of scans.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning that is not allowed.")] = False,
    assignments: Assignments = None,
) -> None:
    """Find the mistakes in an application without running it."""
    diagnostics = Diagnostics()
    compiled = diagnose(app, diagnostics, variables_of(assignments))
    diagnostics.raise_errors()
    assert compiled
    if explain:
        echo("\n".join(readings(compiled)))
        warn_of_scans(compiled, diagnostics)
    for warning in diagnostics:
        echo(str(warning), err=True)
    if strict and (warnings := len(diagnostics.warnings)):
        advice = "mend each, or put (: allow CODE :) before its statement"
        raise Error(f"{app} has {counted(warnings, 'warning')}, and --strict takes none; {advice}")
    application = compiled.application
    queues = sum(queue.declaration.position is not None for queue in application.queues.values())
    counts = {"queue": queues, "slicing": len(application.slicings), "rule": len(application.rules)}
    views = sum(table.kind is TableKind.VIEW for table in application.tables.values())
    of_tables = {"relation": len(application.tables) - views, "view": views, "service": len(application.services)}
    optional = {"schedule": len(application.schedules), **of_tables}
    counts |= {noun: count for noun, count in optional.items() if count}
    echo(f"{app}: ok ({', '.join(f'{n} {noun}' + 's' * (n != 1) for noun, n in counts.items())})")


def evaluate(
    expression: Annotated[str, typer.Argument(metavar="QUERY", help="An XQuery 3.1 query.")],
    file: Annotated[Path | None, typer.Argument(help="The message that is its context; - is standard input.")] = None,
    assignments: Assignments = None,
) -> None:
    """Evaluate a query, and print one item a line."""
    context = None if file is None else sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    items = query.run(syntax.parse_query(expression), context, variables_of(assignments), numbers="decimal")
    for line in query.evaluate(_SHOW, variables={"items": items}):
        echo(str(line))


def test(
    scenarios: Annotated[list[Path], typer.Argument(metavar="SCENARIO.xml")],
    plan: Annotated[Path | None, typer.Option(metavar="DIR", help="Run the tasks of this plan.")] = None,
    bootstrap: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Run against the plan's deployment on this Kafka.")
    ] = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
) -> None:
    """Run scenarios, each on an empty history."""
    if bootstrap and not plan:
        raise typer.BadParameter("needs --plan", param_hint="--bootstrap")
    cluster = cluster_of(PlanFolder(plan).plan.application, bootstrap, kafka_config) if plan and bootstrap else None
    failed = 0
    for scenario in scenarios:
        try:
            failures = run_scenario(scenario, plan, variables_of(assignments), cluster)
        except Error as error:
            failures = [str(error)]
        failed += bool(failures)
        echo("\n".join([f"{'FAIL' if failures else 'ok  '} {scenario}", *failures]))
    echo(f"{len(scenarios) - failed} passed, {failed} failed")
    raise typer.Exit(1 if failed else 0)
