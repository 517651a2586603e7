"""Formats, archives and the option `archive` of local folders."""

import base64
import errno
import gzip
import os
import sys
import tarfile
import time
import zipfile
from pathlib import Path, PurePosixPath

import pytest

from demaq.gateways.core.ingress import Ingress
from demaq.gateways.file import finished_files, watcher
from demaq.gateways.file.folders.base import NewFile
from demaq.gateways.file.folders.local import LocalFolder
from tests.demaq.gateways.file_queues import (
    INCOMING,
    OUTGOING,
    contents,
    errors,
    listing,
    put,
    shorten_waits,
    started,
    taken,
    write,
)
from tests.demaq.gateways.packing import zipped
from tests.support.waiting import eventually
from topology.messages.retries import failed_message
from topology.payloads.retrying import decoded_again

SMALL = 'declare option qs:max-message-bytes "1000";'
ROW = '<csv><row><cell name="a">1</cell><cell name="b">é</cell></row></csv>'

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open or was renamed")


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    shorten_waits(monkeypatch)
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def count_scans(monkeypatch):
    scans, entries = [], LocalFolder.entries
    monkeypatch.setattr(LocalFolder, "entries", lambda *arguments: scans.append(1) or entries(*arguments))
    return scans


def test_the_format_chooses_the_files_and_refused_ones_are_kept(inbox):
    broken, wide = b'a,b\n"1', "a,b\n" + "1,2\n" * 100
    packed = zipped({"c.csv": "a,b\n1,é", "notes.txt": "a,b\n1,é"})
    put(inbox, {"a.CSV": "a;b\r\n1;é\r\n".encode("utf-16"), "b.csv": broken, "c.zip": packed, "d.csv": wide})
    put(inbox, {"e.xml": "<a/>"})
    with started(inbox.parent, f'{SMALL} {INCOMING} folder "in" format "csv" unpack "yes";') as running:
        eventually(lambda: listing(inbox) == ["e.xml", "not-well-formed", "too-large"])
        assert taken(running) == [("a.CSV", ROW), ("c.csv", ROW)]
        undecodable, note, large = errors(running)
        retried = decoded_again([*running.client.messages("errors")][1], running.client.compiled)
        assert failed_message(retried).body.decode() == ROW
    assert base64.b64decode(undecodable.findtext("message")) == broken
    assert note.get("code") == "DQGW0025"
    assert large.get("code") == "DQMS0002"
    assert [file.read_bytes() for file in sorted(inbox.glob("*/*/*"))] == [broken, wide.encode()]


@on_linux
def test_half_of_a_csv_file_waits_as_long_as_it_is_open(inbox, monkeypatch, caplog):
    monkeypatch.setattr(finished_files, "_STALLED_SECONDS", 0.3)
    with started(inbox.parent, f'{INCOMING} folder "in" format "csv";') as running:
        with (inbox / "a.csv").open("wb", buffering=0) as file:
            file.write(b"a,b\n1,")
            eventually(lambda: "still open for writing" in caplog.text)
            file.write("é".encode())
        assert eventually(lambda: taken(running)) == [("a.csv", ROW)]


@on_linux
def test_a_csv_file_is_taken_early_only_if_it_is_old_or_was_renamed_and_overtakes_none(inbox, monkeypatch):
    def names_after_some_scans():
        scans.clear()
        eventually(lambda: len(scans) > 5)
        return [name for name, _ in taken(running)]

    monkeypatch.setattr(finished_files, "BROKEN_SECONDS", 10**6)
    monkeypatch.setattr(finished_files, "time", lambda: time.time() + 10**7)
    scans = count_scans(monkeypatch)
    (inbox / "a.csv").write_text("a,b\n1,é")
    with started(inbox.parent, f'{INCOMING} folder "in" format "csv" unpack "yes";') as running:
        eventually(lambda: taken(running))
        (inbox / "b.csv").write_text("a,b\n1,")
        put(inbox, {"c.csv": "a,b\n1,é", "d.csv.gz": gzip.compress("a,b\n1,é".encode())})
        assert names_after_some_scans() == ["a.csv"]
        put(inbox, {"b.csv": "a,b\n1,é"})
        eventually(lambda: not listing(inbox))
        assert taken(running) == [(f"{name}.csv", ROW) for name in "abcd"]


@pytest.mark.parametrize(
    ("pattern", "names", "refused", "left"),
    [
        ("day-*.csv", ["day-1.csv", "a.csv", "b.dat"], ["notes.txt", "day-5.csv"], ["day-4.txt.gz", "other.zip"]),
        ("*.zip", ["a.csv", "b.dat", "c.csv"], ["notes.txt"], ["day-1.csv.gz", "day-4.txt.gz", "day-5.csv.gz"]),
    ],
)
def test_a_pattern_takes_the_archives_of_its_files_but_no_note_in_them(inbox, pattern, names, refused, left):
    row, tar = "a,b\n1,é".encode(), tarfile.TarInfo("a.csv").tobuf()
    put(inbox, {"day-1.csv.gz": gzip.compress(row), "day-2.zip": zipped({"a.csv": row, "notes.txt": row})})
    put(inbox, {"day-3.zip": zipped({"b.dat": row}), "day-4.txt.gz": gzip.compress(row)})
    put(inbox, {"day-5.csv.gz": gzip.compress(tar), "other.zip": zipped({"c.csv": row})})
    with started(inbox.parent, f'{INCOMING} folder "in" format "csv" unpack "yes" pattern "{pattern}";') as running:
        eventually(lambda: listing(inbox) == left)
        assert taken(running) == [(name, ROW) for name in names]
        found = errors(running)
    assert [error.get("code") for error in found] == ["DQGW0025"] * len(refused)
    assert all(f"member {name} " in error.findtext("description") for name, error in zip(refused, found, strict=True))


@pytest.mark.parametrize(
    ("options", "name", "whole"),
    [
        ('format "json"', "a.json", b'{"a": 1}'),
        ('unpack "yes"', "a.zip", zipped({"a.xml": "<a/>"})),
        ('unpack "yes" format "text"', "a.txt.gz", gzip.compress(b"a")),
    ],
    ids=["json", "zip", "gzip"],
)
def test_a_file_that_shows_its_end_is_taken_as_soon_as_it_has_it(inbox, monkeypatch, options, name, whole):
    monkeypatch.setattr(finished_files, "BROKEN_SECONDS", 10**6)
    scans = count_scans(monkeypatch)
    put(inbox, {name: whole[:-3]})
    with started(inbox.parent, f'{INCOMING} folder "in" {options};') as running:
        eventually(lambda: len(scans) > 5)
        put(inbox, {name: whole})
        eventually(lambda: not listing(inbox))
        assert (len(taken(running)), errors(running)) == (1, [])


def test_settle_takes_the_place_of_the_usual_wait(inbox, monkeypatch):
    monkeypatch.setattr(finished_files, "BROKEN_SECONDS", 10**6)
    put(inbox, {"any.name": b"\0\1"})
    with started(inbox.parent, f'{INCOMING} folder "in" format "binary" settle "0.05";') as running:
        [message] = eventually(lambda: running.settled("taken"))
    assert (message.properties["filename"], message.xml) == ("any.name", "<binary>AAE=</binary>")


def test_members_become_messages_and_bad_ones_lose_and_block_nothing(inbox):
    mixed = zipped({"z.xml": "<z/>", "../../up.xml": "<up/>", "day/m.ubl": "<m/>", "scan.pdf": b"%PDF\xff"})
    large, cut = zipped({"l.xml": f"<l>{' ' * 1000}</l>", "s.xml": "<s/>"}), zipped({"x.xml": "<x/>"})[:-9]
    put(inbox, {"1.zip": mixed, "2.zip": cut, "3.zip": large, "4.xml.gz": gzip.compress(b"<g/>"), "5.xml": "<p/>"})
    with started(inbox.parent, f'{SMALL} {INCOMING} folder "in" unpack "yes" archive "in/done";') as running:
        eventually(lambda: listing(inbox) == ["done", "not-well-formed", "too-large"])
        assert [name for name, _ in taken(running)] == ["m.ubl", "up.xml", "z.xml", "s.xml", "4.xml", "5.xml"]
        first = running.settled("taken")[0].properties
        found = {error.get("code"): error for error in errors(running)}
    assert (first["archive"], first["archive.path"]) == ("1.zip", "day/m.ubl")
    assert found.keys() == {"DQMS0001", "DQMS0002", "DQGW0025"}
    assert base64.b64decode(found["DQMS0001"].findtext("message")) == b"%PDF\xff"
    assert "member scan.pdf of file 1.zip" in found["DQMS0001"].findtext("description")
    assert listing(inbox / "done") == ["1.zip", "4.xml.gz", "5.xml"]
    assert [file.read_bytes() for file in sorted(inbox.glob("*/*/*"))] == [cut, large]


def test_a_crash_within_an_archive_doubles_and_loses_no_member(inbox, monkeypatch):
    async def admit_once(ingress, messages):
        if admitted:
            raise OSError("the process has died")
        await admit(ingress, messages)
        admitted.extend(messages)

    admitted, admit, source = [], Ingress.admit, f'{INCOMING} folder "in" unpack "yes" pattern "*.zip";'
    members = [(f"{number // 2}.xml", f"<a>{number}</a>") for number in range(10)]
    monkeypatch.setattr(watcher, "_BATCH_FILES", 3)
    put(inbox, {"a.zip": zipped(members)})
    with monkeypatch.context() as patch:
        patch.setattr(Ingress, "admit", admit_once)
        with started(inbox.parent, source):
            eventually(lambda: len(admitted) == 3)
    with started(inbox.parent, f'declare option qs:max-backlog "1"; {source}') as running:
        eventually(lambda: not listing(inbox))
        assert taken(running) == members


@pytest.mark.parametrize("is_across_file_systems", [False, True])
def test_the_archive_folder_keeps_each_namesake_once(inbox, monkeypatch, is_across_file_systems):
    def rename_within_a_file_system(source, target):
        if is_across_file_systems and Path(target).parent == done:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(source, target)

    def remove_after_a_crash(folder, file):
        if crashes:
            raise crashes.pop()
        remove(folder, file)

    try:
        os.setxattr(inbox, "user.test", b"")
        crashes = [OSError("the process has died")]
    except (AttributeError, OSError):
        crashes = []
    done, rename, remove, name = inbox.parent.resolve() / "done", Path.rename, LocalFolder.remove, "a" * 250 + ".xml"
    monkeypatch.setattr(Path, "rename", rename_within_a_file_system)
    monkeypatch.setattr(LocalFolder, "remove", remove_after_a_crash)
    with started(inbox.parent, f'{INCOMING} folder "in" archive "done";') as running:
        for body in ("<one/>", "<two/>"):
            put(inbox, {name: body})
            eventually(lambda: not listing(inbox))
        assert taken(running) == [(name, "<one/>"), (name, "<two/>")]
    kept = contents(done)
    assert (kept.pop(name), [*kept.values()]) == ("<one/>", ["<two/>"])


def test_a_repeated_delivery_removes_the_draft_that_a_crash_has_left(tmp_path):
    file = NewFile(PurePosixPath("a.xml"), b"<a/>", "1" * 32, is_repeated=True)
    foreign = file._replace(id="2" * 32).new_draft_name()
    put(tmp_path, {file.new_draft_name(): "<a", foreign: "<b"})
    LocalFolder(tmp_path.resolve()).publish(file)
    assert contents(tmp_path) == {"a.xml": "<a/>", foreign: "<b"}


def test_outgoing_files_have_their_format_and_may_be_packed(tmp_path):
    source = f"""{OUTGOING} folder "out" format "csv" pack "zip";
        create queue plain kind outgoing mode persistent interface "file" folder "plain" format "json";
        create queue small kind outgoing mode persistent interface "file" folder "small" pack "gzip";
        create rule copy for requests if (/*/csv) then (
          enqueue message <null xmlns="http://www.w3.org/2005/xpath-functions"/> into plain,
          enqueue message <a/> into small with filename value "a.xml") else ();"""
    with started(tmp_path, source) as running:
        write(running, "day.zip", ROW)
        assert running.error(write(running, "b.csv", "<other/>")).get("code") == "DQGW0001"
        [message] = running.app.messages("plain")
        files = [tmp_path / "out/day.zip", tmp_path / f"plain/{message.id}.json", tmp_path / "small/a.xml.gz"]
        eventually(lambda: all(map(Path.exists, files)))
    with zipfile.ZipFile(files[0]) as archive:
        assert archive.read("day.csv").decode("utf-8-sig").splitlines() == ["a,b", "1,é"]
    assert (files[1].read_text().strip(), gzip.decompress(files[2].read_bytes())) == ("null", b"<a/>")
