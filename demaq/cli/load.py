"""`demaq load`."""

import math
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table

from demaq.cli.command_line import Assignments, KafkaConfig, cluster_of, variables_of
from demaq.cli.folders import DataFolder, data_folder
from demaq.cli.options import ProfileFile, on_termination
from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.kafka.client import KafkaClient
from demaq.tools.load.driver import LoadTest, OnProgress, Pace
from demaq.tools.load.report import LoadReport, RequestStatistics
from demaq.tools.load.workload import read_workload
from topology.plans.folder import PlanFolder
from workers.embedded.opening import open_embedded
from workers.metrics.profiling import Profiler

_DEFAULT_SECONDS = 10


def _positive(value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise typer.BadParameter("must lie above 0")
    return value


def load(
    context: typer.Context,
    workload_file: Annotated[Path, typer.Argument(metavar="WORKLOAD.xml", help="Templates, set-up and mix.")],
    plan: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A plan: deployed at --bootstrap, or else run in this process.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=0, help="Stop after this many requests; 0 only sets up.")] = None,
    seconds: Annotated[
        float | None,
        typer.Option(callback=_positive, show_default="10, without --count", help="Stop after this time; inf: never."),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(max=1e9, callback=_positive, show_default="flat out", help="Requests a second.")
    ] = None,
    in_flight: Annotated[int, typer.Option(min=1, help="Flat out: the most requests unanswered.")] = Pace.in_flight,
    scale: Annotated[float, typer.Option(help="Multiplies the size of the scaled ranges.")] = 1.0,
    setup: Annotated[bool, typer.Option(help="Send the set-up messages first.")] = True,
    seed: Annotated[int, typer.Option(help="Fixes every random choice.")] = 1,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", show_default="a new one", help="What unique values start with.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(callback=_positive, help="Give up after this many seconds without progress.")
    ] = 120,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    bootstrap: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Send to the plan's deployment on this Kafka.")
    ] = None,
    kafka_config: KafkaConfig = None,
    data: DataFolder = None,
    profile: ProfileFile = None,
    assignments: Assignments = None,
) -> None:
    """Send a generated workload, and report throughput and latency."""
    if not bootstrap and kafka_config and _is_typed(context, "kafka_config"):
        raise typer.BadParameter("needs --bootstrap", param_hint="--kafka-config")
    workload, variables = read_workload(workload_file, scale), variables_of(assignments)
    seconds = seconds or (_DEFAULT_SECONDS if count is None else math.inf)
    pace = Pace(math.inf if count is None else count, seconds, rate, in_flight)
    run = run or secrets.token_hex(4)
    with ExitStack() as stack:
        client: ApplicationClient
        if bootstrap:
            if not plan or data or profile:
                raise typer.BadParameter(
                    "on Kafka, give --plan and neither --data nor --profile", param_hint="--bootstrap"
                )
            planned = PlanFolder(plan)
            cluster = cluster_of(planned.plan.application, bootstrap, kafka_config)
            client = stack.enter_context(KafkaClient(planned, cluster, variables))
        else:
            folder = stack.enter_context(data_folder(data))
            runtime = open_embedded(workload.app_file, folder, variables, plan)
            client = embedded = stack.enter_context(EmbeddedClient(runtime))
        test = stack.enter_context(closing(LoadTest(workload, client, timeout)))
        on_termination(test.stopping.set)
        if setup and workload.setups:
            with _progress_bar("set-up", workload.setup_size) as advance:
                test.set_up(seed, run, advance)
        if profile:
            embedded.observe(profiler := Profiler(client.application, variables))
            stack.callback(profiler.write, profile)
        with _progress_bar("requests", pace.planned) as advance:
            test.run(pace, seed, run, advance)
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(test.report())))
    else:
        _print(test.report())


def _is_typed(context: typer.Context, option: str) -> bool:
    source = context.get_parameter_source(option)
    return source is not None and source.name == "COMMANDLINE"


@contextmanager
def _progress_bar(label: str, total: float) -> Iterator[OnProgress]:
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=total if math.isfinite(total) else None)
        yield lambda count: bar.advance(task, count)


def _print(report: LoadReport) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=1000)  # Cuts no figure short.
    if report.setup_messages:
        console.print(f"Set-up: {report.setup_messages:,} messages in {report.setup_seconds:.1f} s")
    if report.total.sent:
        headings = ("sent", "answered", "failed", "unanswered", "p50 ms", "p99 ms", "max ms")
        table = Table("request", *(Column(heading, justify="right") for heading in headings), box=None, pad_edge=False)
        for name, figures in [*report.kinds.items(), ("all", report.total)]:
            table.add_row(name, *_cells(figures))
        console.print(table)
        console.print(f"Throughput: {report.throughput:,.1f} requests/s over {report.seconds:.1f} s")
    if report.errors:
        console.print(f"Errors: {report.errors:,} in the queue errors")


def _cells(figures: RequestStatistics) -> list[str]:
    counts = (figures.sent, figures.answered, figures.failed, figures.unanswered)
    times = (figures.p50_ms, figures.p99_ms, figures.max_ms)
    return [*(f"{count:,}" for count in counts), *("-" if ms is None else f"{ms:,.1f}" for ms in times)]
