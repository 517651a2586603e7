import re
from random import Random

import pytest

from workers.embedded import runtime as embedded

CARTS = """
    create class cart mode persistent;
    create rule open for in for $name in /open return create queue {$name} class cart;
    create rule close for in for $name in /close return destroy queue {$name};
    create rule add for in for $add in /add return enqueue message $add into {$add/@to};
    create rule list for in
      for $name in /list return enqueue message <o>{qs:queue($name)/add/string()}</o> into out;
"""


def test_each_dynamic_queue_has_its_own_history_which_survives_a_restart(start, tmp_path):
    run = start(CARTS, data=tmp_path / "data")
    run.feed("<open>a</open>", "<open>b é/ü</open>", '<add to="a">1</add>', '<add to="b é/ü">2</add>')
    run = start(CARTS, data=tmp_path / "data")
    run.feed('<add to="a">3</add>', "<list>a</list>", "<list>b é/ü</list>")
    assert (run.texts(), run.texts("a"), run.codes()) == (["1 3", "2"], ["1", "3"], [])


def test_creating_twice_and_destroying_a_missing_queue_do_nothing(start):
    run = start(CARTS)
    run.feed("<open>a</open>", '<add to="a">1</add>', "<open>a</open>", "<close>b</close>", "<list>a</list>")
    assert (run.texts(), run.codes()) == (["1"], [])


def test_a_destroyed_queue_reads_as_empty_and_a_message_for_it_becomes_an_error(start):
    run = start(CARTS)
    run.feed("<open>a</open>", '<add to="a">1</add>', "<close>a</close>", "<list>a</list>", '<add to="a">2</add>')
    run.feed("<open>a</open>", "<list>a</list>")
    assert run.texts() == ["", ""]
    assert [(error.get("code"), error.findtext("message/add")) for error in run.errors()] == [("DQDY0004", "2")]


@pytest.mark.parametrize("mode", ["persistent", "transient"])
def test_only_its_own_classes_rules_see_a_dynamic_queue(start, mode):
    run = start(f"""
        create class one mode {mode};
        create class two mode persistent;
        create rule r for in (enqueue message . into {{"q" || 1}}, create queue {{"q" || 1}} class one);
        create rule first for one enqueue message <o>one {{qs:property("queue")}}</o> into out;
        create rule second for two enqueue message <o>two</o> into out;
    """)
    run.feed("<m/>")
    assert (run.texts(), len(run.xml("q1"))) == (["one q1"], int(mode == "persistent"))


def test_a_class_rule_reads_the_queue_of_its_trigger(start):
    run = start(
        CARTS + 'create rule r for cart enqueue message <o>{count(qs:queue(qs:property("queue")))}</o> into out;'
    )
    run.feed("<open>a</open>", '<add to="a"/>', '<add to="a"/>')
    assert run.texts() == ["1", "2"]


def test_the_event_condition_action_form_is_a_rule(start):
    run = start("""
        create class inbox mode persistent;
        on message into "in"
        if /m/@action = "register"
        define target as concat("inbox-", /m/@user)
        do CREATEQUEUE($target, "inbox")

        on message into "in"
        if /m/@action = "login"
        define target as concat("inbox-", /m/@user) text as { <welcome/> }
        do ENQUEUE($target, $text);

        on message into class "inbox"
        do ENQUEUE("out", .)
    """)
    run.feed('<m action="register" user="u"/>', '<m action="login" user="u"/>')
    assert (run.xml(), run.codes()) == (["<welcome/>"], [])


EVENTS = """
    create queue events kind incoming mode transient;
    create queue seen kind basic mode persistent;
    create class cart mode persistent;
    create rule split for in enqueue message /batch/* into events;
    create rule open for events for $name in /open return (create queue {$name} class cart, READ_open);
    create rule close for events for $name in /close return (destroy queue {$name}, READ_close);
    create rule add for events for $add in /add return (enqueue message $add into {$add/@to}, READ_add);
    create rule note for cart enqueue message . into seen;
"""
READING = "if (count(qs:queue(string(/*/@none))) lt 0) then enqueue message . into out else ()"


def events_source(readers):
    """The updates of a rule that reads dynamic queues go to the front of the pending queue."""
    return re.sub(r"READ_(\w+)", lambda match: READING if match[1] in readers else "()", EVENTS)


def outcome(run):
    refused = sorted(error.findtext("message/add") for error in run.errors())
    return [sorted(run.texts(queue)) for queue in ("a", "b", "seen")], refused


@pytest.mark.parametrize("readers", [(), ("open",), ("close",), ("add",), ("open", "close"), ("close", "add")], ids=str)
def test_a_batch_of_events_does_what_they_do_one_by_one(start, tmp_path, monkeypatch, readers):
    random = Random(str(readers))
    forms = ["<open>{0}</open>", "<close>{0}</close>", '<add to="{0}">{1}</add>', '<add to="{0}">{1}</add>']
    events = [random.choice(forms).format(random.choice("ab"), number) for number in range(80)]
    run = start(events_source(readers))
    run.feed(*events, queue="events")
    expected = outcome(run)
    assert expected[0][2] and expected[1]

    run = start(events_source(readers))
    run.feed(f"<batch>{''.join(events)}</batch>")
    assert outcome(run) == expected

    monkeypatch.setattr(embedded, "TRANSACTION_BYTES", 500)
    run = start(events_source(readers), data=tmp_path / "data")
    run.app.send("in", f"<batch>{''.join(events)}</batch>")
    while run.app._client.step():
        run = start(events_source(readers), data=tmp_path / "data")
    assert outcome(run) == expected


@pytest.mark.parametrize(
    ("updates", "left"),
    [
        ("destroy queue {$a}, create queue {$a} class cart", []),
        ("destroy queue {$a}, enqueue message <add>2</add> into {$a}, create queue {$a} class cart", ["2"]),
        ("enqueue message <add>2</add> into {$a}, destroy queue {$a}, create queue {$a} class cart", []),
    ],
)
def test_one_trigger_empties_a_queue_by_destroying_and_creating_it(start, updates, left):
    run = start(CARTS + f"create rule empty for in for $a in /empty return ({updates});")
    run.feed("<open>a</open>", '<add to="a">1</add>', "<empty>a</empty>", '<add to="a">3</add>')
    assert (run.texts("a"), run.codes()) == ([*left, "3"], [])


def test_what_a_message_adds_to_its_own_queue_precedes_a_waiting_destruction(start):
    run = start("""
        create class cart mode persistent;
        create rule visit for in
          for $a in /* ! name() return (create queue {$a} class cart, enqueue message . into {$a}, destroy queue {$a});
        create rule grow for cart
          let $size := count(qs:queue(qs:property("queue")))
          return enqueue message <n>{$size}</n> into {if ($size lt 3) then qs:property("queue") else "none"};
    """)
    run.feed("<a/>")
    assert [error.findtext("message/n") for error in run.errors()] == ["3"]
