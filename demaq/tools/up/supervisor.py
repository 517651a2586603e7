"""Keeps the workers and the gateway of a local deployment running across migrations."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from demaq.tools.up.caller_lists import link_caller_lists
from demaq.tools.up.folder import UP_PLAN
from demaq.tools.up.processes import GatewayOptions, ProcessEnded, Processes
from dqlang.errors import Error
from planner.planning import write_plan
from topology.fingerprints.comparison import require_same_fingerprint
from topology.formats.deployment import Stage
from topology.kafka.connection import Cluster
from topology.kafka.deployment import find_deployment, require_deployment
from topology.model.compiled import CompiledApplication
from topology.plans.folder import PlanFolder
from topology.plans.secrets import with_secrets
from topology.plans.topics import Topics

_POLL_SECONDS = 0.5


class Echo(Protocol):
    """A function that prints a line for the user; with `err`, to standard error."""

    def __call__(self, text: str, *, err: bool = False) -> None: ...


class Supervisor:
    """A supervisor runs the processes of the plan in a data folder."""

    def __init__(self, app: Path, folder: Path, cluster: Cluster, variables: Mapping[str, str], echo: Echo) -> None:
        self._echo = echo
        self._app = app
        self._folder = folder
        self._plan_path = folder / UP_PLAN
        self._cluster = cluster
        self._variables = variables

    def serve(self, gateway: GatewayOptions) -> None:
        """A `planner apply` that migrates ends the processes. Kafka then stays up, and they start again after it."""
        while True:
            version = self._deployment_version()
            try:
                self._run_processes(gateway)
            except ProcessEnded:
                if self._deployment_version() == version:
                    raise
            self._echo(f"{self._app.stem} is being migrated; its workers and its gateway start again after that")
            self._wait_for_plan()

    def _run_processes(self, gateway: GatewayOptions) -> None:
        plan, bootstrap = PlanFolder(self._plan_path), self._cluster.bootstrap
        link_caller_lists(self._app, plan)
        with Processes(with_secrets(self._variables, plan, self._app)) as processes:
            common = [str(self._plan_path), "--bootstrap", bootstrap]
            for group in plan.plan.groups:
                for name in (f"{group.name}-{replica}" for replica in range(group.workers)):
                    store = str(self._folder / "workers" / name)
                    processes.start(name, "worker", *common, "--group", group.name, "--data", store)
            processes.start("the gateway", "gateway", *common, *gateway.arguments(), folder=self._app.parent)
            processes.wait_for_port(gateway.port)
            address = f"{'HTTPS' if gateway.tls_files else 'HTTP'} on 127.0.0.1:{gateway.port}"
            self._echo(
                f"{plan.plan.application} is up: {address}, Kafka on {bootstrap}, "
                f"plan in {self._plan_path}. Ctrl-C stops it."
            )
            processes.watch()

    def _deployment_version(self) -> int:
        """A number that grows with every step of a `planner apply`."""
        [end] = self._cluster.ends([(Topics(self._app.stem).deployment, 0)]).values()
        return end

    def _wait_for_plan(self) -> None:
        """Returns when the plan in the data folder is the one that runs. Plans again if the source gives that plan."""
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
                    self._echo(f"waiting for the applied plan in {self._plan_path}: {obstacle}", err=True)
                    has_told = True
            if obstacle is None:
                return

    def _plan_again(self, hosts: int) -> None:

        with suppress(Error), TemporaryDirectory(prefix="plan-") as draft:
            require_deployment(self._cluster, write_plan(self._app, Path(draft), hosts=hosts))
            write_plan(self._app, self._plan_path, hosts=hosts)

    def _obstacle(self) -> str | None:
        """The reason why the processes cannot start with the plan in the data folder, if there is one."""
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
