import socket
import subprocess
import sys
from pathlib import Path

import pytest

from demaq.tools import broker
from demaq.tools.broker import Broker, BrokerError, free_port, missing_requirement
from tests.support.waiting import eventually


def test_a_port_in_use_is_named(can_run_kafka, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BrokerError, match="port is in use"):
        Broker(tmp_path, taken.getsockname()[1]).start()


def test_a_port_is_not_given_twice_though_nothing_listens_on_it_yet(monkeypatch):
    first = free_port()
    monkeypatch.setattr(broker, "_PORTS", [first] * 1_000_000 + list(broker._PORTS))
    assert first not in {free_port() for _ in range(3)}


def test_a_broker_that_cannot_start_shows_why(can_run_kafka, tmp_path):
    with pytest.raises(BrokerError, match=r"num\.partitions"):
        Broker(tmp_path, settings={"num.partitions": "many"}).start()


def test_a_missing_requirement_is_named(monkeypatch, tmp_path):
    for name in ("JAVA_HOME", "KAFKA_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("PATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    assert "Java 17" in missing_requirement()
    (tmp_path / "java").touch(0o700)
    assert "Maven" in missing_requirement()
    monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
    assert "holds no Kafka" in missing_requirement()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_child_ends_when_its_parent_is_killed():
    script = (
        "from demaq.tools.children import Child; c = Child(['sleep', '200']); print(c.process.pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        child = Path("/proc", parent.stdout.readline().decode().strip(), "cmdline")
        eventually(lambda: b"sleep" in child.read_bytes())
        parent.kill()

    def has_ended():
        try:
            return not child.read_bytes()
        except (FileNotFoundError, ProcessLookupError):
            return True

    assert eventually(has_ended)
