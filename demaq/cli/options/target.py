"""The argument `DIR|APP.dq` of the operations, and the application that it names."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.options.common import cluster_of, variables_of
from demaq.cli.options.folders import default_folder
from demaq.cli.output.terminal import echo
from demaq.client.embedded.stopped import open_stopped
from demaq.client.kafka.client import KafkaClient
from demaq.erasure.report import EraseRequest
from demaq.operations import control
from demaq.operations.perform import perform
from demaq.operations.protocol import ChangeRequest, ErrorSelection, OperationRequest, OperationResult, SendRequest
from demaq.tools.up.folder import UP_PLAN, bootstrap_of_up
from dqlang.errors import Error
from topology.formats.plan import PLAN_FILE
from topology.plans.folder import PlanFolder
from workers.store.database import Database

TargetPath = Annotated[
    Path, typer.Argument(metavar="DIR|APP.dq", help="A plan's folder, for Kafka; or an application that runs here.")
]
Data = Annotated[
    Path | None,
    typer.Option("--data", metavar="DIR", show_default=".demaq/APP", help="The data folder of `demaq run`."),
]


@dataclass(frozen=True)
class ApplicationLocator:
    """A locator takes requests to a running `demaq run`, to a deployment on Kafka, or to a stopped data folder."""

    path: Path
    data: Path | None
    bootstrap: str | None
    kafka_config: Path | None
    assignments: list[str] | None

    def ask(self, request: OperationRequest) -> Generator[OperationResult, None, None]:
        is_application = self.path.is_file() or self.path.suffix == ".dq"
        if not (is_application or self.data):
            return self._on_kafka(request, self.path, self.bootstrap or bootstrap_of_up(self.path.parent))
        data = self.data or default_folder(self.path)
        if not (is_application and (self.data or data.is_dir())):
            raise Error(
                "name either a plan's folder, for Kafka, or an application with its folder (APP.dq --data DIR)"
                + (f"; there is no {data}" if is_application else "")
            )
        if connection := control.connect(data):
            return control.ask(connection, self.path.stem, request)
        if bootstrap := bootstrap_of_up(data):
            return self._on_kafka(request, data / UP_PLAN, bootstrap)
        if (data / UP_PLAN / PLAN_FILE).is_file() and not Database.exists_in(data):
            raise Error(f"{data} belongs to `demaq up`; name {data / UP_PLAN} instead, while its Kafka runs")
        return self._in_this_process(request, data)

    def _on_kafka(
        self, request: OperationRequest, plan: Path, bootstrap: str | None
    ) -> Generator[OperationResult, None, None]:
        folder, variables = PlanFolder(plan), variables_of(self.assignments)
        cluster = cluster_of(folder.plan.application, bootstrap, self.kafka_config)
        with KafkaClient(folder, cluster, variables) as client:
            yield from perform(client, request)

    def _in_this_process(self, request: OperationRequest, data: Path) -> Generator[OperationResult, None, None]:
        """No rule runs here: only `demaq run` knows the variables and the gateways that the application needs."""
        writes = isinstance(request, SendRequest) or (
            isinstance(request, ErrorSelection | ChangeRequest | EraseRequest) and not request.dry_run
        )
        with open_stopped(self.path, data, variables_of(self.assignments), writes=writes) as client:
            yield from perform(client, request)
            if writes and any(backlog for _, backlog in client.progress().tasks.values()):
                echo(f"note: nothing runs on {data}; its next `demaq run` processes what waits", err=True)
