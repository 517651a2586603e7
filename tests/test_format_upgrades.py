"""The digests of format 1 hash printed source. What it stored must still be recognized, and real changes noticed."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import demaq
from dqlang import ast
from dqlang.errors import Error
from planner.planning import write_plan
from tests.support.commands import run
from tests.support.printing import change_the_printer
from topology.fingerprints import format_1
from topology.formats import upgrades
from topology.formats.fingerprint import PrintedDigests
from topology.formats.rows import RowKind
from topology.formats.upgrades import Stored, upgrade
from topology.formats.versions import FORMAT_VERSION, FormatMismatch
from topology.migration.losses import WouldLoseMessages
from topology.model.checking import load_application
from topology.plans.folder import PlanFolder
from workers.embedded.manifest import read_manifest
from workers.embedded.opening import open_embedded, plan_for
from workers.store.database import Database

FIXTURES = Path(__file__).with_name("fixtures")


class Runs:
    """A copy of `format-1-cuts`, whose source tells what it holds."""

    def __init__(self, folder, writer):
        shutil.copytree(FIXTURES / "format-1-cuts", folder)
        self.file, self.data = folder / "runs.dq", folder / writer

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))

    def numbers(self, slicing, key, length="2", drop=()):
        with closing(open_embedded(self.file, self.data, {"length": length}, drop=drop)) as app:
            return "".join(message.body.decode().split('"')[1] for message in app.slice(slicing, key))

    def version(self):
        with closing(Database(self.data, read_only=True)) as database:
            return read_manifest(database, "runs").version


@pytest.fixture(params=["first", "last"])
def runs(request, tmp_path):
    return Runs(tmp_path / "runs", request.param)


@pytest.fixture
def archive(tmp_path):
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "archive")


def test_an_unchanged_application_neither_cuts_nor_undoes_a_cut(runs):
    runs.edit("create slicing run", "(: a comment :) create slicing run")
    assert (runs.numbers("run", "A"), runs.numbers("byShop", "a"), runs.version()) == ("235", "1235", FORMAT_VERSION)


def test_a_require_that_changes_with_the_upgrade_takes_consent(runs):
    runs.edit("eq $length;", "eq $length + 0;")
    with pytest.raises(WouldLoseMessages, match=r"1 stored message of events \(cut from their slices of run\)"):
        runs.numbers("run", "A")
    assert runs.version() == 1
    assert runs.numbers("run", "A", drop=["run"]) == "35"


def test_a_variable_that_changes_with_the_upgrade_takes_consent(runs):
    with pytest.raises(WouldLoseMessages, match="2 stored messages of events"):
        runs.numbers("run", "A", length="1")


@pytest.mark.parametrize(
    ("old", "new", "slicing", "key", "numbers"),
    [
        ("value /event/@shop", "value /event/@colour", "byShop", "red", "235"),
        ("upper-case($event/@shop)", "$event/@n", "run", "1", "1"),
    ],
)
def test_a_key_that_changes_with_the_upgrade_is_computed_again(runs, old, new, slicing, key, numbers):
    runs.edit(old, new)
    assert runs.numbers(slicing, key) == numbers


def test_with_another_printer_nothing_is_lost_without_consent(runs, monkeypatch):
    change_the_printer(monkeypatch)
    with pytest.raises(WouldLoseMessages):
        runs.numbers("run", "A")
    monkeypatch.undo()
    assert runs.numbers("run", "A") == "235"


def test_with_another_printer_a_plan_is_fresh_and_a_folder_opens_whole(archive, monkeypatch):
    change_the_printer(monkeypatch)
    with demaq.open(archive / "archive.dq", archive / "embedded", plan=archive / "plan") as app:
        app.drain()
        assert (len(app.messages("payments")), len(app.messages("rates"))) == (3, 1)


def test_a_plan_keeps_its_epoch_and_goes_stale_only_with_its_source(archive):
    file, stored = archive / "archive.dq", json.loads((archive / "plan/plan.json").read_bytes())
    file.write_text("(: a comment :)" + file.read_text().replace("$parts", "$count"))
    assert plan_for(file, archive / "plan").plan.epoch == stored["epoch"]
    file.write_text(file.read_text().replace("PT60S", "PT61S"))
    with pytest.raises(Error, match="was not made from"):
        plan_for(file, archive / "plan")


def test_the_digests_of_a_plan_are_computed_as_format_1_did(tmp_path):
    write_plan(FIXTURES / "format-1-cuts/runs.dq", tmp_path, hosts=1)
    folder = PlanFolder(tmp_path)
    assert format_1.layout_epoch(folder.application, folder.plan) == "a2aab121e08d"
    assert format_1.source_digest(folder.application.program) == "cd6cd73c10fa"


def test_every_kind_of_expression_is_printed_as_format_1_did():
    """The digests come from the release. A printer that writes other text must leave the old one to `format_1`."""
    application = load_application(FIXTURES / "keys.dq")
    kinds = {kind for kind in vars(ast).values() if isinstance(kind, type) and issubclass(kind, ast.Expr)}
    assert kinds - {type(node) for node in ast.walk(application.program)} == {ast.Expr}
    stored = PrintedDigests(
        {
            "branches": "744a24cb1656886c",
            "functions": "8a265980292d7ea2",
            "loops": "e0e6d2df383a5e85",
            "maps": "0d06d719bd272c16",
            "nodes": "1c3310c46b904ac7",
            "operators": "42cac2c5ef845518",
            "paths": "bf74659f7c5ffb4f",
            "types": "b7b6b40471d302aa",
            "windows": "34b53f96e973f45e",
        }
    )
    assert format_1.differences(stored, application, {}).cuts == set()
    assert format_1.source_digest(application.program) == "36e8151d4222"


def test_a_stopped_folder_takes_a_message_and_is_then_of_the_present_format(archive):
    file, data = archive / "archive.dq", archive / "embedded"
    (archive / "payment.xml").write_text('<payment account="zoë">1</payment>', encoding="utf-8")
    run("demaq", "send", file, "payments", archive / "payment.xml", "--data", data)
    with closing(Database(data, read_only=True)) as database:
        assert json.loads(database.store(None).get(RowKind.CHECKPOINT))["version"] == FORMAT_VERSION
    with demaq.open(file, data) as app:
        app.drain()
        assert app.messages("totals")[-1].xml == '<total account="zoë" rate="1.2">13.75</total>'


def test_steps_are_chained_from_the_stored_version_on(monkeypatch):
    steps = {1: {Stored.PLAN: lambda data: data + b"a"}, 2: {}, 3: {Stored.PLAN: lambda data: data + b"c"}}
    monkeypatch.setattr(upgrades, "_STEPS", steps)
    monkeypatch.setattr(upgrades, "FORMAT_VERSION", 4)
    assert [upgrade(Stored.PLAN, version, b"", "it") for version in (1, 2)] == [b"ac", b"c"]


@pytest.mark.parametrize("kind", Stored)
def test_a_later_format_is_refused_by_name(kind):
    later = FORMAT_VERSION + 1
    with pytest.raises(FormatMismatch, match=f"it is in format {later}, but this Demaq reads format {FORMAT_VERSION}"):
        upgrade(kind, later, b"", "it")
