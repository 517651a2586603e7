"""Starts a workload's application as each contender has it: one process, and one partition for each topic."""

import hashlib
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import TopicPartition

from benchmarks.testbed import Testbed, delete_topics
from benchmarks.workloads import Workload
from demaq.tools.children import Child
from demaq.tools.jars import fetch_jars, java_program
from dqlang.errors import Error
from dqlang.files.cache import cache_folder
from planner.topics.admin import create_topics
from planner.topics.specs import TopicSpec
from tests.support.deployments import Deployed
from topology.kafka.connection import Cluster

_PEERS = Path(__file__).with_name("peers")
_JAVA_OPTIONS = ("-Xmx512m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error")
_COMMENTS_AND_IMPORTS = re.compile(
    r'\(:.*?:\)|/\*\*.*?\*/|\A""".*?"""|^(?:import|from) [^\n]*', re.DOTALL | re.MULTILINE
)


@dataclass(frozen=True)
class Instance:
    """An instance is the running process of one contender, on topics of its own."""

    name: str
    process: Child
    cluster: Cluster
    group: str
    only_forwards: bool = False
    """Whether it merely copies its inputs to the workload's first output queue."""

    def topic(self, queue: str, end: str) -> str:
        return f"{self.name}.{queue}.{end}"

    def require_alive(self) -> None:
        if not self.process.is_running:
            raise Error(f"{self.name} has ended with status {self.process.process.returncode}")

    def wait_until_processed(self, topic: str) -> None:
        end = self.cluster.ends([(topic, 0)])[topic, 0]
        with closing(self.cluster.consumer(self.group)) as consumer:
            while consumer.committed([TopicPartition(topic, 0)])[0].offset < end:
                self.require_alive()
                time.sleep(0.2)


class Contender(NamedTuple):
    """A contender is one implementation of the workloads: Demaq, a peer, or the floor."""

    title: str
    start: Callable[[Workload, Testbed], AbstractContextManager[Instance]]
    source: Callable[[Workload], Path]

    def lines_of_code(self, workload: Workload) -> int:
        """Counts the lines of the workload's own file, without blank lines, comments and imports."""
        code = _COMMENTS_AND_IMPORTS.sub("", self.source(workload).read_text())
        return sum(bool(line.strip()) for line in code.splitlines())


@contextmanager
def demaq_worker(workload: Workload, testbed: Testbed) -> Iterator[Instance]:
    with deployed_worker(workload.app_file, testbed) as (_, running):
        yield running


@contextmanager
def deployed_worker(app_file: Path, testbed: Testbed, **variables: str) -> Iterator[tuple[Deployed, Instance]]:
    cluster, folder = testbed.cluster, testbed.folder / uuid.uuid4().hex
    with Deployed(app_file, folder, cluster.bootstrap, variables) as deployed:
        (worker,) = deployed.start_workers()
        with _until_done(
            Instance(deployed.name, worker, cluster, f"{deployed.name}.{deployed.plan.intake}")
        ) as running:
            yield deployed, running


def streams(workload: Workload, testbed: Testbed) -> AbstractContextManager[Instance]:
    return _workload_peer(streams_command(_streams_source(workload).stem, testbed), workload, testbed)


def streams_command(main_class: str, testbed: Testbed) -> list[str]:
    """Compiles the Kafka Streams applications, once in a run, and gives the command that starts one."""
    java, javac = java_program(), java_program("javac")
    if not (java and javac):
        raise Error("the Kafka Streams peer needs a JDK of version 17 or later")
    classes = testbed.folder / "classes"
    path = f"{classes}:{fetch_jars(_PEERS / 'streams' / 'pom.xml')}/*"
    if not classes.exists():
        subprocess.run([javac, "-cp", path, "-d", classes, *_PEERS.glob("streams/*.java")], check=True)
    return [java, *_JAVA_OPTIONS, "-cp", path, main_class]


def quix(workload: Workload, testbed: Testbed) -> AbstractContextManager[Instance]:
    """Quix Streams gets an environment of its own, since it pins another Kafka client."""
    python = python_with(_PEERS / "quix" / "requirements.txt")
    return _workload_peer([python, str(_quix_source(workload))], workload, testbed)


def python_with(requirements: Path) -> str:
    """Installs the requirements into an environment in the cache, unless they are there, and gives its interpreter."""
    digest = hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]
    environment = cache_folder() / f"{requirements.parent.name}-{digest}"
    python, installed = str(environment / "bin" / "python"), environment / "installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", requirements], check=True)
        installed.touch()
    return python


@contextmanager
def floor(workload: Workload, testbed: Testbed) -> Iterator[Instance]:
    queues = [workload.outputs[0], workload.input, *workload.reference_data()]
    with _workload_peer([sys.executable, str(_PEERS / "floor.py"), ",".join(queues)], workload, testbed) as running:
        yield replace(running, only_forwards=True)


def _workload_peer(command: Sequence[str], workload: Workload, testbed: Testbed) -> AbstractContextManager[Instance]:
    return peer(command, workload.name, (workload.input, *workload.reference_data()), workload.outputs, testbed)


@contextmanager
def peer(
    command: Sequence[str], title: str, inputs: Iterable[str], outputs: Iterable[str], testbed: Testbed
) -> Iterator[Instance]:
    """Creates the topics of these queues, and starts the command with the brokers, its name and a data folder."""
    cluster, name = testbed.cluster, f"{title}-{uuid.uuid4().hex[:8]}"
    topics = [f"{name}.{queue}.in" for queue in inputs] + [f"{name}.{queue}.out" for queue in outputs]
    create_topics(cluster, [TopicSpec(topic, 1, {}) for topic in topics])
    process = Child([*command, cluster.bootstrap, name, str(testbed.folder / name)])
    with _until_done(Instance(name, process, cluster, name)) as running:
        yield running


@contextmanager
def _until_done(running: Instance) -> Iterator[Instance]:
    """Kills the instance at the end and deletes its topics, so that the next contender meets the same broker."""
    try:
        yield running
    finally:
        running.process.kill()
        delete_topics(running.cluster, running.name)


def _streams_source(workload: Workload) -> Path:
    return _PEERS / "streams" / f"{workload.name.title()}.java"


def _quix_source(workload: Workload) -> Path:
    return _PEERS / "quix" / f"{workload.name}.py"


CONTENDERS = {
    "demaq": Contender("Demaq", demaq_worker, lambda workload: workload.app_file),
    "streams": Contender("Kafka Streams, Saxon-HE", streams, _streams_source),
    "quix": Contender("Quix Streams, lxml", quix, _quix_source),
    "floor": Contender("floor: consume, parse, produce", floor, lambda _: _PEERS / "floor.py"),
}
