"""`planner plan` and `planner explain`. They import the planner when they run, since that is slow to load."""

import enum
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.options.common import AppFile
from demaq.cli.output.terminal import echo
from planner.allocation import MAX_HOSTS, MAX_PARTITIONS_PER_HOST, Strategy
from topology.plans.secrets import secrets_to_set

_Hosts = Annotated[int, typer.Option(min=1, max=MAX_HOSTS, metavar="N", help="The number of worker processes.")]
_Profiles = Annotated[
    list[Path] | None,
    typer.Option("--profile", metavar="FILE", show_default="an estimate", help="A recorded profile. Repeatable."),
]
_Strategy = Annotated[Strategy, typer.Option(help="How fragments are allocated to hosts.")]
_Rewrites = Annotated[
    list[str] | None,
    typer.Option("--rewrite", metavar="R,...|all", help="Rewrites to apply, as `planner explain` names them."),
]


class PlanFormat(enum.StrEnum):
    """The forms in which a plan is printed."""

    TEXT = "text"
    JSON = "json"
    SVG = "svg"


def plan(
    app: AppFile,
    hosts: _Hosts = 1,
    profiles: _Profiles = None,
    strategy: _Strategy = Strategy.REFINED,
    rewrites: _Rewrites = None,
    partitions_per_host: Annotated[
        int,
        typer.Option(min=1, max=MAX_PARTITIONS_PER_HOST, metavar="K", help="Room to add workers without a new layout."),
    ] = 1,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the plan to this folder.")] = None,
    format: Annotated[
        PlanFormat, typer.Option(help="What to print: tables, the plan with its prediction, or a picture.")
    ] = PlanFormat.TEXT,
) -> None:
    """Divide an application into groups and partitions, and predict their load."""
    from planner.output.picture import as_svg
    from planner.output.report import as_json, as_text
    from planner.packaging.folder import write_folder
    from planner.planning import plan_application

    planned = plan_application(
        app,
        hosts=hosts,
        profiles=profiles or (),
        strategy=strategy,
        rewrites=",".join(rewrites or ()),
        partitions_per_host=partitions_per_host,
    )
    shown = {PlanFormat.TEXT: as_text, PlanFormat.JSON: as_json, PlanFormat.SVG: as_svg}[format](planned)
    if out:
        write_folder(out, planned.application, planned.plan)
    echo(shown, nl=False)
    if out:
        echo(f"The plan is in {out}.", err=True)
        if names := [f"${variable.name.local}" for variable in secrets_to_set(planned.application.program)]:
            echo(f"It holds no secret, so set these where it runs: {', '.join(names)}.", err=True)


def explain(
    app: AppFile,
    hosts: _Hosts = 4,
    profiles: _Profiles = None,
    strategy: _Strategy = Strategy.REFINED,
    rewrites: _Rewrites = None,
) -> None:
    """Name the bottleneck, what keeps fragments from being partitioned, and the rewrites that would help."""
    from planner.output.explanation import explanation
    from planner.planning import plan_application

    planned = plan_application(
        app, hosts=hosts, profiles=profiles or (), strategy=strategy, rewrites=",".join(rewrites or ())
    )
    echo(explanation(planned), nl=False)
