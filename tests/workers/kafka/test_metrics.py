import threading

from prometheus_client import CollectorRegistry

from tests.support.waiting import eventually
from topology.plans.folder import PlanFolder
from topology.units import wall_clock
from workers.metrics.tasks import TaskMetrics
from workers.metrics.worker import WorkerMetrics

APP = """
    create queue in kind incoming mode persistent;
    create queue out kind outgoing mode transient;
    create queue clock kind echo mode transient response out;
    create rule divide for in enqueue message <n>{6 idiv /m}</n> into out;
    create rule wait for in enqueue message . into clock with delay value xs:dayTimeDuration("P1D");
"""


def test_a_worker_reports_its_lag_and_then_what_it_has_done(deploy, working):
    deployed, task = deploy(APP), {"task": "main.0"}
    tasks = TaskMetrics(PlanFolder(deployed.plan_folder).application, lambda: wall_clock() + 100_000_000)
    has_committed, may_go_on = threading.Event(), threading.Event()

    def hold_up(*_):
        has_committed.set()
        may_go_on.wait(60)

    with working(deployed, observers=[tasks, hold_up]) as worker:
        registry = CollectorRegistry()
        registry.register(tasks)
        registry.register(WorkerMetrics(worker, deployed.data_folder()))
        value = registry.get_sample_value
        assert value("demaq_errors_total", {"queue": "in", "rule": "divide"}) == 0
        deployed.produce("in", [b"<m>0</m>"])
        assert has_committed.wait(60)
        deployed.produce("in", [b"<m>1</m>"] * 5)
        eventually(
            lambda: value("demaq_lag_records", task) == 6
        )  # The first still counts: its commit has not returned.
        may_go_on.set()
        eventually(lambda: value("demaq_messages_total", {"queue": "in"}) == 6)
        eventually(lambda: value("demaq_lag_records", task) == 0)
        assert value("demaq_errors_total", {"queue": "in", "rule": "divide"}) == 1
        assert value("demaq_rule_duration_seconds_count", {"rule": "wait"}) == value("demaq_timers", task) == 6
        assert [value("demaq_latency_seconds_bucket", {"queue": "out", "le": le}) for le in ("60.0", "300.0")] == [0, 5]
        assert value("demaq_restoring", task) == value("demaq_aborts_total", task) == 0
        assert value("demaq_store_bytes") > 0
