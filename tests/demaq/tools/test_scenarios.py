import shutil

import pytest

from demaq.tools.scenarios import run_scenario
from dqlang.errors import Error
from tests.support.commands import run

APP = """
    declare variable $unit external := "kg";
    create queue in kind incoming mode transient;
    create queue out kind outgoing mode transient;
    create queue partner kind outgoing mode transient response in;
    create queue timer kind echo mode transient response out;
    create rule pass for in
      typeswitch (/*)
        case element(ask) return enqueue message . into partner
        case element(later) return enqueue message . into timer with delay value xs:dayTimeDuration("PT10S")
        case element(unit) return enqueue message <unit>{$unit}</unit> into out
        default return enqueue message . into out;
    create rule tell for errors enqueue message <failed code="{/error/@code}">{/error/message/*}</failed> into out;
"""


@pytest.fixture
def play(tmp_path):
    def play(steps):
        (tmp_path / "app.dq").write_text(APP)
        (tmp_path / "s.xml").write_text(f'<scenario app="app.dq">\n{steps}</scenario>', encoding="utf-8")
        return run_scenario(tmp_path / "s.xml")

    return play


def passing(sent, expected):
    return f'<send queue="in">{sent}</send><expect queue="out">{expected}</expect>'


def test_the_shared_cases_pass(shared):
    cases = sorted(shared.glob("cases/*.xml"))
    assert run("demaq", "test", *cases).stdout.endswith(f"{len(cases)} passed, 0 failed\n")


def test_a_changed_expectation_fails_with_a_diff(shared, tmp_path):
    shutil.copyfile(shared / "cases/faults.dq", tmp_path / "faults.dq")
    (tmp_path / "faults.xml").write_text((shared / "cases/faults.xml").read_text().replace(">12<", ">13<"))
    assert run("demaq", "test", "faults.xml", cwd=tmp_path, status=1).stdout.splitlines() == [
        "FAIL faults.xml",
        "faults.xml:3: report gained 3, expected 3 (- expected, + actual)",
        '  - <share id="1">13</share>',
        '  + <share id="1">12</share>',
        "0 passed, 1 failed",
    ]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("<a/><b/>", "<b/><a/>"),
        ('<a x="1" y="2"/>', '<a y="2" x="1"></a>'),
        ('<p:a xmlns:p="urn:n"/>', '<a xmlns="urn:n"/>'),
        ("<a><b>t</b></a>", "<a>\n  <b>t</b> <!-- note -->\n</a>"),
        ("<a>&lt;</a>", "<a><![CDATA[<]]></a>"),
    ],
)
def test_spelling_and_the_order_of_messages_do_not_count(play, sent, expected):
    assert play(passing(sent, expected)) == []


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("<a/>", ""),
        ("", "<a/>"),
        ("<a/><a/>", "<a/>"),
        ('<a xmlns="urn:n"/>', "<a/>"),
        ('<a xmlns="urn:n"><b xmlns=""/></a>', '<a xmlns="urn:n"><b/></a>'),
        ("<a><b/><c/></a>", "<a><c/><b/></a>"),
        ("<a>t </a>", "<a>t</a>"),
        ("<a>x<b/></a>", "<a><b/>x</a>"),
        ('<a x="1"/>', '<a x="1.0"/>'),
    ],
)
def test_every_other_difference_does(play, sent, expected):
    (failure,) = play(passing(sent, expected))
    assert "s.xml:2: out gained" in failure


def test_a_difference_that_cannot_be_seen_is_spelt_out(play):
    (failure,) = play(passing("<a>1\u00a0e\u0301\u200b</a>", "<a>1 é</a>"))
    assert failure.splitlines()[1:] == ["  - <a>1 é</a>", "  + <a>1&#xA0;e&#x301;&#x200B;</a>"]


def test_expect_covers_what_has_come_since_the_last_one(play):
    assert play(passing("<a/>", "<a/>") + '<expect queue="out"/>' + passing("<b/>", "<b/>")) == []


def test_the_clock_moves_only_by_advance(play):
    steps = '<advance seconds="9.5"/><expect queue="out"/><advance seconds="0.6"/><expect queue="out"><later/></expect>'
    assert play(passing("<later/>", "") + steps) == []


def test_reply_answers_or_fails_the_oldest_open_message(play):
    steps = """
        <send queue="in"><ask n="1"/><ask n="2"/></send>
        <reply queue="partner" fail="true"/>
        <reply queue="partner"><answer/></reply>
        <expect queue="out"><failed code="DQGW0001"><ask n="1"/></failed><answer/></expect>
        <reply queue="partner"><answer/></reply>
    """
    (failure,) = play(steps)
    assert failure.endswith("s.xml:7: partner has no open message to answer")


def test_with_gives_properties_to_messages_and_answers(play):
    steps = """
        <send queue="in" with.caller="north" with.query.n="7"><ask/></send>
        <expect queue="in" test="qs:property('caller', $messages) || qs:property('query.n', $messages) = 'north7'"/>
        <reply queue="partner" with.status="404"><missing/></reply>
        <expect queue="in" test="qs:property('status', $messages) = 404"/>
        <send queue="in" with.queue="out"><ask/></send>
    """
    (failure,) = play(steps)
    assert failure.endswith("s.xml:7: the property queue is always the message's queue")


def test_set_gives_an_external_variable(play):
    assert play('<set name="unit" value="lb"/>' + passing("<unit/>", "<unit>lb</unit>")) == []


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ('<expct queue="out"/>', "did you mean expect"),
        ("<send/>", "needs the attribute queue"),
        ('<send queue="in" files="none/*.xml"/>', "no file matches"),
        ('<advance seconds="soon"/>', "must be a number"),
        ("<send>", "not well-formed"),
        ("<advance/>", "either seconds or to"),
        ('<advance seconds="1" to="2030-01-01"/>', "either seconds or to"),
        ('<advance to="31.01.2030"/>', "to takes a date or a time"),
        ('<advance to="1969-01-01"/>', "must lie in the years"),
        ('<send queue="in" refused="DQMS0004"/>', "no message that could be refused"),
        ('<send queue="in" refused="true"><a/></send>', "takes the code"),
        ('<expect view="V" test="true()"/>', "a test is for a queue"),
        ('<expect queue="out" test=""/>', "XPST0003"),
        ('<expect queue="out" test="count($messages eq 1"/>', "XPST0003"),
        ('<expect queue="out" test="$mesages"/>', r"XPST0008.*did you mean \$?messages"),
        ('<expect queue="out" test="cont($messages)"/>', "XPST0017"),
        ('<expect queue="out" test="$messages/p:a"/>', "XPST0081"),
        ('<expect queue="out" test="empty($messages/@n)"/>', "document nodes"),
        ('<expect queue="out" test="empty($messages[1][@n = 1])"/>', "document nodes"),
    ],
)
def test_a_mistake_in_a_scenario_names_its_line(play, steps, problem):
    with pytest.raises(Error, match=rf"s\.xml:2: .*{problem}"):
        play(steps)


def test_expecting_nothing_of_a_misspelt_queue_fails(play):
    (failure,) = play('<expect queue="outt"/>')
    assert "did you mean out" in failure


@pytest.mark.parametrize(
    "test",
    [
        "count($messages) eq 3 and $messages instance of document-node()+",
        "string-join(($messages[3] | $messages)/*/@n, ' ') eq '0.1 0.2 0'",
        "sum($messages/*/@n) - 0.3 eq 0",
        "$messages/p:b",
        "qs:property('queue', $messages/p:b) eq 'out' and count(distinct-values($messages ! qs:id(.))) eq 3",
    ],
)
def test_a_test_sees_documents_in_order_with_decimals_and_prefixes(play, test):
    send = '<send queue="in"><a n="0.1"/><b xmlns="urn:b" n="0.2"/><a n="0"/></send>'
    assert play(f'{send}<expect queue="out" xmlns:p="urn:b" test="{test}"/><expect queue="out"/>') == []


def test_a_false_test_shows_the_messages_and_the_scenario_goes_on(play):
    first, second = play("""<send queue="in"><a n="1"/></send>
        <expect queue="out" test="$messages/a/@n = 2"/><expect queue="out" test="$messages"/>""")
    assert first.partition("s.xml")[2].splitlines() == [
        ":3: out gained 1, and the test is false",
        "  test: $messages/a/@n = 2",
        '  <a n="1"/>',
    ]
    assert "out gained 0, and the test is false" in second


@pytest.mark.parametrize("test", ["$messages/a", "$messages/*:c", "$messages[self::*:a]"])
def test_a_path_that_misses_the_root_gets_a_note(play, test):
    (failure,) = play(f'<send queue="in"><a xmlns="urn:a"><c/></a></send><expect queue="out" test="{test}"/>')
    assert failure.endswith("these are reached by $messages/Q{urn:a}a")


def test_children_beside_a_test_count_too(play):
    (failure,) = play('<send queue="in"><a/></send><expect queue="out" test="true()"><b/></expect>')
    assert "- <b/>" in failure


@pytest.mark.parametrize(("test", "problem"), [("/a", "start from $messages"), ("(1, 2)", "FORG0006")])
def test_a_test_that_fails_names_its_line(play, test, problem):
    (failure,) = play(f'<expect queue="out" test="{test}"/>')
    assert "s.xml:2: in the test: " in failure and problem in failure


def test_each_message_must_be_refused_with_the_code(play, tmp_path):
    (tmp_path / "1.msg").write_text("<open>")
    (tmp_path / "2.msg").write_text("<fine/>")
    assert (
        play('<send queue="in" files="1.msg" refused="DQMS0001"/><send queue="out" refused="DQMS0005"><a/></send>')
        == []
    )
    other_code, accepted, child = play("""<send queue="in" files="*.msg" refused="DQMS0004">
        <a/></send><expect queue="out"/>""")
    assert "s.xml:2: 1.msg: expected the refusal DQMS0004, but got DQMS0001: " in other_code
    assert accepted.endswith("s.xml:2: 2.msg: expected the refusal DQMS0004, but in accepts the message")
    assert "s.xml:3: expected the refusal" in child


def test_a_misspelt_queue_is_no_refusal(play):
    (failure,) = play('<send queue="inn" refused="DQMS0005"><a/></send>')
    assert "did you mean in" in failure


def test_an_unexpected_refusal_gives_its_code(play):
    (failure,) = play('<send queue="out"><a/></send>')
    assert "s.xml:2: DQMS0005: " in failure
