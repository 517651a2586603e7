"""A record of a later release halts its task. It is never skipped, and the worker's other tasks go on."""

import msgspec
import pytest
from prometheus_client import CollectorRegistry

from tests.support import plain_clients
from tests.support.waiting import eventually
from topology.formats.codec import Codec
from topology.formats.versions import FORMAT_VERSION
from topology.plans.topics import Topics
from workers.kafka.task_thread import Phase
from workers.metrics.worker import WorkerMetrics

APP = """
declare option qs:max-rule-seconds "1";
create queue in kind incoming mode persistent;
create queue out kind outgoing mode transient;
create slicing same queue in value /m/@key;
create rule count for same enqueue message <n>{count(qs:slice())}</n> into out;
"""
LATER = f"is in format {FORMAT_VERSION + 1}, but this Demaq reads format {FORMAT_VERSION}"


def in_a_later_format(codec):
    return bytes([FORMAT_VERSION + 1]) + codec.encode(None)[1:]


def unknown_command(codec):
    return codec.encode(msgspec.defstruct("Novel", [], tag=99, array_like=True)())


@pytest.mark.parametrize(
    ("topic", "value", "problem"),
    [
        ("main.inbox", in_a_later_format, LATER),
        ("main.inbox", unknown_command, "unknown command"),
        ("main.state", in_a_later_format, LATER),
        ("in", in_a_later_format, LATER),
    ],
)
def test_it_halts_its_task_and_no_other(deploy, working, caplog, topic, value, problem):
    deployed = deploy(APP, partitions_per_host=2)
    inbox = (Topics(deployed.name).inbox("main"), 0)
    record = value(Codec(deployed.plan.epoch))
    plain_clients.produce(deployed.bootstrap, f"{deployed.name}.{topic}", [record], key=b"of a new kind", partition=0)
    deployed.produce("in", [b"<m key='%d'/>" % key for key in range(20)], partition=1)
    with working(deployed, until_ready=False, stall_seconds=10) as worker:
        eventually(lambda: 0 in worker.threads and worker.threads[0].phase is Phase.HALTED)
        eventually(lambda: deployed.outputs("out"))
        worker.threads[0].progressed_at -= 3600  # The watchdog would end a task that is stuck for so long.
        deployed.produce("in", [b"<m key='%d'/>" % key for key in range(20)], partition=1)
        eventually(lambda: b"<n>2</n>" in deployed.outputs("out"))
        assert not worker.is_ready and not worker.has_ended()
        (registry := CollectorRegistry()).register(WorkerMetrics(worker, deployed.data_folder()))
        assert [registry.get_sample_value("demaq_halted", {"task": f"main.{number}"}) for number in (0, 1)] == [1, 0]
    assert "task main.0 is halted: a record" in caplog.text and problem in caplog.text
    assert "another program" not in caplog.text and deployed.app.messages("errors") == []
    assert deployed.cluster.starts([inbox]) == {inbox: 0}
