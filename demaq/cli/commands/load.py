"""`demaq load`."""

import math
import secrets
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.command_line import on_termination
from demaq.cli.options.common import Assignments, KafkaConfig, ProfileFile, cluster_of, variables_of
from demaq.cli.options.folders import DataFolder, data_folder
from demaq.cli.output.load import print_report, progress_bar
from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.kafka.client import KafkaClient
from demaq.tools.load.driver import LoadTest, Pace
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
            with progress_bar("set-up", workload.setup_size) as advance:
                test.set_up(seed, run, advance)
        if profile:
            embedded.observe(profiler := Profiler(client.application, variables))
            stack.callback(profiler.write, profile)
        with progress_bar("requests", pace.planned) as advance:
            test.run(pace, seed, run, advance)
    print_report(test.report(), as_json)


def _is_typed(context: typer.Context, option: str) -> bool:
    """Tells whether the option was given on the command line, and not by the environment."""
    source = context.get_parameter_source(option)
    return source is not None and source.name == "COMMANDLINE"
