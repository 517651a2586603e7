"""A message whose rules kill the process becomes an error. These are real processes, and they die by SIGKILL."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from demaq.operations.protocol import HistoryRequest, RetryRequest
from demaq.tools.children import Child
from tests.support.applications import OnKafka
from tests.support.waiting import eventually
from workers.engine.crashes import SINGLE_COMMITS, CrashMarks

DYING = [sys.executable, str(Path(__file__).with_name("dying.py"))]
SOURCE = """
    create queue in kind incoming mode persistent;
    create queue out kind basic mode persistent;
    create queue log kind basic mode persistent;
    create slicing byKey queue in value /m/@k;
    create rule note for byKey enqueue message <seen>{count(qs:slice())}</seen> into log;
    create rule pass for in enqueue message /m/* into out;
"""
MESSAGES = [f'<m k="{key}">{"<poison/>" if key == 3 else "<fine/>"}</m>' for key in range(8)]


def submit(client, messages):
    checked = [client.validate("in", xml.encode()) for xml in messages]
    client.submit(checked)
    return [each.message.id for each in checked]


def survives(place, where):
    line = [*DYING, where, "run", place.app_file, "--data", place.data, "--exit-when-idle"]
    status = subprocess.run(line, capture_output=True, timeout=240).returncode
    assert status in (0, 1 if where == "memory" else -9)
    return status == 0


def check_the_outcome(place, id):
    (failure,) = (message.error for message in place.ask(HistoryRequest("errors")))
    assert (failure.code, failure.rule, failure.message_id) == ("DQLM0005", "pass", id)
    assert (place.xml("out"), place.xml("log")) == (["<fine/>"] * 7, ["<seen>1</seen>"] * 8)


@pytest.mark.parametrize("where", ["rule", "memory"])
def test_three_marked_deaths_make_an_error_that_can_be_retried(in_folder, where):
    place = in_folder(SOURCE)
    ids = submit(place.client, MESSAGES)
    for expected in (False, False, False, False, True):  # The first death is in a clean run, which marks nothing.
        place.close()
        assert survives(place, where) == expected
        place.change(SOURCE)  # Opening the folder only to look does not break the series.
    check_the_outcome(place, ids[3])
    assert [result.outcome for result in place.ask(RetryRequest())] == ["enqueued"]
    assert (place.xml("out")[7:], len(place.xml("log")), len(place.xml("in"))) == (["<poison/>"], 8, 8)


def test_a_death_in_a_commit_is_not_counted_and_breaks_the_series(in_folder):
    place = in_folder(SOURCE)
    submit(place.client, MESSAGES)
    place.close()
    assert not any(survives(place, where) for where in ("rule", "rule", "rule", "commit", "rule", "rule"))
    place.change(SOURCE)
    place.runtime.drain()
    assert (len(place.xml("out")), place.xml("errors")) == (8, [])


def test_messages_run_singly_only_after_an_unclean_end_and_only_for_a_while(in_folder):
    place = in_folder("create queue in kind incoming mode transient;")

    def sizes_of_transactions():
        place.change(place.app_file.read_text())
        sizes = []
        place.runtime.observers.append(lambda _, effects: sizes.append(len(effects.admitted)))
        place.send("in", *["<m/>"] * (SINGLE_COMMITS + 100))
        return sizes

    assert len(sizes_of_transactions()) < 100
    place.runtime._crash_marks.abandon()
    sizes = sizes_of_transactions()
    assert sizes[:SINGLE_COMMITS] == [1] * SINGLE_COMMITS and len(sizes) < SINGLE_COMMITS + 100
    assert len(sizes_of_transactions()) < 100


def test_a_damaged_mark_blames_nobody(tmp_path):
    (tmp_path / "running").write_bytes(b'\0\0{"deaths')
    assert not CrashMarks(tmp_path).has_suspects


def test_on_kafka_only_the_message_whose_rules_ran_is_blamed_among_several_tasks(deploy):
    deployed = deploy(SOURCE, partitions_per_host=3)
    (group,) = deployed.plan.groups
    assert group.partitions == 3
    options = ["--group", group.name, "--data", deployed.data_folder(), "--bootstrap", deployed.bootstrap]
    line = [*DYING, "rule", *map(str, ["worker", deployed.plan_folder, *options, *deployed.short_session])]
    with closing(OnKafka(deployed)) as place:
        ids = submit(place.client, MESSAGES)
        for _ in range(4):
            assert subprocess.run(line, capture_output=True, timeout=240).returncode == -9
        worker = Child(line)
        try:
            eventually(lambda: place.client.messages("errors"))
            place.client.drain()
            check_the_outcome(place, ids[3])
        finally:
            worker.stop()
    assert not (deployed.data_folder() / "running").exists()
