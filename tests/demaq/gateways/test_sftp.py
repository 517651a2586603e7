"""Folders on SFTP servers."""

import getpass
import logging
import os
import socket

import asyncssh
import pytest

import demaq
from demaq.client.embedded.outbox import EmbeddedOutbox
from demaq.gateways.file.folders import base, sftp_connection
from demaq.gateways.file.folders.sftp import SftpFolder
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
from tests.demaq.gateways.running import on_kafka, start_gateway
from tests.demaq.gateways.sftp_servers import PASSWORD, OpenSsh, StrictServer, new_key
from tests.support.waiting import eventually
from topology.interfaces.options.sftp_addresses import parse_sftp_address
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from workers.embedded.opening import open_embedded

HOSTS = 'known-hosts "localhost ssh-ed25519 AAAA"'


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    shorten_waits(monkeypatch)
    monkeypatch.setattr(sftp_connection, "PAUSES", (0.02, 0.05))


@pytest.fixture(scope="module")
def openssh(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("sshd")).running() as server:
        yield server


@pytest.fixture
def strict(tmp_path):
    (tmp_path / "remote").mkdir()
    return StrictServer(tmp_path / "remote")


def count_polls(monkeypatch):
    polls, claimed_files = [], SftpFolder.claimed_files
    monkeypatch.setattr(SftpFolder, "claimed_files", lambda folder: polls.append(1) or claimed_files(folder))
    return polls


def test_openssh_gives_files_in_order_and_archives_them(tmp_path, openssh):
    inbox, done, large = tmp_path / "in", tmp_path / "done", f"<a>{'x' * 2_500_000}</a>"
    put(inbox, {"a é.xml": large, "b.zip": zipped({"m.xml": "<m/>"}), "c.xml": "<c", os.fsdecode(b"d\xff.xml"): "<d/>"})
    put(inbox, {"e" * 250 + ".xml": "<e/>", "f.xml": "<f/>", "notes.txt": ""})
    put(done, {"f.xml": "<earlier/>"})
    (inbox / "link.xml").symlink_to(done / "f.xml")
    source = f'{INCOMING} {openssh.options(inbox)} unpack "yes" archive "../done";'
    with started(tmp_path, source) as running:
        eventually(lambda: listing(inbox) == ["e" * 250 + ".xml", "link.xml", "not-well-formed", "notes.txt"])
        assert taken(running) == [("a é.xml", large), ("m.xml", "<m/>"), ("d\ufffd.xml", "<d/>"), ("f.xml", "<f/>")]
        assert [error.get("code") for error in errors(running)] == ["DQMS0001"]
    assert (len(listing(done)), (done / "f.xml").read_text()) == (5, "<earlier/>")
    assert [*contents(inbox / "not-well-formed").values()] == ["<c"]


def test_an_archive_that_is_the_folder_under_another_name_doubles_nothing(tmp_path, openssh, caplog):
    put(tmp_path / "in", {"a.xml": "<a/>"})
    (tmp_path / "alias").symlink_to(tmp_path / "in")
    with started(tmp_path, f'{INCOMING} {openssh.options(tmp_path / "in")} archive "../alias";') as running:
        eventually(lambda: f"cannot be moved to the archive {openssh.url(tmp_path / 'alias')}" in caplog.text)
        assert taken(running) == [("a.xml", "<a/>")]


@pytest.mark.parametrize(
    ("archive", "place"),
    [
        ("done", "sftp://ann@localhost:22/in/done"),
        ("/done", "sftp://ann@localhost:22/done"),
        ("~/done", "sftp://ann@localhost:22/~/done"),
        ("sftp://ann@localhost/done", "sftp://ann@localhost:22/done"),
        ("file:done", "done"),
        ("file:///srv/done", "/srv/done"),
    ],
)
def test_the_archive_of_a_remote_folder_is_on_its_server_unless_it_says_file(tmp_path, archive, place):
    source = f'{INCOMING} folder "sftp://ann@localhost/in" key "key" {HOSTS} archive "{archive}";'
    (tmp_path / "app.dq").write_text(source)
    compiled = CompiledApplication(load_application(tmp_path / "app.dq"))
    assert str(compiled.options(compiled.application.queues["taken"]).archive_address) == place


def test_openssh_takes_files_that_replace_no_other_and_stay_inside(tmp_path, openssh):
    out, large = tmp_path / "out", f"<a>{'x' * 2_500_000}</a>"
    with started(tmp_path, f"{OUTGOING} {openssh.options(out)};") as running:
        for name, body in (("día/a.xml", "<a/>"), ("día/a.xml", "<a/>"), ("large.xml", large)):
            write(running, name, body)
        eventually((out / "large.xml").exists)
        (out / "link").symlink_to(tmp_path)
        for name in ("../up.xml", f"{tmp_path}/up.xml", "link/up.xml", "large.xml/up.xml", "x" * 300):
            assert running.error(write(running, name, "<up/>")).get("code") == "DQGW0001"
        second = running.app.messages("written")[1].id
    (out / "link").unlink()
    assert contents(out) == {"día/a.xml": "<a/>", f"día/a.{second}.xml": "<a/>", "large.xml": large}
    assert not (tmp_path / "up.xml").exists()


def test_a_delivery_that_is_repeated_after_a_crash_gives_no_second_file(tmp_path, openssh, monkeypatch):
    out, source = tmp_path / "out", f"{OUTGOING} {openssh.options(tmp_path / 'out')};"
    with monkeypatch.context() as patch:
        patch.setattr(EmbeddedOutbox, "settle", lambda *_: None)
        with started(tmp_path, source) as running:
            for name in ("a.xml", "a.xml", "b.xml"):
                write(running, name, "<a/>")
            eventually((out / "b.xml").exists)
    with started(tmp_path, source) as running:
        write(running, "c.xml", "<a/>")
        eventually((out / "c.xml").exists)
        second = running.app.messages("written")[1].id
    assert listing(out) == sorted(["a.xml", f"a.{second}.xml", "b.xml", "c.xml"])


def test_a_password_opens_an_encrypted_key(tmp_path, openssh):
    asyncssh.read_private_key(openssh.key).write_private_key(tmp_path / "key.pem", "pkcs8-pem", "phrase")
    put(tmp_path / "in", {"a.xml": "<a/>"})
    options = openssh.options(tmp_path / "in").replace(str(openssh.key), "key.pem")
    with started(tmp_path, f'{INCOMING} {options} password "phrase";') as running:
        assert eventually(lambda: taken(running)) == [("a.xml", "<a/>")]


def test_two_gateways_on_kafka_move_each_file_once(tmp_path, openssh, bootstrap):
    inbox, out, login = tmp_path / "in", tmp_path / "out", "key $key known-hosts $hosts"
    put(tmp_path / "app", {"copies.dq": f"""
        declare variable $key external;
        declare variable $hosts external;
        declare variable $server external;
        {INCOMING} folder ($server || "/in") {login} unpack "yes" every "0.2";
        create queue written kind outgoing mode persistent interface "file" folder ($server || "/out") {login};
        create rule copy for taken enqueue message . into written with filename value (/a || ".xml");
    """})  # fmt: skip
    variables = {"key": str(openssh.key), "hosts": openssh.known_hosts.read_text(), "server": openssh.url(tmp_path)}
    files = {f"{number:02}.xml": f"<a>{number:02}</a>" for number in range(30)}
    with on_kafka(tmp_path / "app" / "copies.dq", tmp_path, bootstrap, variables) as running:
        start_gateway(running.deployed)
        put(inbox, {**dict([*files.items()][:20]), "20.zip": zipped([*files.items()][20:])})
        eventually(lambda: not listing(inbox) and (out / "29.xml").exists())
        assert taken(running) == [*files.items()]
    assert contents(out) == files


def test_a_server_without_folders_or_extensions_that_hangs_up_gives_each_file_once(tmp_path, strict):
    put(strict.root, {"a.xml": "<a/>", "b.xml": "<b/>", "c.xml": "<c"})
    strict.drops += ["rename", "remove"]
    with strict.running(), started(tmp_path, f'{INCOMING} {strict.options()} archive "file:done";') as running:
        eventually(lambda: [name[:17] for name in listing(strict.root)] == [".not-well-formed-"])
        assert taken(running) == [("a.xml", "<a/>"), ("b.xml", "<b/>")]
        assert f"moved to {listing(strict.root)[0]}" in errors(running)[0].findtext("description")
    assert (strict.drops, {*contents(tmp_path / "done").values()}) == ([], {"<a/>", "<b/>"})


def test_uploads_outlast_an_outage_and_lost_connections_in_order(tmp_path, strict, caplog):
    strict.drops += ["write", "rename", "rename"]
    with started(tmp_path, f"{OUTGOING} {strict.options()};") as running:
        for name, body in (("a.xml", "<a/>"), ("a.xml", "<b/>"), ("z.xml", "<z/>")):
            write(running, name, body)
        eventually(lambda: "Connection refused" in caplog.text)
        with strict.running():
            assert "no folders" in running.error(write(running, "sub/a.xml", "<a/>")).findtext("description")
        second = running.app.messages("written")[1].id
    assert contents(strict.root) == {"a.xml": "<a/>", f"a.{second}.xml": "<b/>", "z.xml": "<z/>"}
    assert (strict.drops, PASSWORD in caplog.text) == ([], False)


def test_a_server_that_stops_answering_is_left_and_asked_again(tmp_path, strict, monkeypatch, caplog):
    monkeypatch.setattr(sftp_connection, "CALL_SECONDS", 0.3)
    strict.stalls.append(True)
    with strict.running(), started(tmp_path, f"{OUTGOING} {strict.options()};") as running:
        write(running, "a.xml", "<a/>")
        eventually(lambda: "no answer in time" in caplog.text)
        strict.stalls.clear()
        monkeypatch.setattr(sftp_connection, "CALL_SECONDS", 60)
        eventually((strict.root / "a.xml").exists)
    assert (strict.root / "a.xml").read_text() == "<a/>"


def test_a_silent_server_holds_up_neither_other_queues_nor_the_end(tmp_path, strict, monkeypatch):
    monkeypatch.setattr(base, "_GRACE_SECONDS", 0.05)
    monkeypatch.setattr(sftp_connection, "CALL_SECONDS", 10**6)
    with socket.create_server(("127.0.0.1", strict.port)) as silent:
        with started(tmp_path, f'{INCOMING} {strict.options()}; {OUTGOING} folder "out";') as running:
            connection, _ = silent.accept()
            write(running, "a.xml", "<a/>")
            eventually((tmp_path / "out" / "a.xml").exists)
        connection.close()


def test_a_changed_host_key_gets_no_password_and_one_line_in_the_log(tmp_path, strict, monkeypatch, caplog):
    polls = count_polls(monkeypatch)
    with strict.running(), started(tmp_path, f"{INCOMING} {strict.options(host_key=new_key())};"):
        eventually(lambda: len(polls) > 5)
    [line] = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert f"`ssh-keyscan -p {strict.port} 127.0.0.1`" in line
    assert strict.logins == []


def test_a_refused_login_is_not_repeated_soon(tmp_path, strict, monkeypatch, caplog):
    monkeypatch.setattr(sftp_connection, "LOGIN_PAUSES", (10**6, 10**6))
    polls = count_polls(monkeypatch)
    with strict.running(), started(tmp_path, f"{INCOMING} {strict.options(password='mistaken')};"):
        eventually(lambda: len(polls) > 5)
    assert strict.logins == ["mistaken"]
    assert (caplog.text.count("refuses the login"), "mistaken" in caplog.text) == (1, False)


def test_one_connection_is_kept_and_needs_nothing_of_the_local_user(tmp_path, strict, monkeypatch):
    def name_in_the_environment():
        return os.environ["LOGNAME"]

    put(tmp_path / ".ssh", {"config": "Port none", "id_ed25519": "no key"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LOGNAME", "")
    polls = count_polls(monkeypatch)
    with strict.running():
        monkeypatch.delenv("LOGNAME")
        monkeypatch.setattr(getpass, "getuser", name_in_the_environment)
        with started(tmp_path, f"{INCOMING} {strict.options()};"):
            eventually(lambda: len(polls) > 5)
    assert strict.logins == [PASSWORD]


def test_a_change_of_the_folder_says_where_claims_may_stay(tmp_path, strict, caplog):
    for path in ("/old", "/new"):
        with started(tmp_path, f"{INCOMING} {strict.options(path)};"):
            pass
    assert f"taken ceases to watch sftp://ann@127.0.0.1:{strict.port}/old" in caplog.text


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ('folder "sftp://ann:hunter2@localhost/in"', "must not hold a password"),
        ('folder "sftp://ann:hunter2/@localhost/in" colour "red"', "no option colour"),
        ('folder "sftp://ann:hunter2@localhost/in" "', "XPST0003"),
        ('folder "ftp://localhost/in"', "such as sftp://"),
        (f'folder "sftp://ann@localhost/in" {HOSTS}', "needs the option `key` or `password`"),
        ('folder "sftp://ann@localhost:2222/in" key "key"', "`ssh-keyscan -p 2222 localhost`"),
        ('folder "sftp://ann@localhost/in" key "key" known-hosts "app.dq"', "holds no host key"),
        ('folder "in" archive "sftp://ann@localhost/done"', "must be local"),
        ('folder "in" archive "./in/"', "must differ"),
        (f'folder "sftp://ann@localhost/in" key "key" {HOSTS} archive "../in"', "must differ"),
    ],
)
def test_bad_options_are_explained_without_a_password(tmp_path, options, problem):
    (tmp_path / "app.dq").write_text(f"{INCOMING} {options};")
    with pytest.raises(demaq.Error) as raised:
        compiled = CompiledApplication(load_application(tmp_path / "app.dq"))
        compiled.options(compiled.application.queues["taken"])
    assert problem in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_password_in_a_variable_folder_is_not_stored(tmp_path):
    (tmp_path / "app.dq").write_text(f"declare variable $folder external; {INCOMING} folder $folder;")
    with pytest.raises(demaq.Error, match="must not hold a password"):
        open_embedded(tmp_path / "app.dq", tmp_path / "data", {"folder": "sftp://ann:hunter2@localhost/in"})
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


@pytest.mark.parametrize(
    ("text", "path", "shown"),
    [("", ".", "/~/."), ("/~/a/", "a", "/~/a"), ("//a%20b/../c%20d", "/c d", "/c d"), ("/", "/", "/")],
)
def test_a_path_starts_at_the_root_or_in_the_home(text, path, shown):
    address = parse_sftp_address(f"sftp://a%40b@[::1]{text}")
    assert (address, str(address)) == (("a@b", "::1", 22, path), f"sftp://a@b@[::1]:22{shown}")
