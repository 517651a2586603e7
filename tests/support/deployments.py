"""A copy of an application under a name of its own, planned and applied on a real broker, and its processes."""

import shutil
import uuid
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from lxml import etree

import demaq
from demaq.tools.children import Child
from demaq.tools.scenarios import run_scenario
from planner.deploy.apply import apply, difference
from planner.planning import write_plan
from tests.support import plain_clients
from tests.support.commands import command_line
from topology.kafka.connection import Cluster
from topology.plans.folder import PlanFolder


class Deployed:
    """`source` is the text of an application or the path of its file. `planning` goes to `write_plan`."""

    def __init__(self, source, folder, bootstrap, variables=None, name=None, **planning):
        self.folder = folder
        self.bootstrap = bootstrap
        self.cluster = Cluster(bootstrap)
        self.variables = variables or {}
        self.name = name or f"{source.stem if isinstance(source, Path) else 'app'}-{uuid.uuid4().hex[:8]}"
        self.app_file = folder / "source" / f"{self.name}.dq"
        self.plan_folder = folder / "plan"
        self._resources = ExitStack()
        if isinstance(source, Path):
            shutil.copytree(source.parent, self.app_file.parent, copy_function=shutil.copyfile)
            self.app_file.parent.chmod(0o700)
            shutil.copyfile(source, self.app_file)
        else:
            self.app_file.parent.mkdir(parents=True)
            self.app_file.write_text(source, encoding="utf-8")
        self.plan = write_plan(self.app_file, self.plan_folder, **planning)
        apply(difference(PlanFolder(self.plan_folder), self.cluster, self.variables), self.cluster)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._resources.close()

    @cached_property
    def app(self):
        """The deployment as `demaq.connect` gives it."""
        return self._resources.enter_context(demaq.connect(self.plan_folder, self.bootstrap, self.variables))

    def start(self, command, *arguments, output=None, environment=None):
        """Starts `demaq COMMAND PLAN --bootstrap ...`, and gives its `Child`."""
        assignments = [f"--set={name}={value}" for name, value in self.variables.items()]
        line = command_line("demaq", command, self.plan_folder, "--bootstrap", self.bootstrap, *assignments, *arguments)
        child = Child(line, output, environment)
        self._resources.callback(child.kill)
        return child

    @cached_property
    def short_session(self):
        """Options for a process that the test will kill, so that its successor need not wait long for its place."""
        settings = self.folder / "short-session.properties"
        settings.write_text("session.timeout.ms=2000\nheartbeat.interval.ms=200\n")
        return ["--kafka-config", settings]

    def data_folder(self, group=None, replica=0):
        return self.folder / "workers" / f"{group or self.plan.groups[0].name}-{replica}"

    def start_worker(self, group=None, replica=0, *arguments, **options):
        group = group or self.plan.groups[0].name
        return self.start("worker", "--group", group, "--data", self.data_folder(group, replica), *arguments, **options)

    def start_workers(self):
        """One for each group."""
        return [self.start_worker(group.name) for group in self.plan.groups]

    def produce(self, queue, values, **options):
        plain_clients.produce(self.bootstrap, f"{self.name}.{queue}.in", values, **options)

    def outputs(self, queue):
        return [record.value() for record in plain_clients.consume(self.bootstrap, f"{self.name}.{queue}.out")]

    def play(self, scenario):
        """Runs a scenario of the original application against this copy, and gives its failures."""
        tree = etree.parse(scenario)
        tree.getroot().set("app", str(self.app_file))
        for step in tree.getroot().iterfind("*[@files]"):
            step.set("files", str(scenario.resolve().parent / step.get("files")))
        tree.write(self.folder / scenario.name)
        return run_scenario(self.folder / scenario.name, self.plan_folder, self.variables, self.cluster)
