"""Opening a data folder changes nothing. Only migrating it does."""

from contextlib import closing

import pytest

from topology.formats.versions import FormatMismatch
from workers.embedded.data_folder import migrate_folder, open_folder
from workers.embedded.opening import migrate_and_open, set_up
from workers.embedded.runtime import Embedded
from workers.store.database import Database

SOURCE = """create queue events kind incoming mode persistent retain "P1D";
create slicing group queue events value /event/@a;"""


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "app.dq").write_text(SOURCE)
    setup = set_up(file)
    with closing(migrate_and_open(setup, tmp_path / "data")) as app:
        app.submit([setup.context.validator.receive("events", b'<event a="1" b="2"/>', app.now())])
        app.drain()
    return file


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def own_rows(folder):
    with closing(Database(folder, read_only=True)) as database:
        return list(database.store(None).scan(b""))


def test_a_folder_that_is_missing_is_not_created(file, tmp_path):
    with pytest.raises(FormatMismatch, match="is no data folder"):
        Embedded(set_up(file), tmp_path / "missing")
    assert not (tmp_path / "missing").exists()


def test_a_folder_opens_read_only_beside_its_process_and_no_file_changes(file, tmp_path):
    with closing(Embedded(set_up(file), tmp_path / "data")):
        before = files_in(tmp_path / "data")
        open_folder(set_up(file), tmp_path / "data", read_only=True).close()
        assert files_in(tmp_path / "data").keys() == before.keys()
    before = files_in(tmp_path / "data")
    open_folder(set_up(file), tmp_path / "data", read_only=True).close()
    assert files_in(tmp_path / "data") == before


@pytest.mark.parametrize(("old", "new", "key"), [("@a", "@b", "2"), ("P1D", "P2D", "1")])
def test_a_folder_that_does_not_fit_is_refused_until_it_is_migrated(file, tmp_path, old, new, key):
    file.write_text(SOURCE.replace(old, new))
    setup, data = set_up(file), tmp_path / "data"
    before = own_rows(data)
    with pytest.raises(FormatMismatch, match="migrate it first"):
        Embedded(setup, data)
    assert own_rows(data) == before
    migrate_folder(setup, data, 0)
    with closing(Embedded(setup, data)) as app:
        assert len(app.slice("group", key)) == 1
