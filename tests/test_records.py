"""The encoding of messages and commands, and the upgrade of each kind of record of format 1."""

import msgspec
import pytest
from msgspec import msgpack
from msgspec.structs import replace

from topology.formats import commands
from topology.formats.codec import ANY_LAYOUT, Codec, decode_ledger_reply
from topology.formats.envelopes import command_from_1, message_from_1, timer_from_1
from topology.formats.messages import (
    DYNAMIC,
    Attempt,
    ErrorDetails,
    FailedDelivery,
    FailedEnqueue,
    FailedRequire,
    FailedRule,
    Lineage,
    Message,
)
from topology.formats.requests import Reports, RequestFailure, RequestReport
from topology.formats.state import Progress, Timer
from topology.formats.versions import FormatMismatch, LaterFormat
from topology.kafka.decoding import inbox_record_in, is_state, message_in, reply_in
from topology.kafka.reading import Fetched
from topology.messages.routing import key_hash, partition_of

EPOCH = "0123456789ab"
CODEC = Codec(EPOCH)
PACKAGE = {"byKey": {"k": b"packed"}}
MESSAGE = Message("id", "q", b"<m/>", {"correlation": "c"}, {"s": "k"}, "cause", 5)
RETRIED = replace(MESSAGE, retry="e")

# The fields of an envelope of format 1, in order. The shorter form ends after `packed`.
ENVELOPE = {
    "id": "id",
    "queue": "q",
    "body": b"<m/>",
    "properties": {"correlation": "c"},
    "keys": {"s": "k"},
    "cause": "cause",
    "sent": 5,
    "time": 0,
    "stamp": 0,
    "parent": "",
    "source": "",
    "rule": "",
    "trail": (),
    "laps": 0,
    "due": None,
    "left": (),
    "action": 0,
    "is_error": False,
    "silent": False,
    "once": False,
    "retry": "",
    "only_rule": "",
    "failed": None,
    "is_mirror": False,
    "packed": None,
    "batch": None,
    "former_cuts": (),
    "is_answer": False,
    "attempt": None,
    "rule_at": "",
}


def header(version, epoch=EPOCH):
    return bytes([version]) + bytes.fromhex(epoch)


def format_1(value):
    return header(1) + msgpack.encode(value)


def envelope_of(width):
    def envelope(**fields):
        assert fields.keys() <= set(list(ENVELOPE)[:width])
        return list((ENVELOPE | fields).values())[:width]

    return envelope


@pytest.fixture(params=[25, 30])
def envelope(request):
    return envelope_of(request.param)


def fetched(value, key=None):
    return Fetched("topic", 0, 0, key, value, 0)


def test_a_stored_message_keeps_its_place_and_its_lineage(envelope):
    fields = {"parent": "p", "source": "in", "rule": "r", "trail": ("in",), "laps": 2}
    old = envelope(time=7, stamp=8, left=("s",), is_mirror=True, once=True, **fields)
    lineage = Lineage("p", "in", "r", ("in",), 2)
    expected = replace(MESSAGE, lineage=lineage, time=7, seqno=8, cut_from=("s",), is_mirror=True)
    assert CODEC.message(format_1(old)) == expected


def test_the_fields_of_the_longer_envelope_are_kept():
    fields = {"former_cuts": (("t", "j"),), "is_answer": True, "attempt": ("e", "r")}
    old = envelope_of(30)(rule_at="a.dq:1:1", batch=("b", True), **fields)
    message = replace(MESSAGE, former_cuts=(("t", "j"),), lineage=Lineage(attempt=Attempt("e", "r"), is_answer=True))
    part = commands.BatchPart(commands.Enqueue(message, rule_at="a.dq:1:1"), "b", is_last=True)
    assert CODEC.inbox_record(format_1(old)) == part
    assert CODEC.command(format_1(old)) == part.command


_DYNAMIC = {"queue": DYNAMIC, "body": b"", "keys": {DYNAMIC: "mine"}}
_IDS = {"queue": "errors", "body": b"<ids>e1 e2</ids>"}


@pytest.mark.parametrize(
    ("fields", "command"),
    [
        ({}, commands.Enqueue(MESSAGE)),
        ({"due": 9, "packed": PACKAGE}, commands.Enqueue(MESSAGE, 9, PACKAGE)),
        ({"once": True}, commands.EnqueueOnce(MESSAGE)),
        ({"retry": "e", "due": 9}, commands.Resubmit(RETRIED, 9)),
        ({"retry": "e", "only_rule": "r", "packed": PACKAGE}, commands.RetryRule(RETRIED, "r", PACKAGE)),
        ({"retry": "e", "action": 3}, commands.Redeliver(RETRIED)),
        (
            {**_DYNAMIC, "action": 1, "properties": {"correlation": "c", "class": "box"}},
            commands.CreateQueue("mine", "c", 5, "box"),
        ),
        ({**_DYNAMIC, "action": 2}, commands.DestroyQueue("mine", "c", 5)),
        ({"action": 5, "left": ("s",)}, commands.LeaveSlices("q", "id", ("s",))),
        ({**_IDS, "action": 7}, commands.ForgetRetries(("e1", "e2"))),
        ({**_IDS, "action": 8}, commands.ForgetRetriesEverywhere(("e1", "e2"))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_envelope_in_an_inbox_becomes_its_command(envelope, fields, command):
    assert CODEC.inbox_record(format_1(envelope(**fields))) == command
    assert CODEC.inbox_record(CODEC.encode(command)) == command


def test_the_envelopes_in_the_body_of_a_mirror_become_changes(envelope):
    body = format_1([envelope(is_mirror=True), envelope(action=5, left=("s",)), envelope(action=6)])
    assert CODEC.inbox_record(format_1(envelope(action=4, body=body))).changes == (
        commands.AddMirror(replace(MESSAGE, is_mirror=True)),
        commands.LeaveSlices("q", "id", ("s",)),
        commands.RemoveMirror("q", "id"),
    )


@pytest.mark.parametrize(
    ("fields", "step"),
    [
        ({"retry": "e", "due": 9}, FailedEnqueue(RETRIED, 9)),
        ({"retry": "e", "only_rule": "r", "packed": PACKAGE}, FailedRule(RETRIED, "r", PACKAGE)),
        ({"retry": "e", "action": 3}, FailedDelivery(RETRIED)),
        ({}, FailedRequire(MESSAGE)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_envelope_in_an_error_becomes_the_step_that_failed(envelope, fields, step):
    error = CODEC.message(format_1(envelope(is_error=True, silent=True, failed=envelope(**fields))))
    assert error == replace(MESSAGE, error=ErrorDetails(step, is_secondary=True))
    assert CODEC.message(CODEC.encode(error)) == error


def test_the_rows_of_a_state_are_upgraded(envelope):
    assert CODEC.timer(format_1(envelope(due=9, retry="e"))) == Timer(RETRIED, 9)
    assert CODEC.progress(format_1({"inbox": 3, "stamp": 4})) == Progress(inbox=3, seqno=4)
    assert (CODEC.text(format_1("box")), CODEC.time(format_1(None)), CODEC.time(format_1(7))) == ("box", None, 7)
    assert is_state(fetched(format_1("box"), b"dmine"), CODEC)


def test_a_redelivery_in_an_outbox_is_its_message(envelope):
    assert ANY_LAYOUT.message(format_1(envelope(retry="e", action=3))) == RETRIED


def test_replies_and_reports_are_upgraded_in_topics_and_in_the_ledger(envelope):
    reports = msgpack.encode([["c", -1, {"e": ["CODE", "r", "q"]}, ["f"]]])
    holder = fetched(format_1(envelope(queue="demaq.reports", body=reports)))
    assert reply_in(holder, ["q"]) == Reports([RequestReport("c", -1, {"e": RequestFailure("CODE", "r", "q")}, ["f"])])
    assert message_in(holder, ANY_LAYOUT, ["q"]) is None
    assert reply_in(fetched(format_1(envelope())), ["q"]) == MESSAGE
    rows = [msgpack.encode(value) for value in (envelope(), MESSAGE, 17)]
    assert list(map(decode_ledger_reply, rows)) == [MESSAGE, MESSAGE, 17]


def stored_in_2(retry="", error=None):
    lineage = ["", "", "", [], 0, None, False]
    return [
        0,
        "id",
        "q",
        b"<m/>",
        {"correlation": "c"},
        {"s": "k"},
        "cause",
        5,
        lineage,
        0,
        0,
        [],
        [],
        retry,
        error,
        False,
    ]


def failing(**fields):
    return {"is_error": True, "failed": envelope_of(30)(**fields)}


_PLAIN, _RETRIED = stored_in_2(), stored_in_2("e")
_CHANGES = format_1([envelope_of(30)(action=action) for action in (0, 5, 6)])


@pytest.mark.parametrize(
    ("step", "fields", "written"),
    [
        (command_from_1, {"due": 9, "packed": PACKAGE, "rule_at": "at"}, [1, _PLAIN, 9, PACKAGE, "at"]),
        (command_from_1, {"once": True}, [2, _PLAIN]),
        (command_from_1, {"retry": "e", "due": 9}, [3, _RETRIED, 9, None, ""]),
        (command_from_1, {"retry": "e", "only_rule": "r"}, [4, _RETRIED, "r", None]),
        (command_from_1, {"retry": "e", "action": 3}, [5, _RETRIED]),
        (command_from_1, {**_DYNAMIC, "action": 1, "properties": {"class": "box"}}, [6, "mine", "", 5, "box"]),
        (command_from_1, {**_DYNAMIC, "action": 2}, [7, "mine", "c", 5]),
        (command_from_1, {"action": 5, "left": ("s",)}, [9, "q", "id", ["s"]]),
        (command_from_1, {"action": 4, "body": _CHANGES}, [11, [[8, _PLAIN], [9, "q", "id", []], [10, "q", "id"]]]),
        (command_from_1, {**_IDS, "action": 7}, [12, ["e1", "e2"]]),
        (command_from_1, {**_IDS, "action": 8}, [13, ["e1", "e2"]]),
        (command_from_1, {"once": True, "batch": ("b", True)}, [14, [2, _PLAIN], "b", True]),
        (message_from_1, failing(retry="e", due=9), stored_in_2(error=[[20, _RETRIED, 9, None, "", None], False])),
        (message_from_1, failing(retry="e", only_rule="r"), stored_in_2(error=[[21, _RETRIED, "r", None], False])),
        (message_from_1, failing(retry="e", action=3), stored_in_2(error=[[22, _RETRIED], False])),
        (message_from_1, {**failing(), "silent": True}, stored_in_2(error=[[23, _PLAIN], True])),
        (timer_from_1, {"due": 9}, [24, _PLAIN, 9]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_step_from_format_1_gives_these_bytes(step, fields, written):
    """A later format's steps start from them, whatever has become of the structs."""
    assert step(msgpack.encode(envelope_of(30)(**fields))) == msgpack.encode(written)


def test_format_2_is_written_with_the_version_first_and_with_these_fields():
    error = replace(MESSAGE, error=ErrorDetails(FailedRule(MESSAGE, "r")))
    stored = stored_in_2(error=[[21, _PLAIN, "r", None], False])
    assert CODEC.encode(commands.Enqueue(error)) == header(2) + msgpack.encode([1, stored, None, None, ""])


@pytest.mark.parametrize(
    "value",
    [
        header(3) + b"anything",
        CODEC.encode([99, "operand"]),
        CODEC.encode([14, [99], "batch", True]),
        format_1(envelope_of(25)(action=99)),
    ],
    ids=["version", "command", "command in a batch", "action"],
)
def test_what_a_later_release_has_written_is_no_stray_record(value):
    with pytest.raises(LaterFormat, match="use the release that wrote it"):
        inbox_record_in(fetched(value), CODEC, ["q"])


@pytest.mark.parametrize(
    "value",
    [
        b"<m/>",
        b"\3 later",
        header(3, "ba9876543210") + b"anything",
        header(2, "ba9876543210") + msgpack.encode(commands.Enqueue(MESSAGE)),
        CODEC.encode(commands.Enqueue(MESSAGE))[:-3],
        CODEC.encode(commands.Enqueue(replace(MESSAGE, queue="elsewhere"))),
        CODEC.encode(MESSAGE),
        CODEC.encode(["text"]),
        format_1({"inbox": 1}),
    ],
)
def test_anything_else_is_a_stray_record(value):
    assert inbox_record_in(fetched(value), CODEC, ["q"]) is None


def test_a_value_of_another_layout_or_type_is_refused():
    with pytest.raises(FormatMismatch, match="layout 000000000000"):
        CODEC.message(ANY_LAYOUT.encode(MESSAGE))
    with pytest.raises(msgspec.ValidationError):
        CODEC.message(CODEC.encode(Timer(MESSAGE, 1)))


@pytest.mark.parametrize(
    ("key", "stored_hash"),
    [("", 275646681), ("abc", 479470107), ("zoë", 1047649164), ("a\0b", 2127646281), ("x" * 301, 1771808709)],
    ids=["empty", "short", "not ASCII", "NUL", "long"],
)
def test_a_key_has_the_hash_and_the_partition_under_which_it_was_stored(key, stored_hash):
    assert key_hash(key) == stored_hash
    assert [partition_of(key, count) for count in (1, 7, 12)] == [stored_hash % count for count in (1, 7, 12)]
