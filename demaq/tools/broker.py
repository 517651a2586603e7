"""Apache Kafka on this machine: one KRaft node on loopback, for development and tests."""

import atexit
import os
import random
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from demaq.tools.children import Child
from demaq.tools.jars import fetch_jars, jar_folder, java_program
from dqlang.errors import Error

_HOST = "127.0.0.1"
_PORTS = range(20_000, 32_000)
_POM = Path(__file__).with_name("broker.pom.xml")
_CLUSTER_ID = "ZGVtYXEtbG9jYWwta2Fmaw"
_START_SECONDS = 180
_JAVA_OPTIONS = (
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dlog4j2.level=WARN",
)
_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "auto.create.topics.enable": "false",
    "log.cleaner.backoff.ms": 2000,  # These two let the shortest qs:erase-within hold.
    "log.retention.check.interval.ms": 2000,
    "log.cleaner.dedupe.buffer.size": 32 * 1024 * 1024,
    "log.index.size.max.bytes": 1024 * 1024,
    "socket.request.max.bytes": 512 * 1024 * 1024,
}


class BrokerError(Error):
    """The local broker cannot be started."""


def missing_requirement() -> str | None:
    """The reason why no broker can run on this machine, if there is one."""
    if java_program() is None:
        return "a local Kafka needs Java 17 or later, and there is no `java` in JAVA_HOME or on the PATH"
    if home := os.environ.get("KAFKA_HOME"):
        if not any(Path(home, "libs").glob("kafka_*.jar")):
            return f"KAFKA_HOME is {home}, but its folder libs holds no Kafka"
    elif not jar_folder(_POM).is_dir() and shutil.which("mvn") is None:
        return "a local Kafka needs Maven (`mvn`) to fetch it, or KAFKA_HOME set to an unpacked Kafka 4"
    return None


def free_port() -> int:
    """A port that nothing else takes before the caller has bound it.

    It lies below those that systems give to outgoing connections. The UDP port of the same number stays bound for as
    long as this process lives, which keeps later calls off it, in other processes too.
    """
    claim = socket.socket(type=socket.SOCK_DGRAM)
    while True:
        if _is_free(port := random.SystemRandom().choice(_PORTS)):
            with suppress(OSError):
                claim.bind((_HOST, port))
                atexit.register(claim.close)
                return port


class Broker:
    """A local Kafka node with its topics and its log in `data`. After `stop` or `kill`, it starts on the same port."""

    def __init__(self, data: Path, port: int | None = None, settings: Mapping[str, object] | None = None) -> None:
        self.port = port or free_port()
        self.controller_port = free_port()
        self.bootstrap = f"{_HOST}:{self.port}"
        self._data = data.resolve()
        self.log = self._data / "kafka.log"
        self.settings: dict[str, object] = {
            **_SETTINGS,
            "log.dirs": self._data / "topics",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{_HOST}:{self.controller_port}",
            "controller.quorum.voters": f"1@{_HOST}:{self.controller_port}",
            **(settings or {}),
        }
        self._child: Child | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns when it takes requests."""
        self.launch()
        try:
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def launch(self) -> None:
        """Returns at once, since the nodes of a cluster only get ready together."""
        if missing := missing_requirement():
            raise BrokerError(missing)
        if not _is_free(self.port):
            raise BrokerError(f"Kafka cannot listen on {self.bootstrap}: the port is in use")
        self._data.mkdir(parents=True, exist_ok=True)
        properties = self._data / "server.properties"
        properties.write_text("".join(f"{name}={_escaped(value)}\n" for name, value in self.settings.items()))
        with self.log.open("ab") as log:
            if not (self._data / "topics" / "meta.properties").exists():
                command = _java("kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(properties))
                if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
                    raise self._failure("could not format its folder")
            self._child = Child(_java("kafka.Kafka", str(properties)), log)

    def wait_until_ready(self) -> None:
        """Waits for the port, which Kafka opens as the last step of starting."""
        deadline = time.monotonic() + _START_SECONDS
        while not is_listening(self.port):
            if not (self._child and self._child.is_running):
                raise self._failure("has ended while starting")
            if time.monotonic() > deadline:
                raise self._failure(f"is not ready after {_START_SECONDS} s")
            time.sleep(0.05)

    def wait(self) -> None:
        """Returns when Kafka has ended."""
        if self._child:
            self._child.process.wait()

    def pause(self) -> None:
        if self._child:
            self._child.pause()

    def resume(self) -> None:
        if self._child:
            self._child.resume()

    def stop(self) -> None:
        if self._child:
            self._child.stop()

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    def _failure(self, what: str) -> BrokerError:
        lines = [line for line in self.log.read_text(errors="replace").splitlines() if not line.startswith("\t")]
        return BrokerError("\n".join([f"Kafka {what}; {self.log} ends:", *lines[-5:]]))


def _java(main_class: str, *arguments: str) -> list[str]:
    home = os.environ.get("KAFKA_HOME")
    jars = Path(home, "libs") if home else fetch_jars(_POM)
    return [java_program() or "java", *_JAVA_OPTIONS, "-cp", str(jars / "*"), main_class, *arguments]


def _escaped(value: object) -> str:
    """The value as a Java properties file holds it."""
    units = memoryview(str(value).encode("utf-16")).cast("H")[1:]
    return "".join(chr(unit) if 32 <= unit < 127 and unit != ord("\\") else f"\\u{unit:04x}" for unit in units)


def _is_free(port: int) -> bool:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError:
        return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
