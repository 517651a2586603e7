"""The limit on the bytes that the rules of one trigger enqueue."""

import pytest

from dqlang.limits import UPDATE_BYTES
from topology.model.checking import load_application

LIMIT = 'declare option qs:max-output-bytes "100000"; create class c mode persistent;'
LARGE = f"<a>{'x' * 30_000}</a>"


def test_a_slip_that_forwards_a_batch_for_each_of_its_lines_fails_alone(start):
    app = start("create rule split for in for $t in /b/t return enqueue message . into out;")
    app.feed(f"<b>{'<t>a payment for an invoice</t>' * 6000}</b>", "<b><t/></b>")
    assert (app.codes(), app.xml()) == (["DQLM0003"], ["<b><t/></b>"])
    assert "qs:max-output-bytes" in app.errors()[0].findtext("description")


@pytest.mark.parametrize(
    "update",
    [
        *("enqueue message . into out", "enqueue message <b>{/a}</b> into out", "enqueue message <b/> into out"),
        *("local:send()", "delete message .", "create queue {$n} class c", "destroy queue {$n}"),
    ],
)
def test_updates_count_as_they_are_made(update, start):
    app = start(f"""{LIMIT} declare updating function local:send() {{ enqueue message <b/> into out }};
        create rule r for in for $n in 1 to 10000000000 return {update};""")
    app.feed(LARGE)
    assert "qs:max-output-bytes" in app.errors()[0].findtext("description")
    assert app.xml() == []


def test_properties_count(start):
    app = start(f"{LIMIT} create rule r for in for $n in 1 to 4 return enqueue message <b/> into out with p value /a;")
    app.feed(LARGE)
    assert app.codes() == ["DQLM0003"]


@pytest.mark.parametrize(
    "rules",
    [
        """create slicing byText queue out value /a;
           create rule r for in for $n in 1 to 3 return enqueue message . into out;""",
        """create queue middle kind basic mode transient;
           create rule first for in enqueue message <b/> into middle with correlation value /a;
           create rule r for middle for $n in 1 to 5 return enqueue message <b/> into out;""",
    ],
    ids=["keys", "correlation"],
)
def test_labels_that_the_rule_does_not_give_count_too(rules, start):
    app = start(LIMIT + rules)
    app.feed(LARGE)
    assert (app.codes(), app.xml()) == (["DQLM0003"], [])


def test_the_rules_of_a_trigger_share_the_limit_and_one_that_fails_takes_none_of_it(start):
    rule = "create rule r{0} for in for $n in 1 to {1} return enqueue message . into out;"
    app = start(LIMIT + "".join(rule.format(number, copies) for number, copies in enumerate([2, 2, 1])))
    app.feed(LARGE, LARGE)
    assert ([error.get("rule") for error in app.errors()], len(app.xml())) == (["r1", "r1"], 6)


def test_a_rule_whose_message_is_refused_takes_none_of_the_limit(start):
    app = start(f"""{LIMIT} create queue keyed kind basic mode persistent;
        create slicing byNumber queue keyed value xs:integer(/a);
        create rule refused for in for $n in 1 to 2 return enqueue message . into keyed;
        create rule sound for in for $n in 1 to 2 return enqueue message . into out;""")
    app.feed(LARGE)
    assert (app.codes(), len(app.xml())) == (["FORG0001"], 2)


def test_the_limit_may_be_used_up(start):
    count = 100_000 // (len("<b/>") + UPDATE_BYTES)
    app = start(f"{LIMIT} create rule r for in for $n in 1 to /a return enqueue message <b/> into out;")
    app.feed(f"<a>{count}</a>", f"<a>{count + 1}</a>")
    assert (len(app.xml()), app.codes()) == (count, ["DQLM0003"])


def test_the_default_grows_with_the_size_of_messages(tmp_path):
    (tmp_path / "app.dq").write_text(f'declare option qs:max-message-bytes "{2**28}";')
    assert load_application(tmp_path / "app.dq").limits.max_output_bytes == 2**30


@pytest.mark.parametrize("content", ["for $t in /b/t return /b", "for $t in /b/t return <c>{/b}</c>"])
def test_one_message_that_copies_a_batch_for_each_of_its_lines_is_stopped_early(content, start):
    app = start(f"create rule r for in enqueue message <all>{{ {content} }}</all> into out;")
    app.feed(f"<b>{'<t/>' * 5000}{'x' * 10_000_000}</b>")
    assert app.codes() == ["DQLM0003"]
