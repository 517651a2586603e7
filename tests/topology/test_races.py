"""Which chains of rules race, and how their queues are kept together."""

import pytest

from tests.topology.test_fragments import fragmentation
from topology.analysis.locality import describe

PROLOG = """
create queue start kind incoming mode transient;
create queue a kind basic mode transient; create queue b kind basic mode transient;
create queue c kind basic mode transient; create queue reader kind basic mode transient;
create queue log kind basic mode persistent; create queue out kind outgoing mode transient;
create queue facts kind incoming mode persistent;
create slicing logOf queue log value /m/@k;
create slicing factOf queue facts value /m/@k;
create rule report for reader enqueue message <n>{count(qs:slice(/m/@k, "logOf"))}</n> into out;
"""
SWAPPED = '<m k="{/m/@j}" j="{/m/@k}"/>'


def rules(*flows, message="."):
    """A rule for each `SOURCE>TARGET`."""
    pairs = (flow.split(">") for flow in flows)
    return "".join(
        f"create rule {one}-{other} for {one} enqueue message {message} into {other};" for one, other in pairs
    )


def looks_up(queue, key="/m/@k"):
    return f'create rule {queue}-looks for {queue} enqueue message <n>{{qs:slice({key}, "factOf")}}</n> into out;'


def timer(source, response, delay, name="clock"):
    return f"""create queue {name} kind echo mode transient response {response};
      create rule {name}-set for {source} enqueue message . into {name} with delay value {delay};"""


def racing(source):
    return [fragment for fragment in fragmentation(PROLOG + source).fragments if fragment.races]


DIAMOND = rules("start>a", "start>b", "a>log", "b>log")
ENDS = rules("a>log", "b>log")


@pytest.mark.parametrize(
    "source",
    [
        rules("start>a", "a>b", "b>log", "log>reader"),
        rules("start>log", "start>a", "a>b", "b>reader"),
        rules("start>reader", "start>log"),
        rules("start>a", "start>b", "a>reader", "b>reader"),
        rules("start>a", "start>b", "a>out", "b>out"),
        rules("start>a", message="/m/part") + rules("a>b", "b>log", message=SWAPPED),
        ENDS + "create rule r for start if (/m/@x) then enqueue message . into a else enqueue message . into b;",
        ENDS
        + "create rule r for start switch (/m/@x) "
        + "case 1 return do enqueue . into a default return do enqueue . into b;",
        ENDS
        + "create rule r for start if (/m) then enqueue message . into a else ();"
        + "create rule s for start for $n in /n return enqueue message $n into b;",
        ENDS
        + "create rule r for start if (/m/@x = 'a') then enqueue message . into a else ();"
        + "create rule s for start let $m := /m where $m/@x = 'b' return enqueue message . into b;",
        rules("start>a", "a>log") + timer("start", "reader", '"PT1S"'),
        rules("start>a", "a>log") + timer("start", "reader", "$wait") + 'declare variable $wait := "P1D";',
        rules("start>a", "a>log") + timer("start", "reader", 'max((/m/@d, xs:dayTimeDuration("PT1S")))'),
        rules("start>a", "a>a", "b>log") + timer("a", "b", '"P1D"'),
    ],
)
def test_chains_that_cannot_overtake_each_other_stay_apart(source):
    assert racing(source) == []


@pytest.mark.parametrize(
    ("source", "queues"),
    [
        (DIAMOND, {"a", "b"}),
        (rules("start>a", "start>b", "a>log", "b>c", "c>reader"), {"a", "b", "c"}),
        (rules("start>a", "start>b", "a>c", "b>c", "c>log"), {"a", "b", "c"}),
        (rules("start>a", "a>a", "a>b", "b>log"), {"a", "b"}),
        (
            ENDS
            + "create rule r for start for $p in /m/p "
            + "return if ($p/@x) then do enqueue $p into a else do enqueue $p into b;",
            {"a", "b"},
        ),
        (
            ENDS
            + 'declare default collation "http://www.w3.org/2005/xpath-functions/collation/html-ascii-case-insensitive";'
            + "create rule r for start if (/m/@x = 'a') then enqueue message . into a else ();"
            + "create rule s for start if (/m/@x = 'A') then enqueue message . into b else ();",
            {"a", "b"},
        ),
        (
            rules("start>a", "start>b", "a>facts", "b>c")
            + "create slicing last queue facts value /m/@k queue c value /m/@k require count(qs:history()) eq 1;",
            {"a", "b"},
        ),
        (
            rules("start>a", "start>b", "a>c", "b>reader")
            + 'create rule r for c delete message qs:slice(/m/@k, "logOf");',
            {"a", "b"},
        ),
        (
            rules("start>a", "start>b")
            + "create class boxes mode transient; create rule r for a create queue {/m/@k} class boxes;"
            + "create rule s for b enqueue message . into {/m/@k};",
            {"a", "b"},
        ),
        (
            rules("start>b", "b>reader", "a>log") + "create rule fails for start errorqueue a error();",
            {"a", "b"},
        ),
        (rules("start>a", "a>log") + timer("start", "b", '"PT0S"') + rules("b>reader"), {"a", "b", "clock"}),
        (rules("start>a", "a>log") + timer("start", "b", "/m/@delay") + rules("b>reader"), {"a", "b", "clock"}),
        (
            ENDS + timer("start", "a", '"P1D"') + timer("facts", "b", '"P2D"', "alarm"),
            {"a", "b", "clock", "alarm"},
        ),
    ],
)
def test_racing_chains_share_a_fragment_that_stays_partitioned(source, queues):
    [fragment] = racing(source)
    assert (set(fragment.queues), fragment.obstacles) == (queues, ())


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        (DIAMOND, {}),
        (DIAMOND + looks_up("a"), {"a": "/m/@k", "b": "/m/@k"}),
        (
            rules("start>a", "start>b", "a>log") + rules("b>log", message=SWAPPED) + looks_up("a"),
            {"a": "/m/@k", "b": "/m/@j"},
        ),
        (DIAMOND + looks_up("a", "/m/@j") + looks_up("b", "/m/@j"), {"a": "/m/@j", "b": "/m/@j"}),
        (
            rules("start>a", "a>log", "b>log") + rules("start>b", message=SWAPPED) + looks_up("a", "/m/@j"),
            {"a": "/m/@j", "b": "/m/@k"},
        ),
    ],
)
def test_they_are_partitioned_by_the_key_of_the_history_or_one_that_both_start_with(source, keys):
    [fragment] = racing(source)
    assert fragment.is_local
    assert {name: describe(key) for name, key in fragment.keys.items() if name != "facts"} == keys


@pytest.mark.parametrize(
    "source",
    [
        DIAMOND + looks_up("a", "/m/@j") + looks_up("b"),
        rules("start>a", "start>b", "a>log") + rules("b>log", message="/m/m") + looks_up("a", "/m/@j") + looks_up("b"),
        ENDS
        + rules("start>a")
        + rules("start>b", message="<m>{if (/m/@x) then /m/@j else ()}</m>")
        + looks_up("a", "/m/@j")
        + looks_up("b", "/m/@j"),
    ],
)
def test_without_such_a_key_they_stay_whole_and_the_history_does_not(source):
    found = fragmentation(PROLOG + source)
    [fragment] = (fragment for fragment in found.fragments if fragment.races)
    assert (set(fragment.queues), fragment.is_local) == ({"a", "b", "facts"}, False)
    assert "no key provably stays the same from a to log" in fragment.obstacles[0].text
    assert found.key("log").slicing == "logOf"
