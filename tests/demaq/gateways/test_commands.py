"""`demaq run` and `demaq up`, as users start them."""

import signal
import subprocess
import uuid
from contextlib import contextmanager
from threading import Event

import pytest

from demaq.client.embedded.client import EmbeddedClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.serving import serve
from demaq.tools.broker import free_port, is_listening
from demaq.tools.children import Child
from dqlang.errors import Diagnostics, Error
from tests.demaq.gateways.partners import XML, Partner, post
from tests.demaq.gateways.running import HUB, SECRET, embedded
from tests.support import plain_clients
from tests.support.commands import command_line, run
from tests.support.requirements import require_program
from tests.support.waiting import eventually
from topology.interfaces.validation import warn_of_literal_secrets
from topology.model.checking import load_application
from workers.embedded.opening import open_embedded

GREETER = """
    declare variable $token external;
    create queue asks kind incoming mode persistent response replies interface "http" token $token;
    create queue replies kind outgoing mode persistent interface "file" folder "out";
    create rule greet for asks enqueue message <grüße für="{/*}">à bientôt</grüße> into replies;
"""
BEARER = XML | {"Authorization": f"Bearer {SECRET}"}


@contextmanager
def serving(*arguments):
    port = free_port()
    child = Child(command_line("demaq", *arguments, "--port", port, "--set", f"token={SECRET}"))
    try:
        eventually(lambda: is_listening(port) or not child.is_running)
        yield child, port
    finally:
        child.stop()


def test_an_acknowledged_message_survives_a_kill(tmp_path):
    app = tmp_path / "app.dq"
    app.write_text("declare variable $token external; create queue plain kind incoming mode persistent;")
    with serving("run", app, "--data", tmp_path / "data") as (child, port):
        ids = [post(port, "/queues/plain", "<a/>").headers["Demaq-Id"] for _ in range(20)]
        child.process.send_signal(signal.SIGKILL)
    with embedded(app, tmp_path / "data") as running:
        assert [message.id for message in running.settled("plain")] == ids


def test_curl_over_tls(tmp_path):
    for program in ("curl", "openssl"):
        require_program(program)
    app, certificate, key = tmp_path / "app.dq", tmp_path / "cert.pem", tmp_path / "key.pem"
    app.write_text(GREETER)
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], capture_output=True, check=True)
    with serving("run", app, "--tls-cert", certificate, "--tls-key", key) as (child, port):
        curl = ["curl", "-sS", "--noproxy", "*", "--cacert", certificate, "--oauth2-bearer", SECRET, "-d", "<a>you</a>"]
        reply = subprocess.run([*curl, f"https://127.0.0.1:{port}/queues/asks"], capture_output=True, check=True)
    assert reply.stdout.decode() == '<grüße für="you">à bientôt</grüße>'
    assert child.process.returncode == 0


@pytest.mark.parametrize("saved", [GREETER.encode("utf-8-sig"), GREETER.replace("\n", "\r\n").encode()])
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, saved):
    (tmp_path / "app.dq").write_bytes(saved)
    latin = '<?xml version="1.0" encoding="ISO-8859-1"?><a>Zoë</a>'.encode("latin-1")
    with embedded(tmp_path / "app.dq", tmp_path / "data", {"token": SECRET}) as running:
        for body in (latin, *("<a>Zoë</a>\r\n".encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16"))):
            assert running.post("/queues/asks", body, BEARER).body.decode() == '<grüße für="Zoë">à bientôt</grüße>'


def test_exit_when_idle_waits_for_folders_deliveries_and_answers(tmp_path):
    (tmp_path / "app.dq").write_text("""
        declare variable $partner external;
        create queue dropped kind incoming mode transient interface "file" folder "in";
        create queue posts kind outgoing mode transient response written interface "http" url $partner;
        create queue written kind outgoing mode transient interface "file" folder "out";
        create rule relay for dropped enqueue message . into posts;
    """)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.xml").write_text("<a/>")
    with Partner() as partner:
        partner.plays((503, b""), (200, b"<done/>"))
        run("demaq", "run", tmp_path / "app.dq", "--exit-when-idle", "--set", f"partner={partner.url}")
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["<done/>"]
    assert not list((tmp_path / "in").iterdir())


def test_an_embedded_application_reads_and_writes_topics(tmp_path, bootstrap):
    name = f"app-{uuid.uuid4().hex[:8]}"
    (tmp_path / f"{name}.dq").write_text(f"""
        create queue input kind incoming mode transient interface "kafka" topic "{name}-orders";
        create queue output kind outgoing mode transient interface "kafka";
        create rule relay for input enqueue message . into output with key value qs:property("key");
    """)
    command = ["demaq", "run", tmp_path / f"{name}.dq", "--exit-when-idle", "--bootstrap", bootstrap]
    run(*command)
    plain_clients.produce(bootstrap, f"{name}-orders", [b"<a/>", b"<broken", b"<b/>"], key="k")
    assert "DQMS0001" in run(*command).stderr
    run(*command)
    records = plain_clients.consume(bootstrap, f"{name}.output.out")
    assert [(record.key(), record.value()) for record in records] == [(b"k", b"<a/>"), (b"k", b"<b/>")]


def test_up_serves_callers_and_writes_no_secret(tmp_path, can_run_kafka):
    (tmp_path / "app.dq").write_text(GREETER)
    kafka_port = free_port()
    with serving("up", tmp_path / "app.dq", "--data", tmp_path / "data", "--kafka-port", kafka_port) as (child, port):
        assert post(port, "/queues/asks", "<a/>").status == 401
        assert post(port, "/queues/asks", "<a>you</a>", BEARER).root.get("für") == "you"
        eventually(lambda: list((tmp_path / "out").glob("*.xml")))
    assert (child.process.returncode, is_listening(port), is_listening(kafka_port)) == (0, False, False)
    plan = [file for file in (tmp_path / "data" / "plan").rglob("*") if file.is_file()]
    assert plan and not any(SECRET.encode() in file.read_bytes() for file in plan)


def test_a_port_in_use_is_an_error(tmp_path):
    (tmp_path / "app.dq").write_text("create queue plain kind incoming mode persistent;")
    with Partner() as other:
        done = run("demaq", "run", tmp_path / "app.dq", "--port", other.port, status=1)
    assert f"cannot serve HTTP on 127.0.0.1:{other.port}: Address already in use" in done.stderr


@pytest.mark.parametrize(
    ("queue", "words"),
    [
        ('incoming mode transient interface "http" token ""', "the token of q takes one or more"),
        ('incoming mode transient interface "http" timeout "soon"', "the timeout of q takes a positive number"),
        ('incoming mode transient interface "http" path "/queues/first"', "the path of q is also that of first"),
        ('incoming mode transient interface "smtp" port 70000', "the port of q takes a number"),
        ('incoming mode transient interface "soap" wsdl "none.wsdl"', "cannot read .*none.wsdl"),
        (f'incoming mode transient interface "soap" wsdl "{HUB.with_name("order.xsd")}"', "starts with <schema>"),
        ('outgoing mode transient interface "http" url "partner.example"', "the url of q must be an http"),
        ('outgoing mode transient interface "soap" url "http://127.0.0.1:1" version 2', "takes 1.1 or 1.2"),
    ],
)
def test_a_bad_option_stops_the_start(tmp_path, queue, words):
    (tmp_path / "app.dq").write_text(f"create queue first kind incoming mode transient; create queue q kind {queue};")
    config = GatewayConfig("127.0.0.1", free_port())
    with (
        EmbeddedClient(open_embedded(tmp_path / "app.dq", tmp_path / "data")) as client,
        pytest.raises(Error, match=words),
    ):
        serve(client, config, Event(), Event(), until_idle=True)


def test_a_secret_in_the_source_gets_a_warning_that_does_not_repeat_it(tmp_path):
    (tmp_path / "app.dq").write_text(f'create queue q kind incoming mode transient interface "http" token "{SECRET}";')
    diagnostics = Diagnostics()
    for app in (tmp_path / "app.dq", HUB):
        warn_of_literal_secrets(load_application(app).program, diagnostics)
    [warning] = diagnostics
    assert (warning.span.file, SECRET in str(warning)) == (str(tmp_path / "app.dq"), False)
