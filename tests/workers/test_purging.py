"""A purge takes the bytes of deleted rows out of all of RocksDB's files.

The secrets share no four letters in a row with any other text, so LZ4 leaves the first one in a block as it is.
"""

import os
import shutil
import time
from contextlib import closing

import pytest

import demaq
from tests.support.files import live_files_holding
from tests.support.waiting import eventually
from topology.formats.plan import Address
from workers.store.database import Database, StorageError

KEY, BODY, OTHER = b"zQxKvJwYpG", b"hWqZjXbVkM", b"tNyRfUcLgD"
TASK = Address("main", 0)


def holders(folder, *texts):
    """The kinds of files that hold any of the texts. RocksDB's LOG spells keys in hexadecimal."""
    spellings = [spelling for text in texts for spelling in (text, text.hex().upper().encode())]
    return {file.suffix or file.name.partition("-")[0] for file in live_files_holding(folder, "**", *spellings)}


def write(database, rows):
    store = database.store(TASK)
    store.overlay.update(rows)
    database.commit([store])


def age(folder, seconds):
    os.utime(folder / "rocksdb" / "purged", (time.time() - seconds,) * 2)


def test_a_deleted_row_leaves_the_log_the_tables_the_manifest_and_the_info_log(tmp_path):
    with closing(Database(tmp_path)) as database:
        write(database, {b"a": OTHER * 50, KEY: BODY * 50})
        database._rows.compact_range(None, b"main.0\0" + KEY)
        write(database, {KEY: BODY, b"b": b""})
        write(database, {KEY: None})
        database.store(TASK).ranges.snapshot()
        assert holders(tmp_path, KEY) == {".log", ".sst", "MANIFEST", "LOG"}
        assert holders(tmp_path, BODY) == {".log", ".sst"} and not holders(tmp_path, BODY * 50)
    with closing(Database(tmp_path)) as database:
        database.store(TASK).ranges.snapshot()
        database.purge()
        assert not holders(tmp_path, KEY, BODY) and holders(tmp_path, OTHER) == {".sst"}
        assert dict(database.store(TASK).scan(b"")) == {b"a": OTHER * 50, b"b": b""}


def test_a_purge_does_not_begin_on_a_disk_that_it_would_fill(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    with closing(Database(tmp_path)) as database:
        write(database, {b"a": os.urandom(3 << 20)})
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=66 << 20))
        with pytest.raises(StorageError, match=r"still in the files .* needs 67 MiB of free space"):
            database.purge()
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=68 << 20))
        database.purge()
        assert database.purger.completed == 1


def test_an_empty_database_can_be_purged_again_and_again(tmp_path):
    with closing(Database(tmp_path)) as database:
        for _ in range(3):
            database.purge()
        assert database.purger.completed == 3 and not database.tasks()


def test_it_is_due_twice_in_the_time_if_a_row_was_deleted_however_often_the_process_restarts(tmp_path):
    def run(erase_seconds):
        with closing(Database(tmp_path)) as database:
            database.purger.start_if_due(erase_seconds)
        return database.purger.completed

    with closing(Database(tmp_path)) as database:
        write(database, {KEY: BODY})
        database.purge()
        database.purger.start_if_due(0)
        write(database, {KEY: None})
    assert database.purger.completed == 1
    age(tmp_path, 40_000)
    assert run(100_000) == 0 and holders(tmp_path, BODY)
    age(tmp_path, 60_000)
    assert run(100_000) == 1 and not holders(tmp_path, KEY, BODY)
    assert run(100_000) == 0


def test_what_a_rule_deletes_leaves_the_folder_of_an_idle_application(tmp_path):
    (app_file := tmp_path / "app.dq").write_text("""
        declare option qs:erase-within "PT1H";
        create queue people kind incoming mode persistent;
        create queue forget kind incoming mode transient;
        create slicing byMail queue people value /p/@mail;
        create rule remove for forget delete message qs:slice(/f/@mail, "byMail");
    """)
    data = tmp_path / "data"
    with demaq.open(app_file, data=data) as app:
        app.send("people", b"<p mail='%b'>%b</p>" % (KEY, BODY))
        app.send("people", b"<p mail='%b'/>" % OTHER)
        app.send("forget", b"<f mail='%b'/>" % KEY)
        app.drain()
    (data / "rocksdb" / "purged").touch()
    age(data, 1801)
    assert holders(data, KEY)
    with demaq.open(app_file, data=data) as app:
        app.drain()
        eventually(lambda: not holders(data, KEY, BODY))
        assert holders(data, OTHER) and len(app.messages("people")) == 1


@pytest.mark.parametrize("value", ["14", "PT29S", "P11Y", "-P1D", ""])
def test_a_time_out_of_range_is_refused(tmp_path, value):
    (app_file := tmp_path / "app.dq").write_text(f'declare option qs:erase-within "{value}";')
    with pytest.raises(demaq.Error, match='qs:erase-within takes a duration from "PT30S"'):
        demaq.open(app_file)
