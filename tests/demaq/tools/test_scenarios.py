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
    ],
)
def test_a_mistake_in_a_scenario_names_its_line(play, steps, problem):
    with pytest.raises(Error, match=rf"s\.xml:2: .*{problem}"):
        play(steps)


def test_expecting_nothing_of_a_misspelt_queue_fails(play):
    (failure,) = play('<expect queue="outt"/>')
    assert "did you mean out" in failure
