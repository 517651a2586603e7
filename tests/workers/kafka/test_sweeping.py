"""What a worker removes beside its tasks' work: the stores of tasks that have moved, and expired records."""

from contextlib import closing

from tests.support import plain_clients
from tests.support.waiting import eventually
from tests.workers.kafka.topics import start_of
from topology.formats.plan import Address
from topology.kafka.deployment import require_deployment
from topology.plans.folder import PlanFolder
from topology.units import DAY, wall_clock
from workers.engine.context import TaskContext
from workers.kafka.sweeping import Sweeper
from workers.kafka.topic_metadata import fetch_metadata
from workers.kafka.worker_context import WorkerContext
from workers.store.database import Database

APP = """
create queue in kind incoming mode persistent retain "P30D";
create queue all kind basic mode persistent;
create rule copy for in enqueue message . into all;
"""
TASK = Address("main", 0)


def sweep(deployed, tasks, days_later):
    """Gives the tasks that still have rows in the worker's folder."""
    cluster, now = deployed.cluster, wall_clock() + round(days_later * DAY)
    context = TaskContext(PlanFolder(deployed.plan_folder).host_program(TASK.group), deployed.plan, None)
    deployment = require_deployment(cluster, deployed.plan)
    retentions = fetch_metadata(cluster, deployment, TASK.group, (), ()).retentions
    with closing(Database(deployed.data_folder())) as database:
        worker = WorkerContext(deployment, TASK.group, context, context, database, clock=lambda: now)
        Sweeper(cluster, worker).sweep_if_due(tasks, retentions, deployment.erase_seconds)
        return database.tasks()


def test_expired_messages_get_one_tombstone_and_a_store_goes_when_no_task_could_use_it(deploy, working):
    def values(queue):
        return [
            record.value() is not None
            for record in plain_clients.consume(deployed.bootstrap, f"{deployed.name}.{queue}")
        ]

    deployed = deploy(APP)
    with working(deployed):
        deployed.produce("in", [b"<a/>", b"<b/>"])
        deployed.app.drain()
    assert sweep(deployed, [TASK], days_later=30.4) == [TASK] and values("in") == [True, True]
    assert sweep(deployed, [TASK], days_later=30.6) == [TASK]
    eventually(lambda: start_of(deployed.cluster, f"{deployed.name}.in"))
    assert values("in") == [False, False] and values("all") == [True, True]
    assert sweep(deployed, [], days_later=3) == [TASK]
    assert sweep(deployed, [], days_later=4) == []
    with working(deployed):
        deployed.produce("in", [b"<c/>"])
        deployed.app.drain()
    assert [message.xml for message in deployed.app.messages("in")] == ["<c/>"]


def test_the_store_of_a_deployment_that_was_not_migrated_stays(deploy, working):
    earlier, deployed = deploy(APP), deploy(APP)
    with working(earlier):
        earlier.produce("in", [b"<a/>"])
        earlier.app.drain()
    deployed.data_folder = earlier.data_folder
    assert sweep(deployed, [], days_later=4) == [TASK]
