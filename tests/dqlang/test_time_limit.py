"""The limit counts the CPU time of the rule's own thread, and ends whatever the rule is doing."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from types import SimpleNamespace

import pytest

from dqlang import ast, query, syntax
from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.functions import regex_matching
from dqlang.limits import interruption
from dqlang.limits.time_limit import WatchedThread
from dqlang.program import compile_program
from dqlang.runtime.entry import entered
from dqlang.xdm import items, sorting
from dqlang.xdm.collations import CODEPOINT
from topology.formats.messages import Message

SECONDS = 0.1
PROLOG = """
    declare variable $text external;
    declare variable $arrays := fold-left(1 to 60, [1], function($a, $_) { [$a, $a] });
    declare variable $texts := fold-left(1 to 16, ($text, $text || 'b'), function($a, $_) { $a, $a });
"""
ENDLESS = "deep-equal(1 to 100000000000, 1 to 100000000000)"


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(query, "QUERY_SECONDS", SECONDS)


def outcome(text, context=None):
    try:
        return query.evaluate(PROLOG + text, context, {"text": "a" * 16_000_000})
    except XQueryError as error:
        return error.code


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@pytest.fixture
def on_trace():
    """Runs a function in the middle of a rule, in code that is not the language's own."""
    handler, log = logging.Handler(), logging.getLogger("dqlang.trace")
    log.addHandler(handler)
    yield lambda function: setattr(handler, "emit", lambda _: function())
    log.removeHandler(handler)


@pytest.mark.parametrize(
    "text",
    [
        *(ENDLESS, "deep-equal($arrays, $arrays)", "<a>{$arrays}</a>", "serialize($arrays, map { 'method': 'json' })"),
        *(
            "sort($texts)",
            "for $t in $texts order by $t return 1",
            "$texts < $texts",
            "$texts ! string() = substring($text, 2) || 'b'",
        ),
        *("matches($text, '(a|aa)+[bc]')", r"replace($text, '\w+\d', '')", f"try {{ {ENDLESS} }} catch * {{ 0 }}"),
        *("compare($text, 'a', 'http://www.w3.org/2013/collation/UCA')", "sum((1 to 100000000000) ! 0[. = 1])"),
        pytest.param(" + ".join(["string-length(upper-case($text))"] * 300), id="no loop"),
    ],
)
def test_the_limit_ends_any_work_in_any_thread(text):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(outcome, text).result() == "DQLM0001"
        assert pool.submit(outcome, "1").result() == [1]


def test_a_pause_takes_none_of_the_time(on_trace):
    on_trace(lambda: time.sleep(3 * SECONDS))
    assert outcome("count((1 to 2) ! trace(.))") == [2]


def test_code_that_is_not_the_languages_own_runs_to_its_end(on_trace):
    ended = []
    on_trace(lambda: ended.append(burn(4 * SECONDS)))
    assert (outcome("count((1 to 1000) ! trace(.))"), len(ended)) in [("DQLM0001", 1), ("DQLM0001", 2)]


def test_a_match_is_repeated_if_the_time_of_other_threads_has_cut_it_short(monkeypatch):
    translate, calls = regex_matching.translate, []

    def cut_short_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise TimeoutError
        return translate(*arguments)

    monkeypatch.setattr(regex_matching, "translate", cut_short_once)
    assert (outcome("replace('aba', 'a', 'c')"), len(calls)) == (["cbc"], 2)


def test_the_time_of_other_threads_does_not_count(on_trace):
    def wait_for_a_busy_thread():
        (other := threading.Thread(target=burn, args=[2 * SECONDS])).start()
        other.join()

    on_trace(wait_for_a_busy_thread)
    assert outcome("count((1 to 2) ! trace(.))") == [2]


def test_all_suffixes_that_a_condition_is_tried_on_share_one_limit(on_trace):
    source = "create slicing s queue q value 1 require trace(count(qs:history())) lt 0;"
    program = compile_program(ast.Program("app", (syntax.parse_module(source, "app.dq"),)), {}, rule_seconds=SECONDS)
    messages = [Message("id", "q", b"<a/>", {}, {}, "id", 0)] * 1000
    on_trace(lambda: burn(SECONDS / 20))
    with pytest.raises(XQueryError, match="DQLM0001"):
        program.keepers["s"](Evaluation(messages[0], None, 0), messages)


def test_very_many_attributes_take_linear_time(monkeypatch):
    monkeypatch.setattr(query, "QUERY_SECONDS", 10)
    xml = "<a " + " ".join(f'a{n}="{n}"' for n in range(100_000)) + "/>"
    text = "deep-equal(/a, <a>{/a/@*}</a>), string((/a/@* except /a/@a0)[last() - 1])"
    assert outcome(text, xml) == [True, "99998"]


def test_what_a_library_would_take_quadratic_time_for_is_refused(monkeypatch):
    monkeypatch.setattr(query, "QUERY_SECONDS", 10)
    xml = "<a " + " ".join(f'xmlns:p{n}="urn:p"' for n in range(5000)) + "><b>a" + "\u0301\u0316" * 200 + "</b></a>"
    assert outcome("count(<c>{/a}</c>/a/b)", xml) == [1]
    assert outcome("<c>{/a/b}</c>", xml) == outcome("normalize-unicode(/a/b)", xml) == "DQLM0003"


@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_in_short_runs_is_stable(descending, monkeypatch):
    monkeypatch.setattr(sorting, "_RUN_ITEMS", 7)
    values, indexes = Random(0).choices(range(9), k=100), range(100)
    expected = sorted(indexes, key=values.__getitem__, reverse=descending)
    assert sorting.sorted_by(values, indexes, CODEPOINT, descending=descending) == expected


@pytest.mark.parametrize(
    ("function", "is_interruptible"),
    [(Evaluation.root, False), (entered, False), (WatchedThread.refund, False), (items.atomize, True), (print, False)],
)
def test_only_code_whose_changes_end_with_the_rule_may_be_interrupted(function, is_interruptible):
    """The modules are named by strings, which a move would leave behind."""
    generated = SimpleNamespace(f_globals={"__name__": interruption.GENERATED})
    frame = SimpleNamespace(f_globals={"__name__": function.__module__}, f_back=generated)
    assert interruption.is_pure(frame) == is_interruptible
