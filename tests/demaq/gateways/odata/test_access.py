"""The options of a service, and who may call it."""

import subprocess

import pytest

from demaq.client.embedded.client import EmbeddedClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.service import Gateways
from demaq.tools.broker import free_port, is_listening
from dqlang.errors import Diagnostics, XQueryError
from tests.demaq.gateways.odata.calling import Caller, serving
from tests.support.commands import command_line
from tests.support.waiting import eventually
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from workers.embedded.opening import open_embedded

RELATION = "create relation open-items(id as xs:string);"
QUEUE = 'create queue q kind incoming mode transient interface "http" path'


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ('create service s read open-items token "";', "the token of s takes one or more"),
        ('create service s read open-items public "true";', "the public of s takes yes or no"),
        ('create service s read open-items path "/a/../b";', "has a segment"),
        ('create service s read open-items tokn "x";', "did you mean token?"),
        ('create service s read open-items; create service t read open-items path "odata/s/";', "is also that of s"),
        (f'create service s read open-items; {QUEUE} "/odata/s";', "is also that of s"),
        (f'create service s read open-items; {QUEUE} "/odata/s/open_items";', "both serve /odata/s/open_items"),
        (f'create service s read open-items path "/"; {QUEUE} "/$batch";', "both serve /$batch"),
    ],
)
def test_a_bad_option_is_reported(tmp_path, source, problem):
    (tmp_path / "app.dq").write_text(RELATION + source)
    with pytest.raises(XQueryError) as raised:
        CompiledApplication(load_application(tmp_path / "app.dq")).check_settings(diagnostics := Diagnostics())
        diagnostics.raise_errors()
    assert problem in str(raised.value)


def test_an_empty_token_keeps_the_gateway_from_starting(tmp_path):
    source = RELATION + "declare variable $t external; create service s read open-items token $t;"
    (tmp_path / "app.dq").write_text(source)
    with (
        EmbeddedClient(open_embedded(tmp_path / "app.dq", tmp_path / "data", {"t": ""})) as client,
        pytest.raises(XQueryError, match="the token of s takes one or more"),
    ):
        Gateways(client, GatewayConfig("127.0.0.1", 1), on_failure=print)


def test_demaq_run_serves_an_application_that_has_only_a_service(tmp_path):
    (tmp_path / "app.dq").write_text(RELATION + "create service s write open-items;")
    line = command_line("demaq", "run", tmp_path / "app.dq", "--port", port := free_port())
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: is_listening(port) or process.poll() is not None)
            service = Caller(port, "/odata/s")
            assert [service.post("open_items", {"id": id}).status for id in "12"] == [201, 201]
            assert eventually(
                lambda: service.get("open_items", {"Prefer": "maxpagesize=1"}).json.get("@odata.nextLink")
            )
        finally:
            process.terminate()
        log = process.communicate()[1]
    assert (process.returncode, "Traceback" in log) == (0, False), log


@pytest.mark.parametrize("url", ["", "$metadata", "Secrets", "Secrets/$count", "Nothing", "$batch"])
def test_a_token_guards_everything(shop, url):
    office = Caller(shop.port, "/%7Bback%7D%20office")
    for headers in ({}, {"Authorization": "Bearer"}, {"Authorization": "Bearer open-sesam"}):
        for answer in (office.get(url, headers), office.post(url, {"text": "x"}, headers)):
            assert (answer.status, answer.headers["WWW-Authenticate"], answer.version) == (401, "Bearer", None)


def test_a_caller_with_the_token_is_served_under_any_name(shop, id):
    office = Caller(shop.port, "/%7Bback%7D%20office")
    headers = {"Authorization": "bearer open-sesame", "Host": "shop.example", "X-Forwarded-Proto": "https"}
    location = office.post("Secrets", {"text": id}, headers).headers["Location"]
    assert location.startswith("https://shop.example/%7Bback%7D%20office/Secrets('")
    assert Caller(shop.port, "/elsewhere").get("Secrets", headers).root.tag == "error"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("shop.localhost", 200),
        ("rebound.example", 403),
        ("127.0.0.1.example", 403),
    ],
)
def test_a_service_without_a_token_answers_only_as_localhost(shop, host, status):
    assert shop.get("Total", {"Host": host}).status == status


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data", ""])
def test_a_form_of_another_site_cannot_write(shop, id, content_type):
    row = {"id": id, "name": "Lamp"}
    assert shop.post("Items", row, {"Content-Type": content_type}).status == 415
    assert shop.batch(("POST", "Items", row), headers={"Content-Type": content_type})[0].status == 415
    assert shop.names(id) == []


def test_beyond_loopback_a_service_needs_a_token_or_must_be_public(tmp_path, caplog):
    source = f"""{RELATION}
        create service local read open-items;
        create service open read open-items public "yes";
        create service both read open-items public "yes" token "t";
    """
    with serving(source, tmp_path, path="/odata", host="0.0.0.0") as server:
        assert [server.get(name).status for name in ("local", "open", "both")] == [404, 200, 401]
        assert server.get("open", {"Host": "shop.example"}).status == 200
    assert "local is not served on 0.0.0.0" in caplog.text


def test_queues_and_services_may_lie_below_a_service(tmp_path):
    source = f'{RELATION} create service s read open-items path "/"; create service t write open-items; {QUEUE} "/q";'
    with serving(source, tmp_path, path="") as server:
        assert server.post("odata/t/open_items", {"id": "1"}).status == 201
        assert server.get("open_items").column("id") == ["1"]
        assert server.get("").json["@odata.context"] == server.root + "$metadata"
        assert server.post("q", "<a/>", {"Content-Type": "text/xml"}).status == 202
