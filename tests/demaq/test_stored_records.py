"""`export`, `dismiss` and `backup`, as typed."""

import hashlib
import json
import threading
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

import demaq
from tests.demaq.test_on_call import ask, typed
from tests.support.applications import InFolder, OnKafka
from tests.support.deployments import Deployed
from tests.support.files import files_in, live_files_holding
from tests.support.waiting import eventually
from topology.formats.commands import Dismiss
from workers.embedded.opening import open_embedded

SHOP = """
    create queue orders kind incoming mode persistent;
    create queue letters kind incoming mode persistent;
    create queue purges kind incoming mode transient;
    create queue bills kind basic mode transient;
    create slicing byShop queue orders value /order/@shop;
    create rule bill for orders enqueue message <bill sum="{xs:integer(/order/@sum)}"/> into bills;
    create rule purge for purges delete message qs:queue("letters")[*/@draft];
"""
LETTERS = [
    '<?xml version="1.0" encoding="UTF-16"?>\r\n<letter  to="Åsa"/>'.encode("utf-16"),
    b"\xef\xbb\xbf<!-- signed --><letter>&#65;</letter>\r\n",
    b"<letter/>",
]


class Shop:
    """An application with the arguments that name it. Embedded, the commands find its folder stopped."""

    def __init__(self, place, running=None):
        self.place, self._running = place, running

    def send(self, queue, body, *options):
        (sent,) = ask("send", self.place, queue, *options, input=body)
        self.drain()
        return sent["id"]

    def drain(self):
        if self._running:
            self._running.client.drain(60)
        else:
            with demaq.open(self.place[0], data=self.place[2]) as app:
                app.drain()

    def export(self, out, *arguments):
        typed("export", *self.place, *arguments, "--out", out)
        index = [json.loads(line) for line in (out / "index.jsonl").read_text().splitlines()]
        assert sorted(file.name for file in out.iterdir()) == [*(entry["file"] for entry in index), "index.jsonl"]
        return index, [(out / entry["file"]).read_bytes() for entry in index]

    def states(self, key):
        errors = (found["error"] for found in ask("history", self.place, "byShop", key) if found["error"])
        return [(error["dismissed"], error["retried"]) for error in errors]


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def shop(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    if request.param == "embedded":
        InFolder(SHOP, folder).close()
        yield Shop([folder / "app.dq", "--data", folder / "data"])
    else:
        bootstrap = request.getfixturevalue("bootstrap")
        with Deployed(SHOP, folder, bootstrap) as deployed, closing(OnKafka(deployed)) as running:
            deployed.start_workers()
            yield Shop([deployed.plan_folder, "--bootstrap", bootstrap], running)


def test_an_export_has_the_original_bytes_and_an_index(shop, tmp_path):
    shop.send("letters", b'<letter draft="yes"/>')
    ids = [shop.send("letters", body, "--property", "filename=../x") for body in LETTERS]
    shop.send("purges", b"<purge/>")
    index, bodies = shop.export(tmp_path / "new/archive", "letters")
    assert bodies == LETTERS and [entry["id"] for entry in index] == ids
    assert [entry["sha256"] for entry in index] == [hashlib.sha256(body).hexdigest() for body in LETTERS]
    assert index[0]["properties"] == {"correlation": ids[0], "filename": "../x"}
    assert (tmp_path / "new/archive").stat().st_mode & 0o077 == 0

    second = datetime.fromisoformat(index[1]["time"]).astimezone(timezone(timedelta(hours=-5))).isoformat()
    (tmp_path / "empty").mkdir()
    assert shop.export(tmp_path / "empty", "letters", "--until", second)[1] == LETTERS[:1]
    assert shop.export(tmp_path / "later", "letters", "--since", second, "--until", "2999-01-01")[1] == LETTERS[1:]
    assert shop.export(tmp_path / "none", "letters", "--until", "2001-01-01") == ([], [])


def test_a_slice_is_exported_with_its_errors(shop, tmp_path):
    for order in ('<order shop="a" sum="1"/>', '<order shop="b" sum="2"/>', '<order shop="a" sum="x"/>'):
        shop.send("orders", order)
    index, bodies = shop.export(tmp_path / "a", "byShop", "a")
    assert [(entry["queue"], entry["keys"]) for entry in index] == [*[("orders", {"byShop": "a"})] * 2, ("errors", {})]
    assert bodies[0] == b'<order shop="a" sum="1"/>' and b"FORG0001" in bodies[2]


def test_an_export_that_is_refused_leaves_nothing(shop, tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/mine.txt").write_text("mine")
    before = files_in(tmp_path)
    for arguments, problem in [
        (["letters", "--out", tmp_path / "taken"], "not an empty folder"),
        (["letters", "--out", tmp_path / "taken/mine.txt/out"], "cannot write"),
        (["leters", "--out", tmp_path / "out"], "did you mean letters"),
        (["bills", "--out", tmp_path / "out"], "keeps no history"),
        (["byShop", "--out", tmp_path / "out"], "give the key"),
    ]:
        with pytest.raises(demaq.Error, match=problem):
            typed("export", *shop.place, *arguments)
    for period in (["--since", "01/02/2026"], ["--since", "2026-01-31", "--until", "2026-01-31"]):
        typed("export", *shop.place, "letters", *period, "--out", tmp_path / "out", status=2)
    assert files_in(tmp_path) == before and [entry.name for entry in tmp_path.iterdir()] == ["taken"]


@pytest.mark.parametrize("is_stopped", [True, False], ids=["in a stopped folder", "unread in an inbox"])
def test_a_dismissal_outlasts_a_migration_that_comes_before_any_task_has_run(is_stopped, tmp_path):
    def open_keys():
        return [found["error"]["keys"]["byShop"] for found in ask("history", target, "errors", "--failed")]

    with closing(InFolder(SHOP, tmp_path)) as place:
        place.send("orders", '<order shop="c" sum="x"/>', '<order shop="d" sum="x"/>')
        first = place.client.messages("errors")[0].id
    target = [place.app_file, "--data", place.data]
    if is_stopped:
        typed("dismiss", *target, first)
        assert open_keys() == ["d"]
    else:
        with closing(open_embedded(place.app_file, place.data)) as runtime:
            runtime.submit([Dismiss((first,))])
        assert open_keys() == ["c", "d"]
    place.app_file.write_text(SHOP.replace("/order/@shop", "upper-case(/order/@shop)"))
    with demaq.open(place.app_file, data=place.data) as app:
        app.drain()
    assert open_keys() == ["D"]


def test_a_dismissed_error_is_closed_and_can_still_be_retried_by_its_id(shop):
    def open_errors():
        return sum(kind["count"] for kind in ask("status", shop.place)[0]["errors"])

    first, _, _ = (shop.send("orders", f'<order shop="{key}" sum="x"/>') for key in "ccd")
    before = open_errors()
    typed("dismiss", *shop.place, status=2)
    assert [found["outcome"] for found in ask("dismiss", shop.place, "--key", "c", "--dry-run")] == [
        "would-dismiss"
    ] * 2
    shop.drain()
    assert open_errors() == before

    assert typed("dismiss", *shop.place, "--key", "c", "--rule", "bill").stdout.count("dismissed ") == 2
    shop.drain()
    assert open_errors() == before - 2 and shop.states("c") == [(True, False)] * 2
    assert "[dismissed] FORG0001" in typed("history", *shop.place, "byShop", "c").stdout
    assert ask("history", shop.place, "byShop", "c", "--failed") == ask("retry", shop.place, "--key", "c") == []
    assert typed("dismiss", *shop.place, first).stdout.startswith("already dismissed")

    assert [found["outcome"] for found in ask("retry", shop.place, first)] == ["enqueued"]
    shop.drain()
    assert shop.states("c") == [(False, True), (True, False), (False, False)] and shop.states("d") == [(False, False)]


LEDGER = """
    create queue transfers kind incoming mode persistent;
    create queue entries kind basic mode persistent;
    create queue waits kind echo mode transient response entries;
    create rule book for transfers (
      enqueue message <debit>{/*/@n}</debit> into entries, enqueue message <credit>{/*/@n}</credit> into entries,
      enqueue message <late>{/*/@n}</late> into waits with delay value xs:dayTimeDuration("P1D"));
"""


def test_a_backup_of_a_busy_folder_holds_all_that_was_acknowledged_and_whole_transactions(tmp_path):
    (source := tmp_path / "ledger.dq").write_text(LEDGER)
    acknowledged, is_done, marks = [], threading.Event(), []
    with demaq.open(source, data=tmp_path / "data") as app:

        def write():
            while not is_done.wait(0.002) and len(acknowledged) < 2000:
                acknowledged.append(app.send("transfers", f'<transfer n="{len(acknowledged)}"/>'))

        (writer := threading.Thread(target=write)).start()
        try:
            for number in range(3):
                eventually(lambda: len(acknowledged) > 20 * (len(marks) + 1))
                marks.append(len(acknowledged))
                typed("backup", source, "--data", tmp_path / "data", "--out", tmp_path / f"copy{number}")
        finally:
            is_done.set()
            writer.join()
    for number, least in enumerate(marks):
        with demaq.open(source, data=tmp_path / f"copy{number}") as copy:
            copy.drain()
            ids = [message.id for message in copy.messages("transfers")]
            assert len(ids) >= least and ids == acknowledged[: len(ids)]
            assert len(copy.messages("entries")) == 2 * len(ids)
            copy.advance(86_401)
            copy.drain()
            assert len(copy.messages("entries")) == 3 * len(ids)


def test_a_backup_changes_no_file_and_holds_nothing_that_was_deleted(tmp_path):
    secret = hashlib.sha256(b"a text that compression leaves as it is").hexdigest()
    with closing(InFolder(SHOP, tmp_path)) as place:
        place.send("letters", f'<letter draft="{secret}"/>', f'<letter kept="{secret[::-1]}"/>')
        place.send("purges", "<purge/>")
        assert live_files_holding(place.data, "**/*.log", secret.encode())
    before = files_in(place.data)
    typed("backup", place.app_file, "--data", place.data, "--out", tmp_path / "copy")
    assert files_in(place.data) == before
    content = b"".join(content for content, _ in files_in(tmp_path / "copy").values())
    assert secret[::-1].encode() in content and secret.encode() not in content


def test_a_backup_is_refused_with_the_reason(tmp_path):
    InFolder(SHOP, tmp_path).close()
    for app, data, out, problem in [
        ("app.dq", "nothing", "copy", "is no data folder"),
        ("other.dq", "data", "copy", "holds the application app"),
        ("app.dq", "data", "data/copy", "lies inside"),
        ("app.dq", "data", "app.dq", "not an empty folder"),
        ("data", "data", "copy", "name APP.dq"),
    ]:
        with pytest.raises(demaq.Error, match=problem):
            typed("backup", tmp_path / app, "--data", tmp_path / data, "--out", tmp_path / out)
    assert not (tmp_path / "copy").exists()
