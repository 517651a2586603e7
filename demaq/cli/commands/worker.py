"""`demaq worker`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.command_line import on_termination
from demaq.cli.options.common import (
    Assignments,
    Bootstrap,
    KafkaConfig,
    PlanDirectory,
    ProfileFile,
    cluster_of,
    variables_of,
)
from demaq.cli.options.serving import LOOPBACK, Host, LogFormat, MetricsPort
from demaq.cli.output.logs import LogStyle, set_up_logging
from demaq.operations.errors import log_errors
from topology.plans.folder import PlanFolder
from topology.units import wall_clock
from workers.engine.effects import Observer
from workers.kafka.watchdog import STALL_SECONDS
from workers.kafka.worker import Worker
from workers.metrics.profiling import Profiler
from workers.metrics.server import serve_metrics
from workers.metrics.tasks import TaskMetrics
from workers.metrics.worker import WorkerMetrics


def worker(
    directory: PlanDirectory,
    group: Annotated[str, typer.Option(metavar="G", help="The plan's group to work for.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="This process's own folder. Kafka can restore all of it.")],
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    host: Host = LOOPBACK,
    metrics_port: MetricsPort = None,
    log_format: LogFormat = LogStyle.TEXT,
    stall_seconds: Annotated[
        float, typer.Option(metavar="N", min=1, help="End after this long without progress, beyond a rule's limit.")
    ] = STALL_SECONDS,
    profile: ProfileFile = None,
    assignments: Assignments = None,
) -> None:
    """Run one worker of a group on Kafka, until it is told to stop."""
    set_up_logging(log_format)
    folder, variables = PlanFolder(directory), variables_of(assignments)
    tasks = TaskMetrics(folder.application, wall_clock)
    observers: list[Observer] = [log_errors, tasks] if metrics_port else [log_errors]
    with ExitStack() as stack:
        if profile:
            observers.append(profiler := Profiler(folder.application, variables))
            stack.callback(profiler.write, profile)
        cluster = cluster_of(folder.plan.application, bootstrap, kafka_config)
        process = Worker(folder, group, data, cluster, variables, observers, stall_seconds=stall_seconds)
        on_termination(process.stop)
        tasks.holds = lambda task: task.partition in process.threads
        collectors = [tasks, WorkerMetrics(process, data)]
        with serve_metrics(folder.plan.application, host, metrics_port, lambda: process.is_ready, collectors):
            process.run()
