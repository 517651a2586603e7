"""Formats, headers, tombstones and framing on topics, as plain Kafka clients see them."""

import base64
import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from typer.testing import CliRunner

import demaq
from demaq.cli import demaq_command
from demaq.operations.perform import perform
from demaq.operations.protocol import RetryRequest
from dqlang.errors import InvalidMessage
from dqlang.xdm.characters import NOT_XML_CHARACTER
from tests.support import plain_clients
from tests.support.commands import run
from tests.workers.kafka.topics import configure
from topology.formats.messages import Message, new_id
from topology.kafka.reading import Fetched
from topology.messages.retries import failed_message, retry_of
from topology.model.limits import MAX_LABEL_CHARACTERS
from topology.payloads.records import record_format
from topology.payloads.retrying import decoded_again
from workers.embedded.opening import set_up
from workers.kafka.plain_records import from_record, to_record
from workers.kafka.record_labels import header_text, key_bytes

APP = """
create queue orders kind incoming mode persistent interface "kafka" format "json" framing "registry" tombstones "skip";
create queue events kind outgoing mode transient interface "kafka" format "json" framing "registry" schema-id 7;
create rule relay for orders
  enqueue message (if (//@key = "odd") then <odd/> else .) into events
    with key value qs:property("key")
    with kafka.tombstone value (//@key = "gone")
    with header.traceId value qs:property("header.TRACEID")
    with header.count value qs:property("header.count")
    with header.was value qs:property("schema-id")
    with header.demaq-id value "forged";

create queue plain kind incoming mode persistent;
create queue copies kind outgoing mode transient;
create rule copy for plain enqueue message . into copies with header.Seen value qs:property("header.a");

create queue notes kind incoming mode persistent interface "kafka" format "text";
create queue blobs kind outgoing mode transient interface "kafka" format "binary" framing "registry";
create queue wide kind outgoing mode transient interface "kafka" encoding "UTF-16";
create rule widen for notes enqueue message . into wide;
"""
FRAME = b"\0\0\0\1\2"


def produce_all(bootstrap, name):
    orders = f"{name}.orders.in"
    headers = [("traceId", "t-1"), ("count", b"\0\0\0\3"), ("Authorization", "Bearer hush")]
    plain_clients.produce(bootstrap, orders, [FRAME + b'{"sum": 1.10}'], key=b"k", headers=headers)
    values = [None, FRAME + b'{"odd": true}', FRAME + b"{broken", b"{}", FRAME + b'{"gone": 1}']
    plain_clients.produce(bootstrap, orders, values, key=b"k")
    plain_clients.produce(bootstrap, f"{name}.plain.in", [None, FRAME + b"<m/>", b"<m/>"], headers=[("a", "é")])
    plain_clients.produce_by_hand(bootstrap, f"{name}.plain.in", b"<n/>", header_name=b"caf\xe9")


def check_outputs(bootstrap, name, app):
    first, tombstone = plain_clients.consume(bootstrap, f"{name}.events.out")
    assert first.value()[:5] == b"\0\0\0\0\7" and json.loads(first.value()[5:], parse_float=str) == {"sum": "1.10"}
    order = app.messages("orders")[0]
    (_, id), correlation, *others = first.headers()
    assert id != b"forged" and correlation == ("demaq-correlation", order.id.encode())
    assert others == [("traceId", b"t-1"), ("count", b"\0\0\0\3"), ("was", b"258")]
    assert "hush" not in repr(order.properties)
    assert (tombstone.key(), tombstone.value()) == (b"k", None)
    copy, headless = plain_clients.consume(bootstrap, f"{name}.copies.out")
    assert (copy.value(), copy.headers()[2:]) == (b"<m/>", [("Seen", "é".encode())])
    assert (headless.value(), headless.headers()[2:]) == (b"<n/>", [])

    def error_about(queue, words):
        [found] = [e for e in errors if e.get("queue") == queue and words in e.findtext("description")]
        return found

    errors = [etree.fromstring(error.body) for error in app.messages("errors") if b'queue="wide"' not in error.body]
    assert error_about("events", 'format "json"').get("code") == "DQGW0001"
    assert base64.b64decode(error_about("orders", "offset 3").findtext("message")) == FRAME + b"{broken"
    assert error_about("orders", "starts with the byte 123").get("code") == "DQTP0002"
    assert error_about("plain", '`tombstones "skip"`').get("code") == "DQMS0001"
    assert error_about("plain", '`framing "registry"`').get("code") == "DQMS0001"
    assert len(errors) == 5


def test_a_plain_consumer_reads_what_a_worker_writes(deploy, working):
    deployed = deploy(APP)
    wide = f"{deployed.name}.wide.out"
    configure(deployed.cluster, wide, {"max.message.bytes": "5000"})
    produce_all(deployed.bootstrap, deployed.name)
    deployed.produce("notes", [b"x" * 3000, b"short"])
    with closing(deployed.app._client.subscribe(["events"])) as subscription, working(deployed):
        deployed.app.drain()
        [arrival] = subscription.catch_up()
    assert etree.fromstring(arrival.message.body).findtext("{*}number") == "1.10"
    check_outputs(deployed.bootstrap, deployed.name, deployed.app)

    def lengths():
        return [len(etree.fromstring(value).text) for value in deployed.outputs("wide")]

    assert lengths() == [5]
    configure(deployed.cluster, wide, {"max.message.bytes": "50000"})
    assert [result.outcome for result in perform(deployed.app._client, RetryRequest(queue="wide"))] == ["enqueued"]
    with working(deployed):
        deployed.app.drain()
    assert lengths() == [5, 3000]


def test_a_plain_consumer_reads_what_an_embedded_run_writes(bootstrap, tmp_path):
    name = f"app-{new_id()[:8]}"
    (file := tmp_path / f"{name}.dq").write_text(APP)
    command = ("demaq", "run", file, "--bootstrap", bootstrap, "--data", tmp_path / "data", "--exit-when-idle")
    run(*command)
    produce_all(bootstrap, name)
    run(*command)
    with demaq.open(file, tmp_path / "data") as app:
        check_outputs(bootstrap, name, app)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    (file := tmp_path_factory.mktemp("records") / "app.dq").write_text(APP)
    return set_up(file, None).context


def taken(context, queue, value, headers=None, key=None):
    record = Fetched("topic", 0, 0, key, value, 1, headers)
    return from_record(record, queue, context, "", "", record_format(context.compiled, queue)).message


def written(context, queue, body, **properties):
    message = Message("0", queue, body, {"correlation": "0", **properties}, {}, "0", 0)
    return to_record(message, "topic", 0, record_format(context.compiled, queue))


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary() | st.text().map(str.encode) | st.binary(min_size=1).map(lambda data: f"\ufdd0{data.hex()}".encode()))
def test_every_header_comes_back_from_a_text_that_xml_can_hold(value):
    assert key_bytes(text := header_text(value)) == value and not NOT_XML_CHARACTER.search(text)


def test_the_last_header_of_a_name_counts_and_case_matters(context):
    headers = [("a", b"1"), ("A", b"2"), ("a", b"3"), ("null", None), ("X-Api-Key", b"k"), ("sasl.password", b"p")]
    message = taken(context, "plain", b"<m/>", headers)
    assert message.properties == {"correlation": message.id, "header.a": "3", "header.A": "2", "header.null": ""}


def test_headers_get_no_record_refused(context):
    message = taken(context, "plain", b"<m/>", [("dump", b"x" * 500_000), ("small", b"1"), ("n" * 200_000, b"")])
    assert message.properties == {"correlation": message.id, "header.small": "1", "kafka.omitted-headers": "2"}
    message = taken(context, "plain", b"<m/>", [("a", b"1")], key=b"k" * (MAX_LABEL_CHARACTERS - 32))
    assert not message.is_error and "header.a" not in message.properties
    assert not taken(context, "plain", "<é/>".encode(), [("content-type", b"text/xml; charset=nonsense")]).is_error


def test_a_header_gives_the_charset_of_text_and_an_empty_value_is_no_tombstone(context):
    message = taken(context, "notes", b"\xe9", [("Content-Type", b"text/plain; charset=iso-8859-1")])
    assert etree.fromstring(message.body).text == "é"
    assert not taken(context, "notes", b"").is_error and taken(context, "notes", None).is_error


@pytest.mark.parametrize("value", [b"", b"\0\0\0\0", b"\1\0\0\0\1{}"])
def test_bad_framing_is_an_error_with_the_raw_bytes(context, value):
    error = taken(context, "orders", value)
    assert b"DQTP0002" in error.body and failed_message(error).body == value


@pytest.mark.parametrize(
    ("value", "before", "after", "body"),
    [
        (FRAME + b"<m/>", "", 'framing "registry"', b"<m/>"),
        (b"<m/>", 'framing "registry"', "", b"<m/>"),
        (FRAME + b"a", 'framing "registry"', 'framing "registry" format "text"', b"<text>a</text>"),
        (FRAME + b"a", 'framing "registry" format "json"', 'framing "registry" format "text"', b"<text>a</text>"),
    ],
)
def test_a_retry_reads_a_record_by_the_corrected_options(tmp_path, value, before, after, body):
    def with_options(options):
        (tmp_path / "app.dq").write_text(f'create queue in kind incoming mode persistent interface "kafka" {options};')
        return set_up(tmp_path / "app.dq", None).context

    error, corrected = taken(with_options(before), "in", value), with_options(after)
    retry = retry_of(decoded_again(error, corrected.compiled), corrected.compiled, corrected.validator, 0)
    assert retry.message.body == body


def test_properties_give_the_schema_id_and_the_content_type(context):
    record = written(context, "blobs", b"<binary>/w==</binary>", **{"schema-id": "258", "content-type": "image/png"})
    assert (record.value, record.headers[2:]) == (FRAME + b"\xff", [("content-type", b"image/png")])
    record = written(
        context, "blobs", b"<binary/>", **{"schema-id": "1", "content-type": "a/a", "header.Content-Type": "b"}
    )
    assert record.headers[2:] == [("Content-Type", b"b")]


def test_a_forwarded_message_keeps_its_schema_id_unless_another_is_named(tmp_path):
    (tmp_path / "app.dq").write_text("""
        create queue in kind incoming mode transient interface "kafka" framing "registry";
        create queue out kind outgoing mode persistent interface "kafka" framing "registry";
        create queue fixed kind outgoing mode persistent interface "kafka" framing "registry" schema-id 1;
        create rule r for in (
          enqueue message . into out, enqueue message . into out with schema-id value 2,
          enqueue message <other/> into out, enqueue message . into fixed);""")
    with demaq.open(tmp_path / "app.dq") as app:
        app.send("in", "<m/>", properties={"schema-id": "258"})
        app.drain()
        ids = [message.properties.get("schema-id") for queue in ("out", "fixed") for message in app.messages(queue)]
    assert ids == ["258", "2", None, None]


@pytest.mark.parametrize(
    ("properties", "problem"),
    [
        ({}, "give the queue the option schema-id"),
        ({"schema-id": "4294967296"}, "whole number"),
        ({"kafka.tombstone": "true"}, "needs a key"),
        ({"kafka.tombstone": "maybe", "key": "k"}, "takes true"),
    ],
)
def test_bad_properties_keep_a_message_from_its_topic(context, properties, problem):
    with pytest.raises(InvalidMessage, match=problem):
        written(context, "blobs", b"<binary/>", **properties)


def test_check_takes_a_schema_id_only_with_framing(tmp_path):
    def check(options):
        (tmp_path / "app.dq").write_text(f"""
            create queue in kind incoming mode transient;
            create queue out kind outgoing mode transient interface "kafka" {options};
            create rule r for in enqueue message . into out with schema-id value 2;""")
        return CliRunner().invoke(demaq_command(), ["check", str(tmp_path / "app.dq")])

    assert check('framing "registry" schema-id 1').exit_code == 0
    assert "has no meaning without" in str(check("schema-id 1").exception)
