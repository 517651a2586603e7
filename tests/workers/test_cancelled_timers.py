"""Deleting a message of an echo queue cancels its timer."""

import subprocess
from contextlib import closing

import pytest

import demaq
from planner.packaging.host_programs import host_program
from tests.support.releases import Release
from topology.formats.plan import Group, Placement
from topology.formats.state import StateKind
from topology.model.checking import check, load_application
from topology.plans.plan import make_plan
from workers.embedded.data_folder import Setup
from workers.embedded.opening import migrate_and_open
from workers.engine.components import timers
from workers.engine.context import TaskContext
from workers.requests.ids import MARKS
from workers.store.state import StateStore

WITHOUT_DELETION = """
    create queue invoices kind incoming mode transient response overdue;
    create queue payments kind incoming mode transient;
    create queue deadlines kind echo mode persistent response overdue;
    create queue overdue kind basic mode persistent;
    create slicing byInvoice queue deadlines value /*/@n;
    create rule start for invoices
      enqueue message . into deadlines with delay value xs:dayTimeDuration("PT1H") * /*/@hours;
"""
SOURCE = WITHOUT_DELETION + 'create rule stop for payments delete message qs:slice(/*/@n, "byInvoice");'
PLANS = [{}, {"hosts": 3}]


def invoices(numbers, hours=1):
    return [f'<invoice n="{n}" hours="{hours}"/>' for n in numbers]


def payments(numbers):
    return [f'<payment n="{n}"/>' for n in numbers]


def fired(app):
    app.runtime.advance(100 * 3600)
    app.runtime.drain()
    return sorted(app.xml("overdue"))


def waiting(runtime):
    return sum(progress.timers for progress, _ in runtime.progress().values())


def index_rows(runtime):
    return [row for each in runtime._tasks.values() for row in StateStore(each.store).scan(StateKind.TIMER_INDEX)]


@pytest.mark.parametrize("planning", PLANS)
def test_only_the_timers_of_deleted_messages_are_cancelled(in_folder, planning):
    app = in_folder(SOURCE, **planning)
    app.send("invoices", *invoices(range(8)))
    app.send("payments", *payments([0, 2, 2, 4, 6, 9]))
    assert waiting(app.runtime) == len(index_rows(app.runtime)) == 4
    assert fired(app) == invoices([1, 3, 5, 7])
    app.send("payments", *payments([1]))
    assert waiting(app.runtime) == 0 and index_rows(app.runtime) == [] and app.xml("errors") == []


def test_the_next_timer_is_the_first_that_is_left(in_folder):
    app = in_folder(SOURCE)
    app.send("invoices", *invoices([1], hours=1), *invoices([2], hours=5))
    [(progress, _)] = app.runtime.progress().values()
    first = progress.next_due
    app.send("payments", *payments([1]))
    assert round((progress.next_due - first) / 3600e6) == 4
    app.send("payments", *payments([2]))
    assert progress.next_due is None


@pytest.mark.parametrize("planning", PLANS)
@pytest.mark.parametrize("mode", ["persistent", "transient"])
def test_a_rule_for_the_echo_queue_cancels_its_trigger_unless_it_fails(in_folder, mode, planning):
    rule = """create rule drop for deadlines
      if (/*/@n < 2) then (delete message ., if (/*/@n = 0) then error() else ()) else ();"""
    app = in_folder(WITHOUT_DELETION.replace("echo mode persistent", f"echo mode {mode}") + rule, **planning)
    app.send("invoices", *invoices(range(3)))
    assert fired(app) == invoices([0, 2])


@pytest.mark.parametrize(
    ("old", "new"),
    [("/*/@n;", "1 require count(qs:history()) eq 1;"), ("persistent response", 'persistent retain "PT1M" response')],
)
def test_require_and_retain_cancel_nothing(in_folder, old, new):
    app = in_folder(SOURCE.replace(old, new))
    app.send("invoices", *invoices(range(3)))
    app.runtime.advance(120)
    app.runtime.drain()
    assert len(app.xml("deadlines")) < 2
    assert fired(app) == invoices(range(3))


@pytest.mark.parametrize("key", ["/*/@n", "string(/*/@n)"], ids=["in place", "migrated"])
def test_timers_from_before_the_rule_are_indexed_before_it_runs(in_folder, monkeypatch, key):
    monkeypatch.setattr(timers, "_INDEXED_AT_ONCE", 2)
    app = in_folder(WITHOUT_DELETION + "create rule ignore for payments ();")
    app.send("invoices", *invoices(range(7)))
    assert index_rows(app.runtime) == []
    app.change(SOURCE.replace("value /*/@n;", f"value {key};"))
    app.send("payments", *payments(range(1, 7)))
    assert fired(app) == invoices([0]) and index_rows(app.runtime) == []


def test_a_timer_of_the_released_version_is_cancelled(tmp_path):
    (file := tmp_path / "app.dq").write_text(SOURCE)
    arguments = ["run", file, "--data", tmp_path / "data", "--exit-when-idle"]
    for number, invoice in enumerate(invoices(range(2))):
        (tmp_path / f"{number}.xml").write_text(invoice)
        arguments += ["--send", f"invoices={tmp_path / f'{number}.xml'}"]
    subprocess.run(Release("d004651", tmp_path / "release").command_line("demaq", *arguments), check=True)
    with demaq.open(file, data=tmp_path / "data") as app:
        app.send("payments", *payments([0]))
        app.drain()
        app.advance(7200)
        app.drain()
        assert [message.xml for message in app.messages("overdue")] == invoices([1])


def test_a_cancelled_timer_no_longer_counts_for_its_request(in_folder):
    app, request, changes = in_folder(SOURCE), "r" + MARKS[0], []
    app.runtime.observers.append(lambda _, effects: changes.extend(report.pending for report in effects.reports))
    app.send("invoices", *invoices([1]), correlation=request)
    with_timer = sum(changes)
    app.send("payments", *payments([1]))
    assert sum(changes) == with_timer - 1


THROUGH_A_COPY = (
    WITHOUT_DELETION.replace("queue deadlines value", "queue copies value")
    + """
    create queue copies kind basic mode persistent copy of deadlines;
    create rule stop for payments delete message qs:slice(/*/@n, "byInvoice");
"""
)


def in_two_groups(folder, partitions):
    """The timers are spread over the first group, and the second deletes their copies."""
    (folder / "app.dq").write_text(THROUGH_A_COPY)
    application = load_application(folder / "app.dq")
    front = Group("front", partitions, 1, ("invoices", "deadlines", "overdue", "errors"))
    groups = [front, Group("back", 1, 1, ("copies", "payments"))]
    placements = {queue: Placement(group.name, "even") for group in groups for queue in group.queues}
    plan = make_plan(application, groups, placements, "front", "")
    hosts = {group.name: TaskContext(check(host_program(application, plan, group)), plan, None) for group in groups}
    return closing(migrate_and_open(Setup(TaskContext(application, plan, None), hosts, folder), folder / "data"))


def submit(runtime, queue, documents):
    runtime.submit(runtime.context.validator.receive(queue, text.encode(), runtime.now()) for text in documents)


@pytest.mark.parametrize("partitions_afterwards", [3, 2], ids=["in place", "migrated under way"])
def test_deleting_a_copy_cancels_the_timer_in_another_group(tmp_path, partitions_afterwards):
    with in_two_groups(tmp_path, 3) as runtime:
        submit(runtime, "invoices", invoices(range(6)))
        runtime.drain()
        submit(runtime, "payments", payments(range(1, 6)))
        while runtime.messages("copies")[1:]:
            runtime.step()
        assert waiting(runtime) > 1
    with in_two_groups(tmp_path, partitions_afterwards) as runtime:
        runtime.drain()
        assert waiting(runtime) == 1
        runtime.advance(7200)
        runtime.drain()
        assert [message.body.decode() for message in runtime.messages("overdue")] == invoices([0])


def test_deleting_a_copy_cancels_the_timer_in_the_same_task(in_folder):
    app = in_folder(THROUGH_A_COPY)
    app.send("invoices", *invoices(range(2)))
    app.send("payments", *payments([0]))
    assert fired(app) == invoices([1])


def test_a_message_that_has_waited_through_an_outage_still_cancels(in_folder, monkeypatch):
    app = in_folder(SOURCE)
    app.send("invoices", *invoices(range(5)))
    submit(app.runtime, "payments", payments(range(1, 5)))
    monkeypatch.setattr("workers.embedded.runtime.TRANSACTION_BYTES", 1)
    assert fired(app) == invoices([0])
