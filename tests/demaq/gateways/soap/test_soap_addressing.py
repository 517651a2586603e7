import pytest

from tests.demaq.gateways.soap.calling import WSA, WSA_2004, addressed, answer, ask, blocks, fault_codes, relay, stored
from tests.demaq.gateways.test_soap import S11, S12, both_versions

ANONYMOUS = {WSA: f"{WSA}/anonymous", WSA_2004: f"{WSA_2004}/role/anonymous"}
NONE = f"<a:Address>{WSA}/none</a:Address>"
FAULT = "<e:Fault><faultcode>e:Server</faultcode><faultstring>no</faultstring></e:Fault>"


@both_versions
@pytest.mark.parametrize("wsa", [WSA, WSA_2004])
def test_a_reply_relates_to_its_request_even_if_a_rule_copies_the_header(desk, version, wsa):
    parameters = '<a:ReferenceParameters><wsa:Cart xmlns:wsa="urn:c" id="7"/></a:ReferenceParameters>'
    reply_to = f"<a:Address> {ANONYMOUS[wsa]} </a:Address>{parameters}"
    header = (
        addressed(wsa, Action="urn:buyRequest", MessageID="urn:a&amp;b", To="urn:me", ReplyTo=reply_to) + "<trace/>"
    )
    response = ask(desk, "/open", "<buy/>", header, version)
    assert stored(desk, "open", response).properties["action"] == "urn:buyRequest"
    found = {block.tag: block for block in response.root[0]}
    assert [*found] == [
        *(f"{{{wsa}}}{name}" for name in ("Action", "MessageID", "RelatesTo", "To")),
        "{urn:c}Cart",
        "trace",
    ]
    assert (blocks(response.root, "Action"), blocks(response.root, "RelatesTo")) == (["urn:buyResponse"], ["urn:a&b"])
    assert found["{urn:c}Cart"].get(f"{{{WSA}}}IsReferenceParameter") == ("true" if wsa == WSA else None)


def test_a_request_without_addressing_gets_none(desk):
    assert [part.tag for part in ask(desk, "/open", '<buy action="urn:x"/>').root] == [f"{{{S11}}}Body"]


@pytest.mark.parametrize(
    ("path", "action", "body", "expected"),
    [
        ("/packed", "urn:file", '<file xmlns="urn:desk"><scan/></file>', "urn:filed"),
        ("/packed", "urn:ping", "<a/>", "urn:desk:Desk:pingResponse"),
        ("/packed", "urn:unknown", '<ping xmlns="urn:desk"/>', "urn:desk:Desk:pingResponse"),
        ("/packed", "urn:file", '<file xmlns="urn:desk"/>', "urn:desk:Desk:file:Fault:Missing"),
        ("/packed", "urn:ping", '<a action="urn:chosen"/>', "urn:chosen"),
        ("/open", "urn:a", '<a action="a label"/>', "urn:aResponse"),
        ("/open", "", '<a xmlns="http://x.example/"/>', "http://x.example/a"),
        ("/open", "urn:a", FAULT, f"{WSA}/soap/fault"),
        ("/checked", "urn:a", "<count>x</count>", f"{WSA}/soap/fault"),
    ],
)
def test_the_action_of_a_reply(desk, path, action, body, expected):
    response = ask(desk, path, body, addressed(Action=action, MessageID="urn:1"))
    assert f">{expected}</wsa:Action>".encode() in response.body
    assert b">urn:1</wsa:RelatesTo>" in response.body


@pytest.mark.parametrize("block", ["ReplyTo", "FaultTo"])
def test_nobody_is_called_back(desk, block):
    desk.partner.plays((202, b""))
    elsewhere = {block: f"<a:Address>{desk.partner.url}</a:Address>"}
    old, new = (ask(desk, "/open", "<back/>", addressed(Action="urn:a", **elsewhere), each) for each in (S11, S12))
    invalid = f"{{{WSA}}}InvalidAddressingHeader"
    assert fault_codes(old) == [invalid]
    assert fault_codes(new) == [f"{{{S12}}}Sender", invalid, f"{{{WSA}}}OnlyAnonymousAddressSupported"]
    assert old.root.findtext("{*}Header/{*}FaultDetail/{*}ProblemHeaderQName") == f"wsa:{block}"
    assert blocks(new.root, "Action") == [f"{WSA}/fault"]
    submission = ask(desk, "/open", "<back/>", addressed(WSA_2004, Action="urn:a", **elsewhere))
    assert fault_codes(submission) == [f"{{{WSA_2004}}}InvalidMessageInformationHeader"]
    assert ask(desk, "/drops", "<back/>", addressed(Action="urn:a", **elsewhere)).status == 202
    assert not [message for message in desk.settled("open") if "back" in message.xml]
    assert not desk.partner.requests


@pytest.mark.parametrize(
    ("header", "subcode"),
    [
        (addressed(Action="urn:a") + addressed(Action="urn:b"), "InvalidCardinality"),
        (addressed(ReplyTo=""), "MissingAddressInEPR"),
        (addressed(ReplyTo=f"{NONE}<a:ReferenceParameters>{'<p/>' * 101}</a:ReferenceParameters>"), "InvalidEPR"),
    ],
)
def test_bad_addressing_is_refused(desk, header, subcode):
    assert fault_codes(ask(desk, "/open", "<a/>", header, S12))[-1] == f"{{{WSA}}}{subcode}"


def test_what_goes_to_none_is_discarded_but_a_refusal_is_not(desk):
    only_faults = addressed(ReplyTo=NONE, FaultTo=f"<a:Address>{ANONYMOUS[WSA]}</a:Address>")
    for path, body, header, status in [
        ("/open", "<ignore/>", addressed(ReplyTo=NONE), 202),
        ("/open", "<a/>", only_faults, 202),
        ("/open", FAULT, only_faults, 500),
        ("/open", FAULT, addressed(FaultTo=NONE), 202),
        ("/checked", "<a/>", addressed(ReplyTo=NONE), 400),
    ]:
        response = ask(desk, path, body, header)
        assert (response.status, bool(response.body)) == (status, status != 202)


def test_a_repeat_may_have_a_new_message_id_but_no_other_action(desk):
    first, second, other = (
        ask(desk, "/open", "<once/>", addressed(Action=action, MessageID=id), **{"Idempotency-Key": "wsa"})
        for action, id in [("urn:a", "urn:1"), ("urn:a", "urn:2"), ("urn:b", "urn:3")]
    )
    assert first.headers["Demaq-Id"] == second.headers["Demaq-Id"]
    assert (blocks(second.root, "RelatesTo"), other.status, blocks(other.root, "RelatesTo")) == (
        ["urn:2"],
        422,
        ["urn:3"],
    )


def test_all_attempts_of_a_delivery_have_one_message_id(desk):
    copied = f'<MessageID xmlns="{WSA}">urn:callers</MessageID>'
    ids = []
    for _ in range(2):
        desk.outcome(
            "answers", relay(desk, "addressed", '<buy xmlns="urn:shop"/>', copied, [(500, b""), answer("<ok/>")])
        )
        first, second = desk.partner.requests
        assert blocks(first.root, "MessageID") == blocks(second.root, "MessageID")
        ids += blocks(first.root, "MessageID")
    assert len({*ids} - {"urn:callers"}) == len(ids) == 2
    assert (blocks(first.root, "Action"), first.headers["SOAPAction"]) == (["urn:shop:buy"], '"urn:shop:buy"')
    assert blocks(first.root, "To") == [f"{desk.partner.url}/desk"]


def test_a_partners_addressing_does_not_reach_the_caller(desk):
    desk.partner.plays(answer("<sold/>", addressed(Action="urn:theirs", RelatesTo="urn:ours") + "<trace/>"))
    assert [block.tag for block in ask(desk, "/through", "<buy/>").root[0]] == ["trace"]
    reply = ask(desk, "/through", "<buy/>", addressed(Action="urn:buy", MessageID="urn:1")).root
    assert (blocks(reply, "Action"), blocks(reply, "RelatesTo")) == (["urn:buyResponse"], ["urn:1"])
