from contextlib import closing

import pytest

from planner.packaging.host_programs import host_program
from topology.formats.plan import Group, Placement
from topology.model.checking import check, load_application
from topology.plans.plan import make_plan
from workers.embedded.data_folder import Setup
from workers.embedded.opening import migrate_and_open
from workers.engine.context import TaskContext

SOURCE = """
    create queue orders kind incoming mode persistent;
    create queue copies kind basic mode persistent copy of orders;
    create queue seen kind basic mode persistent;
    create slicing byShop queue copies value /order/@shop;
    create rule note for TARGET enqueue message . into seen;
"""


@pytest.mark.parametrize(("target", "count"), [("copies", 2), ("byShop", 1)])
def test_a_copy_in_another_group_takes_a_message_without_a_key_only_for_a_rule_of_its_queue(tmp_path, target, count):
    (tmp_path / "app.dq").write_text(SOURCE.replace("TARGET", target))
    application = load_application(tmp_path / "app.dq")
    groups = [Group("front", 1, 1, ("orders", "errors")), Group("back", 1, 1, ("copies", "seen"))]
    placements = {queue: Placement(group.name, "fixed") for group in groups for queue in group.queues}
    plan = make_plan(application, groups, placements, "front", "")
    hosts = {group.name: TaskContext(check(host_program(application, plan, group)), plan, None) for group in groups}
    with closing(
        migrate_and_open(Setup(TaskContext(application, plan, None), hosts, tmp_path), tmp_path / "data")
    ) as app:
        app.submit(
            app.context.validator.receive("orders", body, app.now()) for body in (b"<order/>", b'<order shop="a"/>')
        )
        app.drain()
        assert len(app.messages("seen")) == len(app.messages("copies")) == count
