"""The relations and views that a released format has stored open whole. The samples are never recorded again."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import demaq
from demaq.tools.children import Child
from planner.deploy.apply import apply, difference
from tests.fixtures import busy, tables
from tests.fixtures.topics import cluster_with_sample
from tests.support.commands import command_line
from topology.formats.versions import FORMAT_VERSION
from topology.plans.folder import PlanFolder
from workers.embedded.opening import open_embedded

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=range(2, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}-tables", tmp_path / "stored")


def check_that_it_goes_on(app, stored, sample):
    """Removes rows from under each view, which is right only if what the view has stored is read rightly."""

    def rows(name):
        return [tuple(row.values()) for row in app.rows(name, at_least=version)]

    version = json.loads((stored / "versions.json").read_text())[sample]
    app.drain()
    assert rows("Parts") == tables.PARTS and rows("Stock") == [("axle", 5, 1, 2.5), ("nut", 2, 2, 2)]
    assert rows("Load") == [("axle", 1e20, 6), ("cart", 1e20, 6), ("nut", 1e20, 1)]
    app.change(remove={"Uses": [{"whole": "nut"}]}, observed=version)
    assert len(rows("Contains")) == 6
    app.change(remove={"Uses": [{"whole": "axle"}]}, observed=version)
    for part, n in (("axle", 6), ("zoë", 1)):
        app.send("moves", f'<move part="{part}" n="{n}"/>')
    app.drain()
    assert rows("Contains") == [("cart", "axle"), tables.WAITING_USE]
    assert rows("Load") == [("cart", 0.1, -2.5), ("nut", 1e20, 1)]
    assert rows("Stock") == [("axle", 10, 4, 5), ("nut", 2, 2, 2), ("zoë", 1, 1, 1)] and rows("Idle") == []
    told = [f'<{kind} id="{part[0]}"/>' for kind in ("added", "removed") for part in tables.PARTS]
    assert [message.xml for message in app.messages("idling")] == told
    assert app.messages("errors") == []


def test_a_data_folder_opens_and_no_view_is_filled_again(stored):
    with closing(open_embedded(stored / "tables.dq", stored / "settled")) as runtime:
        catalog = runtime.snapshot().catalog()
        runtime.drain()
        assert len(catalog) == 7 and runtime.snapshot().catalog() == catalog
    with demaq.open(stored / "tables.dq", stored / "settled") as app:
        check_that_it_goes_on(app, stored, "folder")


@pytest.mark.parametrize("plan", ["busy-plan", None])
def test_every_kind_of_table_command_and_state_is_taken_up_or_migrated(stored, plan):
    assert busy.kinds_in(stored / "busy", "tables") >= tables.KINDS
    with demaq.open(stored / "tables.dq", stored / "busy", plan=plan and stored / plan) as app:
        check_that_it_goes_on(app, stored, "folder")


def test_a_deployment_runs_on_from_its_topics_and_its_worker_s_folder(stored, bootstrap):
    cluster = cluster_with_sample(stored, bootstrap, "tables")
    changes = difference(PlanFolder(stored / "plan"), cluster)
    assert not changes.migrates
    apply(changes, cluster)
    options = ("--group", "main", "--data", stored / "worker", "--bootstrap", bootstrap)
    worker = Child(command_line("demaq", "worker", stored / "plan", *options))
    try:
        with demaq.connect(stored / "plan", bootstrap) as app:
            check_that_it_goes_on(app, stored, "topics")
    finally:
        worker.kill()
