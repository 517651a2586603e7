"""`planner apply`."""

from typing import Annotated

import typer

from demaq.cli.options.common import Assignments, Bootstrap, Drops, KafkaConfig, PlanDirectory, cluster_of, variables_of
from demaq.cli.output.terminal import echo
from planner.deploy.apply import apply, difference
from planner.deploy.migrating import DRAIN_SECONDS
from topology.formats.deployment import Replication
from topology.plans.folder import PlanFolder


def apply_plan(
    directory: PlanDirectory,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    drop: Drops = None,
    drain_seconds: Annotated[
        float, typer.Option(min=0, help="How long a migration lets the old workers finish. The rest is carried over.")
    ] = DRAIN_SECONDS,
    replication_factor: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=100, help="Replicas of each new topic. By default 3, given three brokers."
        ),
    ] = None,
    min_insync_replicas: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=100, help="Replicas that must have each record. By default 2 of 3."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
) -> None:
    """Make Kafka match a plan: create its topics, or migrate to them. It can be interrupted and run again."""
    folder = PlanFolder(directory)
    cluster = cluster_of(folder.plan.application, bootstrap, kafka_config)
    replication = Replication(replication_factor, min_insync_replicas)
    changes = difference(folder, cluster, variables_of(assignments), drop or (), replication=replication)
    for line in (*changes.lines(), *(f"note: {note}" for note in changes.notes)):
        echo(line)
    if dry_run and changes.lines():
        changes.require_consent()
    else:
        apply(changes, cluster, drain_seconds, lambda step: echo(f"{step} ..."))
        echo(f"{folder.plan.application} is up to date")
        if changes.current and changes.current.plan != changes.wanted.plan:
            echo("Its workers and gateways run this plan once they have been started with it.")
