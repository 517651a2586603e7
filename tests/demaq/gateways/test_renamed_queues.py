"""The gateways of a renamed queue know its callers' keys, its former path, its mails and its claimed files."""

import smtplib
from email.message import EmailMessage

import pytest

import demaq
from demaq.gateways.file import watcher
from demaq.tools.broker import free_port
from tests.demaq.gateways.running import embedded
from tests.demaq.gateways.test_idempotency import ANN, BOB, FOR_ANN, send
from tests.support.renames import renamed
from tests.support.waiting import eventually
from topology.files.claims import new_claim

ASKS = """
create queue asks kind incoming mode persistent response replies interface "http" timeout "PT1H";
create queue replies kind outgoing mode transient;
create rule reply for asks enqueue message <reply of="{/*/@who}" n="{count(qs:queue('asks')) - 1}"/> into replies;
"""
NAMES = {"asks": "questions", "replies": "answers"}


def running(folder, source):
    (folder / "app.dq").write_text(source)
    return embedded(folder / "app.dq", folder / "data")


def test_keys_and_replies_outlast_the_clause_and_the_former_path_does_not(tmp_path):
    with running(tmp_path, ASKS) as app:
        assert send(app, "asks", ANN) == FOR_ANN
    with running(tmp_path, renamed(ASKS, NAMES)) as app:
        assert [send(app, path, ANN) for path in ("questions", "asks", "asks/")] == [FOR_ANN] * 3
        assert send(app, "questions", BOB) == (422, "DQGW0013")
    with running(tmp_path, renamed(ASKS, NAMES, keeps_clause=False)) as app:
        assert send(app, "questions", ANN) == FOR_ANN
        assert send(app, "asks", ANN)[0] == 404
        assert len(app.settled("questions")) == 1
    again = renamed(ASKS, NAMES, keeps_clause=False) + "create queue asks kind incoming mode persistent;"
    with running(tmp_path, again) as app:
        assert send(app, "asks", ANN)[0] == 202
        assert len(app.settled("asks")) == 1


def test_if_both_names_have_taken_requests_each_path_knows_its_keys(tmp_path):
    new = """create queue questions kind incoming mode transient response replies interface "http" timeout "PT1H";
        create queue replies kind outgoing mode transient; create queue seen kind basic mode persistent;
        create rule reply for questions (enqueue message . into replies, enqueue message . into seen);"""
    old = """create queue asks kind incoming mode transient response replies interface "http" timeout "PT1H";
        create rule pass for asks enqueue message . into questions;"""
    with running(tmp_path, new + old) as app:
        first = [send(app, "asks", ANN), send(app, "questions", BOB)]
        assert [status for status, _ in first] == [200, 200]
    for _ in ("the migration", "a later start"):
        with running(tmp_path, new.replace("queue questions", "queue questions formerly asks")) as app:
            assert [send(app, "asks", ANN), send(app, "questions", BOB)] == first
            assert len(app.settled("seen")) == 2


def test_a_reply_that_was_kept_under_the_former_name_can_be_erased(tmp_path):
    with running(tmp_path, ASKS) as app:
        assert send(app, "asks", ANN) == FOR_ANN
    with running(tmp_path, renamed(ASKS, NAMES)) as app:
        [reply] = app.client.kept_replies()
        assert (reply.queue, app.client.erase_replies([reply.id])) == ("answers", 1)
        assert send(app, "questions", ANN)[0] == 410


def test_a_former_path_yields_to_a_declared_one_and_needs_the_default_path(tmp_path):
    source = """create queue a formerly x kind incoming mode persistent;
        create queue b formerly y kind incoming mode persistent interface "http" path "/queues/x";"""
    with running(tmp_path, source) as app:
        app.send("x", "<m/>")
        assert [len(app.settled(queue)) for queue in "ab"] == [0, 1]
        assert app.post("/queues/y", "<m/>").status == 404


def test_a_repeated_mail_is_known_after_the_rename(tmp_path):
    port, mail = free_port(), EmailMessage()
    mail["Message-ID"] = "<1@example.org>"
    mail.set_content("<order/>")
    source = f'create queue orders kind incoming mode persistent interface "smtp" port {port};'
    for text, queue in ((source, "orders"), (renamed(source, {"orders": "sales"}), "sales")):
        with running(tmp_path, text) as app, smtplib.SMTP("127.0.0.1", port) as smtp:
            smtp.send_message(mail, "ann@example.org", "shop@example.org")
            assert len(app.settled(queue)) == 1


def test_claimed_files_are_taken_at_once_or_counted_if_the_folder_changes_too(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "ORPHAN_SECONDS", 10**6)
    source = 'create queue orders kind incoming mode persistent interface "file" folder "in";'
    with running(tmp_path, source):
        pass
    (new_claim(tmp_path / "in", "orders") / "a.xml").write_text("<a/>")
    source = renamed(source, {"orders": "sales"})
    with pytest.raises(demaq.Error, match="1 claimed file of sales"), running(tmp_path, source.replace('"in"', '"o"')):
        pass
    with running(tmp_path, source) as app:
        eventually(lambda: not any((tmp_path / "in").iterdir()))
        assert [message.xml for message in app.settled("sales")] == ["<a/>"]
