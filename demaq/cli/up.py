"""`demaq up`: an application on a Kafka of its own, on this machine."""

import shutil
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from demaq.cli.broker import KAFKA_PORT
from demaq.cli.command_line import AppFile, Assignments, Drops, variables_of
from demaq.cli.folders import (
    UP_PLAN,
    DryRun,
    OwnDataFolder,
    Temporary,
    announcing_up,
    bootstrap_of_up,
    chosen_folder,
    data_folder,
)
from demaq.cli.gateway import HTTP_PORT, HttpPort
from demaq.cli.options import interrupt_once
from demaq.cli.processes import ProcessEnded, Processes
from demaq.cli.serving import LOOPBACK
from demaq.cli.terminal import echo
from demaq.tools.broker import Broker, is_listening
from dqlang.errors import Error
from topology.fingerprints.comparison import require_same_fingerprint
from topology.formats.deployment import Stage
from topology.kafka.connection import Cluster
from topology.kafka.deployment import find_deployment, require_deployment
from topology.model.compiled import CompiledApplication
from topology.plans.folder import PlanFolder
from topology.plans.secrets import with_secrets
from topology.plans.topics import Topics

if TYPE_CHECKING:
    from planner.deploy.difference import Difference

_KAFKA = "kafka"
"""The broker's subfolder of the data folder."""
_POLL_SECONDS = 0.5


def up(
    app: AppFile,
    hosts: Annotated[int, typer.Option(min=1, help="The number of worker processes.")] = 1,
    data: OwnDataFolder = None,
    temporary: Temporary = False,
    port: HttpPort = HTTP_PORT,
    kafka_port: Annotated[int, typer.Option(min=1, max=65535, help="Kafka's port on 127.0.0.1.")] = KAFKA_PORT,
    assignments: Assignments = None,
    drop: Drops = None,
    dry_run: DryRun = False,
) -> None:
    """Start a local Kafka, plan and apply the application, and run its workers and a gateway, until Ctrl-C."""
    from planner.deploy.apply import apply
    from planner.planning import write_plan

    interrupt_once()
    variables, data = variables_of(assignments), chosen_folder(app, data, temporary)
    if data and bootstrap_of_up(data) and not dry_run:
        raise Error(f"the data folder {data} is in use by another `demaq up`")
    if is_listening(port) and not dry_run:
        raise Error(f"port {port} is in use; choose another with --port")
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="plan-") as draft:
        write_plan(app, Path(draft), hosts=hosts)
        plan = PlanFolder(Path(draft))
        compare = partial(_difference, app, plan, variables, drop or ())
        if dry_run:
            _preview(data, compare)
            return
        with (
            data_folder(data, app) as folder,
            Broker(folder / _KAFKA, kafka_port) as kafka,
            announcing_up(folder, kafka.bootstrap),
        ):
            changes = compare(cluster := Cluster(kafka.bootstrap))
            # No worker runs yet that could drain an earlier layout, so a migration carries over what is waiting.
            changes.require_consent()
            apply(changes, cluster, drain_seconds=0)
            write_plan(app, folder / UP_PLAN, hosts=hosts)  # Only now: a refused change leaves the old plan.
            _LocalDeployment(app, folder.absolute(), cluster, variables).serve(port)


def _difference(
    app: Path, plan: PlanFolder, variables: Mapping[str, str], drop: Collection[str], cluster: Cluster
) -> "Difference":
    from planner.deploy.apply import difference

    return difference(plan, cluster, with_secrets(variables, plan, app), drop=drop, base=app.parent)


def _preview(data: Path | None, compare: Callable[[Cluster], "Difference"]) -> None:
    """Asks the Kafka that runs on the folder or else, since a broker's start writes, one on a copy of its topics."""
    if data is None or not (data / _KAFKA).is_dir():
        echo("nothing is stored yet")
        return
    with ExitStack() as stack:
        if (bootstrap := bootstrap_of_up(data)) is None:
            copy = shutil.copytree(data / _KAFKA, stack.enter_context(data_folder(None)) / _KAFKA)
            bootstrap = stack.enter_context(Broker(copy)).bootstrap
        changes = compare(Cluster(bootstrap))
    echo("\n".join(changes.lines()) or f"{data} is up to date")
    changes.require_consent()


class _LocalDeployment:
    def __init__(self, app: Path, folder: Path, cluster: Cluster, variables: Mapping[str, str]) -> None:
        self._app = app
        self._folder = folder
        self._plan_path = folder / UP_PLAN
        self._cluster = cluster
        self._variables = variables

    def serve(self, port: int) -> None:
        """A `planner apply` that migrates ends the processes. Kafka then stays up, and they start again after it."""
        while True:
            applied = self._times_applied()
            try:
                self._run_processes(port)
            except ProcessEnded:
                if self._times_applied() == applied:
                    raise
            echo(f"{self._app.stem} is being migrated; its workers and its gateway start again after that")
            self._wait_for_plan()

    def _run_processes(self, port: int) -> None:
        plan, bootstrap = PlanFolder(self._plan_path), self._cluster.bootstrap
        with Processes(with_secrets(self._variables, plan, self._app)) as processes:
            common = [str(self._plan_path), "--bootstrap", bootstrap]
            for group in plan.plan.groups:
                for name in (f"{group.name}-{replica}" for replica in range(group.workers)):
                    store = str(self._folder / "workers" / name)
                    processes.start(name, "worker", *common, "--group", group.name, "--data", store)
            processes.start("the gateway", "gateway", *common, "--port", str(port), folder=self._app.parent)
            processes.wait_for_port(port)
            echo(
                f"{plan.plan.application} is up: HTTP on {LOOPBACK}:{port}, Kafka on {bootstrap}, "
                f"plan in {self._plan_path}. Ctrl-C stops it."
            )
            processes.watch()

    def _times_applied(self) -> int:
        """A number that grows with every step of a `planner apply`."""
        [end] = self._cluster.ends([(Topics(self._app.stem).deployment, 0)]).values()
        return end

    def _wait_for_plan(self) -> None:
        """Returns when the plan in the data folder is the one that runs. It plans again if the source gives that."""
        has_told = False
        while True:
            time.sleep(_POLL_SECONDS)
            deployment = find_deployment(self._cluster, self._app.stem)
            if deployment is None or deployment.stage is not Stage.RUNNING:
                continue
            obstacle = self._obstacle()
            if obstacle and not has_told:
                self._plan_again(sum(group.workers for group in deployment.plan.groups))
                if obstacle := self._obstacle():
                    echo(f"waiting for the applied plan in {self._plan_path}: {obstacle}", err=True)
                    has_told = True
            if obstacle is None:
                return

    def _plan_again(self, hosts: int) -> None:
        from planner.planning import write_plan

        with suppress(Error), TemporaryDirectory(prefix="plan-") as draft:
            require_deployment(self._cluster, write_plan(self._app, Path(draft), hosts=hosts))
            write_plan(self._app, self._plan_path, hosts=hosts)

    def _obstacle(self) -> str | None:
        """Why the processes cannot start with the plan in the data folder."""
        try:
            plan = PlanFolder(self._plan_path)
            deployment = require_deployment(self._cluster, plan.plan)
            if deployment.plan.source != plan.plan.source:
                return "it was made from another source"
            compiled = CompiledApplication(plan.application, with_secrets(self._variables, plan, self._app))
            require_same_fingerprint(deployment.fingerprint, plan.application, compiled)
        except (Error, OSError) as error:
            return str(error)
        return None
