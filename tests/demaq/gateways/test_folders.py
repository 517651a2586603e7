import base64
import errno
import os
import stat
import sys
import time
from pathlib import Path

import pytest
from lxml import etree

from demaq.client.embedded.outbox import EmbeddedOutbox
from demaq.gateways.core.ingress import Ingress
from demaq.gateways.file import finished_files
from demaq.gateways.file import watcher as folders
from tests.demaq.gateways.running import embedded
from tests.support.files import live_files
from tests.support.waiting import eventually
from topology.files import claims
from topology.formats.messages import derived_id

APP = """
    declare option qs:max-message-bytes "1000";
    create queue dropped kind incoming mode persistent interface "file" folder "in";
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "STILL_SECONDS", 0.02)
    monkeypatch.setattr(folders, "ORPHAN_SECONDS", 0.1)
    monkeypatch.setattr(finished_files, "STILL_SECONDS", 0.02)
    monkeypatch.setattr(finished_files, "BROKEN_SECONDS", 0.3)
    (tmp_path / "app.dq").write_text(APP)
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def watching(folder):
    return embedded(folder.parent / "app.dq", folder.parent / "data")


def names(running):
    return [message.properties["filename"] for message in running.settled("dropped")]


def test_files_go_in_the_order_of_their_names_and_others_stay(folder):
    others = {"notes.txt", ".hidden.xml", "c.xml.part"}
    for name in ("b.XML", "a é.xml", *others):
        (folder / name).write_text("<a/>")
    (folder / "link.xml").symlink_to(folder / "notes.txt")
    with watching(folder) as running:
        eventually(lambda: {file.name for file in folder.iterdir()} == {*others, "link.xml"})
        assert names(running) == ["a é.xml", "b.XML"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open")
def test_a_writer_may_pause_for_longer_than_a_broken_file_waits(folder):
    with watching(folder) as running, (folder / "slow.xml").open("wb", buffering=0) as file:
        file.write(b"<slow>")
        time.sleep(4 * finished_files.BROKEN_SECONDS)
        file.write(b"</slow>")
        assert eventually(lambda: running.app.messages("dropped"))[0].body == b"<slow></slow>"
        assert not running.settled("errors")


def test_a_file_that_is_written_in_parts_is_taken_whole(hub):
    path = hub.folder / "in" / "parts.xml"
    path.write_text("<parts>")
    time.sleep(4 * folders.STILL_SECONDS)
    with path.open("a") as file:
        file.write("</parts>")
    eventually(lambda: "<parts/>" in [message.xml for message in hub.app.messages("dropped")])


def test_refused_files_are_errors_and_are_not_lost(folder):
    (folder / "broken.xml").write_bytes(b"<a>\xff")
    (folder / "large.xml").write_text(f"<a>{' ' * 1000}</a>")
    (folder / "sound.xml").write_text("<a/>")
    with watching(folder) as running:
        eventually(lambda: {file.name for file in folder.iterdir()} == {"too-large", "not-well-formed"})
        broken, large = (etree.fromstring(error.body) for error in running.settled("errors"))
        assert names(running) == ["sound.xml"]
    assert (broken.get("code"), base64.b64decode(broken.findtext("message"))) == ("DQMS0001", b"<a>\xff")
    [aside] = folder.rglob("broken.xml")
    assert aside.read_bytes() == b"<a>\xff"
    assert f"moved to {aside.relative_to(folder)}" in broken.findtext("description")
    assert large.get("code") == "DQMS0002"
    assert [file.stat().st_size for file in folder.rglob("large.xml")] == [1007]


def test_a_crash_between_enqueueing_and_removing_doubles_nothing(folder, monkeypatch):
    def fail(*_):
        raise OSError("the process has died")

    (folder / "a.xml").write_text("<a/>")
    with monkeypatch.context() as patch:
        patch.setattr(folders.FolderWatcher, "_remove", fail)
        with watching(folder) as running:
            eventually(lambda: names(running))
    assert list(folder.rglob("a.xml"))
    with watching(folder) as running:
        eventually(lambda: not list(folder.iterdir()))
        assert names(running) == ["a.xml"]
        (folder / "a.xml").write_text("<a/>")
        eventually(lambda: names(running) == ["a.xml", "a.xml"])


def leave_claim(folder, queue, id, *file_names):
    claim = folder / f".demaq-{derived_id(queue)[:8]}-{id * 32}"
    claim.mkdir()
    for name in file_names:
        (claim / name).write_text("<a/>")


def test_claims_that_were_left_go_first_and_in_the_order_of_their_files(folder):
    leave_claim(folder, "dropped", "f", "1.xml", "3.old")
    leave_claim(folder, "dropped", "0", "2.xml", "4.xml")
    leave_claim(folder, "dropped", "7")
    (folder / "0.xml").write_text("<a/>")
    with watching(folder) as running:
        eventually(lambda: not list(folder.iterdir()))
        assert names(running) == ["1.xml", "2.xml", "3.old", "4.xml", "0.xml"]
        assert running.settled("dropped")[0].id == derived_id(f".demaq-{derived_id('dropped')[:8]}-{'f' * 32} '1.xml'")


def test_an_orderly_stop_leaves_no_claim_and_the_order_goes_on(folder, monkeypatch):
    monkeypatch.setattr(folders, "_BATCH_FILES", 3)
    expected = [f"{n:03}.xml" for n in range(300)]
    for name in expected:
        (folder / name).write_text("<a/>")
    with watching(folder):
        eventually(lambda: not (folder / expected[0]).exists())
    assert not claims.all_claims(folder)
    with watching(folder) as running:
        eventually(lambda: not list(folder.iterdir()))
        assert names(running) == expected


def test_files_that_another_gateway_claims_meanwhile_keep_their_turn(folder, monkeypatch):
    def race(folder, queue):
        (folder / "2.xml").rename(new_claim(folder, queue) / "2.xml")
        return new_claim(folder, queue)

    new_claim = claims.new_claim
    monkeypatch.setattr(claims, "new_claim", race)
    for name in ("1.xml", "2.xml", "3.xml"):
        (folder / name).write_text("<a/>")
    with watching(folder) as running:
        eventually(lambda: not list(folder.iterdir()))
        assert names(running) == ["1.xml", "2.xml", "3.xml"]


def test_the_claims_of_a_queue_that_has_gone_are_adopted_if_they_match(folder):
    leave_claim(folder, "former", "0", "a.xml", "b.csv")
    with watching(folder) as running:
        eventually(lambda: not live_files(folder, "**/a.xml"))
        assert names(running) == ["a.xml"]
    assert [file.name for file in claims.claimed_files(folder, "former")] == ["b.csv"]


def test_released_claims_become_visible_and_are_not_taken_again(folder):
    leave_claim(folder, "former", "1", "b.xml")
    leave_claim(folder, "former", "2", "a.xml", "b.xml")
    leave_claim(folder, "other", "3", "c.xml")
    released = claims.release_claims(folder, "former")
    assert sorted(released) == sorted(folder.glob("dropped/*/*.xml"))
    assert [file.name for file in released] == ["a.xml", "b.xml", "b.xml"]
    assert [claims.is_claim_of(claim, "other") for claim in claims.all_claims(folder)] == [True]
    assert claims.release_claims(folder / "missing", "former") == []


def test_what_a_stalled_writer_adds_later_is_kept(folder, monkeypatch):
    monkeypatch.setattr(finished_files, "_STALLED_SECONDS", 0.1)
    with watching(folder) as running, (folder / "slow.xml").open("wb", buffering=0) as file:
        file.write(b"<slow>")
        eventually(lambda: running.app.messages("errors") and not claims.all_claims(folder))
        file.write(b"</slow>")
    assert [file.read_bytes() for file in folder.glob("not-well-formed/*/slow.xml")] == [b"<slow></slow>"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_claim_is_synced_before_its_files_are_enqueued(folder, monkeypatch):
    def note_sync(descriptor):
        events.append(Path(f"/proc/self/fd/{descriptor}").readlink())

    async def note_admission(*arguments):
        events.extend(["admit", *claims.all_claims(folder)])
        await admit(*arguments)

    events, admit = [], Ingress.admit
    with watching(folder) as running:
        monkeypatch.setattr(os, "fsync", note_sync)
        monkeypatch.setattr(Ingress, "admit", note_admission)
        (folder / "a.xml").write_text("<a/>")
        eventually(lambda: names(running))
    assert events[:4] == [events[3], folder, "admit", events[0]]


COPYING = """
    create queue dropped kind incoming mode persistent interface "file" folder "in";
    create queue copied kind outgoing mode persistent interface "file" folder "out";
    create rule copy for dropped enqueue message . into copied with filename value "day/pick.xml";
"""


def copies(folder):
    return sorted(file.name for file in folder.parent.glob("out/day/*.xml"))


def test_a_mount_that_cannot_sync_a_folder_is_no_failure(folder, monkeypatch):
    def sync_files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    (folder.parent / "app.dq").write_text(COPYING)
    monkeypatch.setattr(os, "fsync", sync_files_only)
    (folder / "a.xml").write_text("<a/>")
    with watching(folder):
        eventually(lambda: copies(folder))
    with watching(folder) as running:
        assert (names(running), running.settled("errors")) == (["a.xml"], [])


def test_equal_messages_are_two_files_and_a_repeated_delivery_is_none(folder, monkeypatch):
    try:
        os.setxattr(folder, "user.test", b"")
    except (AttributeError, OSError):
        pytest.skip("the file system has no extended attributes")
    (folder.parent / "app.dq").write_text(COPYING)
    for name in ("a.xml", "b.xml"):
        (folder / name).write_text("<pick/>")
    with monkeypatch.context() as patch:
        patch.setattr(EmbeddedOutbox, "settle", lambda *_: None)
        with watching(folder):
            eventually(lambda: len(copies(folder)) == 2)
    (folder / "c.xml").write_text("<pick/>")
    with watching(folder) as running:
        eventually(lambda: len(running.app.messages("copied")) == 3)
        later = [f"pick.{message.id}.xml" for message in running.app.messages("copied")[1:]]
        eventually(lambda: later[1] in copies(folder))
    assert copies(folder) == sorted(["pick.xml", *later])


def test_a_file_is_named_by_its_property_or_its_id_and_replaces_no_other(hub):
    out = hub.folder / "out"
    requests = ['<written name="día/r.xml"><one/></written>', '<written name="día/r.xml"><two/></written>']
    ids = [hub.outcome("written", hub.send("relay", body)).id for body in (*requests, "<written><three/></written>")]
    eventually((out / f"{ids[2]}.xml").exists)
    assert {str(file.relative_to(out)): file.read_text() for file in out.rglob("*.*")} == {
        "día/r.xml": "<one/>",
        f"día/r.{ids[1]}.xml": "<two/>",
        f"{ids[2]}.xml": "<three/>",
    }


@pytest.mark.parametrize("name", ["../escaped.xml", "{}/escaped.xml", "link/escaped.xml", "..\\x", ".", "", "x" * 300])
def test_a_message_cannot_name_a_path_outside_its_folder(hub, name):
    link = hub.folder / "out" / "link"
    link.symlink_to(hub.folder)
    error = hub.error(hub.send("relay", f'<written name="{name.format(hub.folder)}"><a/></written>'))
    link.unlink()
    assert (error.get("code"), error.get("queue")) == ("DQGW0001", "written")
    assert not (hub.folder / "escaped.xml").exists()


@pytest.mark.parametrize("name", [".xml", "día/.r.xml", ".ssh/config"])
def test_a_message_cannot_name_a_hidden_file(hub, name):
    error = hub.error(hub.send("relay", f'<written name="{name}"><a/></written>'))
    assert "does not name a visible file" in error.findtext("description")
    assert not (hub.folder / "out" / name).exists()
