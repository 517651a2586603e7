"""Plans an application, and applies the plan to a broker in a data folder."""

import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from demaq.tools.broker import Broker
from demaq.tools.up.folder import UP_KAFKA, UP_PLAN, announcing_up, bootstrap_of_up
from demaq.tools.up.processes import GatewayOptions
from demaq.tools.up.supervisor import Echo, Supervisor
from planner.deploy.apply import apply, difference
from planner.deploy.difference import Difference
from planner.planning import write_plan
from topology.kafka.connection import Cluster
from topology.plans.folder import PlanFolder
from topology.plans.secrets import with_secrets


class LocalDeployment:
    """A deployment on this machine. Its plan is a temporary draft until it has been applied."""

    def __init__(self, app: Path, hosts: int, variables: Mapping[str, str], drop: Collection[str]) -> None:
        self._app = app
        self._hosts = hosts
        self._variables = variables
        self._drop = drop
        with ExitStack() as resources:
            draft = Path(resources.enter_context(TemporaryDirectory(prefix="plan-")))
            write_plan(app, draft, hosts=hosts)
            self._draft = PlanFolder(draft)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def preview(self, data: Path) -> Difference | None:
        """The changes that `run` would make to a data folder, or `None` if that holds nothing yet.

        It asks the broker that runs on the folder or else, since starting a broker writes, one on a copy of its topics.
        """
        if not (data / UP_KAFKA).is_dir():
            return None
        with ExitStack() as stack:
            if (bootstrap := bootstrap_of_up(data)) is None:
                copy = Path(stack.enter_context(TemporaryDirectory(prefix="demaq-")), UP_KAFKA)
                bootstrap = stack.enter_context(Broker(shutil.copytree(data / UP_KAFKA, copy))).bootstrap
            return self._difference(Cluster(bootstrap))

    def run(self, data: Path, kafka_port: int, gateway: GatewayOptions, echo: Echo) -> None:
        """Starts the broker, applies the plan, and runs its processes until one fails or the caller is interrupted."""
        with Broker(data / UP_KAFKA, kafka_port) as kafka, announcing_up(data, kafka.bootstrap):
            changes = self._difference(cluster := Cluster(kafka.bootstrap))
            changes.require_consent()
            # No worker runs yet that could drain an earlier layout, so a migration carries over what is waiting.
            apply(changes, cluster, drain_seconds=0)
            write_plan(self._app, data / UP_PLAN, hosts=self._hosts)  # Last, so that a refusal leaves the old plan.
            Supervisor(self._app, data.absolute(), cluster, self._variables, echo).serve(gateway)

    def _difference(self, cluster: Cluster) -> Difference:
        variables = with_secrets(self._variables, self._draft, self._app)
        return difference(self._draft, cluster, variables, drop=self._drop, base=self._app.parent)
