"""A schedule of every second on a real broker, through an outage, `kill -9`, a lost disk and changes."""

import shutil
import time
from datetime import datetime

from lxml import etree

from demaq.client.kafka.client import KafkaClient
from demaq.operations.perform import perform
from demaq.operations.protocol import StatusRequest
from planner.deploy.apply import apply, difference
from planner.planning import write_plan
from tests.support.waiting import eventually
from topology.plans.folder import PlanFolder

SOURCE = """
    create queue ticks kind basic mode transient;
    create queue log kind outgoing mode transient;
    create rule note for ticks enqueue message . into log;
"""
EACH_SECOND = SOURCE + 'create schedule job cron "* * * * * *" into ticks;'
IN_TOKYO = EACH_SECOND.replace("into ticks;", 'zone "Asia/Tokyo" into ticks;')


def change(deployed, source, folder=None, **planning):
    """Gives the lines of the difference, and the times between which it has taken effect."""
    deployed.app_file.write_text(source)
    plan_folder = folder or deployed.plan_folder
    deployed.plan = write_plan(deployed.app_file, plan_folder, **planning)
    changes, before = difference(PlanFolder(plan_folder), deployed.cluster), time.time()
    apply(changes, deployed.cluster, drain_seconds=0)
    return changes.lines(), before, time.time()


def schedules(deployed):
    with KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster) as client:
        [status] = perform(client, StatusRequest())
        return status.schedules


def test_each_occurrence_since_the_apply_gives_one_tick(deploy, working):
    def dues():
        return sorted(datetime.fromisoformat(etree.fromstring(tick).get("due")) for tick in deployed.outputs("log"))

    def wait_for_the_tick_after(moment):
        eventually(lambda: any(due.timestamp() > moment for due in dues()))

    deployed = deploy(SOURCE)
    # The first workers keep a plan that has no schedule.
    lines, before, after = change(deployed, EACH_SECOND, deployed.folder / "next")
    assert 'add schedule job: cron "* * * * * *" zone "UTC" into ticks' in lines
    assert [(found.name, found.next) for found in schedules(deployed)] == [("job", None)]
    eventually(lambda: time.time() > after + 1)
    worker = deployed.start_worker(None, 0, *deployed.short_session)
    wait_for_the_tick_after(after + 1)
    worker.kill()
    shutil.rmtree(deployed.data_folder())

    _, changing, changed = change(deployed, IN_TOKYO, deployed.folder / "next")
    worker = deployed.start_worker(None, 0, *deployed.short_session)
    wait_for_the_tick_after(changed)
    worker.kill()

    lines, _, migrated = change(
        deployed, IN_TOKYO + "create slicing s queue ticks value /tick/@due;", partitions_per_host=2
    )
    assert any(line.startswith("migrate") for line in lines)
    with working(deployed):
        wait_for_the_tick_after(migrated)
        [status] = schedules(deployed)
        assert status.zone == "Asia/Tokyo" and (status.next - status.last).total_seconds() == 1

        _, removing, removed = change(
            deployed, SOURCE + "create slicing s queue ticks value /tick/@due;", partitions_per_host=2
        )
        deployed.app.drain()
    assert schedules(deployed) == []
    found = dues()
    seconds = [int(due.timestamp()) for due in found]
    assert seconds == list(range(seconds[0], seconds[-1] + 1))
    assert before < seconds[0] <= after + 1 and removing - 1 < seconds[-1] <= removed
    first_in_tokyo = next(due.timestamp() for due in found if due.utcoffset())
    assert changing < first_in_tokyo <= changed + 1
    assert all(bool(due.utcoffset()) == (due.timestamp() >= first_in_tokyo) for due in found)
