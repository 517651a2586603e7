"""Summaries, projections and indexes give what a scan of the history gives, and spare the scan."""

import re
from contextlib import closing
from random import Random

import pytest
from lxml import etree

from dqlang.errors import Diagnostics
from dqlang.runtime.summaries import Derived
from dqlang.xdm import documents
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.model.explaining import readings, warn_of_scans
from workers.embedded.opening import open_embedded

DECLARATIONS = """
    declare variable $kinds := <kinds><kind t="x" n="1"/><kind t="y" n="10"/><kind t="z" n="100"/></kinds>;
    declare function local:kind($t) {{ $kinds/kind[@t = $t] }};
    declare function local:down($n as xs:integer) {{ if ($n eq 0) then 0 else 1 + local:down($n - 1) }};
    declare function local:total($s) {{ sum($s/a/xs:decimal(@d)) + {ballast} }};
    declare function local:elements($k) as element()* {{ let $b := {ballast} return qs:slice($k, "byKey")/a }};
    declare function local:either($a, $b) {{ if ({ballast} + count($a) > 3) then $a/v else $b }};
    declare option qs:max-rule-seconds "{seconds}";
    create queue in kind incoming mode persistent {retain};
    create queue asks kind incoming mode transient;
    create queue drops kind incoming mode transient;
    create queue out kind basic mode persistent;
    create slicing byKey queue in value /*/@k {require};
    create rule drop for drops delete message qs:slice(/*/@k, "byKey")[*/@n = qs:message()/*/@n];
"""
SLICE = 'qs:slice(/*/@k, "byKey")'
CHEAP = (
    *("count(S)", "count(S/a)", "count(S/a/v)", "count(S/*[@n > 3])", "sum(S/a/xs:decimal(@d))", "sum(S/*/@d)"),
    *("sum(S/*/xs:integer(@n))", "avg(S/*/xs:decimal(@d))", "min(S/*/xs:integer(@n))", "max(S/*/@d)"),
    *("max(S/*/string(@t))", "sum(for $a in S/a where $a/@n > 2 return xs:decimal($a/@d) * 2)", "exists(S/b)"),
    *("empty(S/a[@t = 'x'])", "(S/b)[1]/@n/string()", "(S/a[@n > 2])[last()]/@n/string()", "S[1]/*/@n/string()"),
    *("S[last()]/*/@t/string()", "head(S/a/v)", "if (S/b[xs:integer(@n) gt 4]) then 1 else 0"),
    *("let $a := S/a return (count($a), sum($a/xs:decimal(@d)))", "sum(S/*/(if (@t = 'x') then 1 else 0.5))"),
    *("sum(S/*/xs:dayTimeDuration('PT' || @n || 'S'))", "sum(qs:queue('in')/a/xs:integer(@n))"),
    *("count(qs:queue('in')[a/v = qs:message()/*/@t])", "qs:queue('in')/a[v eq qs:message()/*/@t]/@n/string()"),
    *("count(qs:queue('in')[*/@t eq qs:message()/*/@t and */@n > 2])",),
    *("local:total(S)", "sum(local:elements(/*/@k)/xs:integer(@n))", "count(if (/a) then S/a else (S/b, S/a/v))"),
)
OTHERS = (
    *("S/a/v", "S/a/v/text()", "data(S/*/@t)", "S/b", "S/a[1]/@n/string()", "S[2]/*/@n/string()", "string(S/b/@t)"),
    *("for $a in S/a return <x>{$a/@n, $a/v}</x>", "count(qs:queue('in')[*/@n = xs:integer(qs:message()/*/@n)])"),
    *("count(S/*/local:kind(@t))", "sum(S/*/local:kind(@t)/@n)", "count(S/*/(if (@t = 'x') then @n else 0))"),
    *("(S/*/local:kind(@t))[1]/@t/string()", "count((S/* ! local:kind(@t))/@n)"),
    *("let $k := /*/@n return count(S/*[@n = $k])", "sum(S/position())", "count(S/a except S/a[@t = 'x'])"),
    *("local:either(S/a, S/b)", "data(local:either(S/a, S/b/@t))", "exists(local:either(S/a, 1))", "(S/a/v, map{}?a)"),
    *("for $v in S/a/v group by $k := string($v) order by $k return ($k, count($v))", "for $a in S/a return 1"),
    *("for $v in S/a/v/text() order by $v return <w>{$v}</w>", "let $t := (S/*/@t, 1) return string-join($t)"),
)


def application(folder, expressions, retain="", require="", target="asks", seconds=60):
    bodies = (re.sub(r"\bS(?=[/)[])", SLICE, text) for text in expressions)
    rules = (
        f"create rule r{n} for {target} enqueue message <r n='{n}'>{{{body}}}</r> into out;"
        for n, body in enumerate(bodies)
    )
    declarations = DECLARATIONS.format(retain=retain, require=require, seconds=seconds, ballast=" + ".join("0" * 100))
    (file := folder / "app.dq").write_text(declarations + "\n".join(rules))
    return file


def random_message(random, faulty):
    name, values = (
        random.choice("aab"),
        "".join(f"<v>{random.choice('xyz')}</v>" for _ in range(random.choice([0, 1, 1, 1 + faulty]))),
    )
    number = "oops" if faulty and random.random() < 0.04 else random.randrange(6)
    amount = f"{random.randrange(-300, 900) / 100:.2f}"
    return f'<{name} k="{random.choice("kkkm")}" n="{number}" d="{amount}" t="{random.choice("xyz")}">{values}</{name}>'


def send(runtime, queue, xml):
    runtime.submit([runtime.context.validator.receive(queue, xml.encode(), runtime.now())])


def results(file, data, seed, *, optimize):
    random = Random(seed)
    for _ in range(3):
        with closing(open_embedded(file, data, clock=lambda: 10**15, optimize=optimize)) as runtime:
            for _ in range(25):
                send(runtime, random.choice(["in"] * 7 + ["asks", "asks", "drops"]), random_message(random, seed % 2))
                if random.random() < 0.5:
                    runtime.drain()
                    runtime.advance(1)
            runtime.drain()
            errors = [documents.parse(message.body) for message in runtime.messages("errors")]
            yield [etree.canonicalize(message.body.decode()) for message in runtime.messages("out")]
            yield [(error.get("rule"), error.get("code")) for error in errors]
            yield [message.body for message in runtime.messages("in")]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"retain": 'retain "PT9S"'},
        {"require": "require count(qs:history()) eq 4", "target": "in"},
        {"require": "require exists(qs:history()/b[@n > 3])"},
        {"require": "require count(qs:history()) eq 1"},
        {"require": "require count(qs:history()/b) eq 2 or sum(qs:history()/a/xs:integer(@n)) gt 15"},
    ],
)
def test_results_and_errors_are_the_same_without_optimizations(tmp_path, settings, seed):
    file = application(tmp_path, CHEAP + OTHERS, **settings)
    expected = list(results(file, tmp_path / "plain", seed, optimize=False))
    assert list(results(file, tmp_path / "fast", seed, optimize=True)) == expected
    assert len(expected[-3]) > 100


@pytest.mark.parametrize("settings", [{}, {"require": "require count(qs:history()) eq 300"}])
def test_a_long_history_is_not_read_again_not_even_after_a_restart(tmp_path, monkeypatch, settings):
    exact = [
        text
        for text in CHEAP
        if not settings or not any(word in text for word in ("min(", "max(", "@d)", "if (@t", "Duration"))
    ]
    file, random = application(tmp_path, exact, **settings), Random(0)
    with closing(open_embedded(file, tmp_path / "data")) as runtime:
        for _ in range(600):
            send(runtime, "in", random_message(random, faulty=False))
        runtime.drain()
    parsed = []
    monkeypatch.setattr(documents, "parse", lambda body, parse=documents.parse: parsed.append(body) or parse(body))
    with closing(open_embedded(file, tmp_path / "data")) as runtime:
        send(runtime, "in", '<a k="k" n="1" d="1" t="new"><v>new</v></a>')
        send(runtime, "asks", '<ask k="k" t="new"/>')
        runtime.drain()
        assert (len(runtime.messages("out")), runtime.messages("errors")) == (len(exact), [])
    assert len(parsed) < 60


@pytest.mark.parametrize(("require", "size"), [("require count(qs:history()) eq 10", 1), ("", 3000)])
def test_writing_parses_no_older_message_for_a_projection_that_is_not_kept(tmp_path, monkeypatch, require, size):
    file, text, parsed = application(tmp_path, ["S/a/v"], require=require), "x" * size, []
    monkeypatch.setattr(documents, "parse", lambda body, parse=documents.parse: parsed.append(body) or parse(body))
    with closing(open_embedded(file, tmp_path / "data")) as runtime:
        for number in range(16):
            parsed.clear()
            send(runtime, "in", xml := f'<a k="k"><v>{number}{text}</v></a>')
            runtime.drain()
            assert set(parsed) <= {xml.encode()}
        send(runtime, "asks", '<ask k="k"/>')
        runtime.drain()
        [answer] = runtime.messages("out")
    kept = range(6 if require else 0, 16)
    assert [v.text for v in etree.fromstring(answer.body)] == [f"{number}{text}" for number in kept]


@pytest.mark.parametrize(
    ("costly", "code"),
    [
        ("local:down(-xs:integer(@n))", "DQLM0002"),
        ("count((1 to xs:integer(@n) * 100000000000)[. mod 7 = 0])", "DQLM0001"),
        ("string-length(serialize(fold-left(1 to xs:integer(@n) * 50000, [], function($a, $b) { [$a] })))", "DQLM0002"),
    ],
)
def test_a_part_has_the_limits_of_a_rule_and_its_failure_spoils_no_other(tmp_path, costly, code):
    seconds = 1 if code == "DQLM0001" else 60
    file = application(
        tmp_path,
        [f"sum(S/a/{costly})", "exists(S/a[local:down(@m) = 2])"],
        seconds=seconds,
    )
    with closing(open_embedded(file, tmp_path / "data")) as runtime:
        for queue, xml in [("in", '<a k="k" n="1" m="1"/>'), ("in", '<a k="k" n="0" m="2"/>'), ("asks", '<a k="k"/>')]:
            send(runtime, queue, xml)
        runtime.drain()
        assert [documents.parse(message.body).text for message in runtime.messages("out")] == ["true"]
        assert [documents.parse(error.body).get("code") for error in runtime.messages("errors")] == [code]


def test_a_changed_rule_does_not_get_the_old_rule_s_total(tmp_path):
    totals = []
    for factor in (1, 10):
        file = application(tmp_path, [f"sum(S/a/(xs:integer(@n) * {factor}))"])
        with closing(open_embedded(file, tmp_path / "data")) as runtime:
            send(runtime, "in", '<a k="k" n="2"/>')
            send(runtime, "asks", '<ask k="k"/>')
            runtime.drain()
            totals.append(documents.parse(runtime.messages("out")[-1].body).text)
    assert totals == ["2", "40"]


def test_explain_tells_summaries_from_scans(tmp_path):
    compiled = CompiledApplication(load_application(application(tmp_path, [*CHEAP, "qs:queue('in')[*/@n > 3]/*"])))
    warn_of_scans(compiled, diagnostics := Diagnostics())
    warned = {warning.message.split()[2] for warning in diagnostics}
    assert warned == {"drop", f"r{len(CHEAP)}"}
    assert any(line.endswith("the queue in: an index") for line in readings(compiled))


def test_a_comment_above_a_rule_rebuilds_nothing(tmp_path, monkeypatch):
    file, parsed = application(tmp_path, ["sum(S/a/xs:integer(@n))", "count(qs:queue('in')[a/@n = '2'])"]), []
    for messages in (['<a k="k" n="2"/>'] * 30, []):
        with closing(open_embedded(file, tmp_path / "data")) as runtime:
            for queue, xml in [*(("in", xml) for xml in messages), ("asks", '<a k="k"/>')]:
                send(runtime, queue, xml)
            runtime.drain()
            assert [documents.parse(message.body).text for message in runtime.messages("out")][-2:] == ["60", "30"]
        file.write_text(f"(: A comment. :)\n\n{file.read_text()}")
        monkeypatch.setattr(Derived, "part", lambda *given, part=Derived.part: parsed.append(given) or part(*given))
    assert parsed == []


def test_an_error_in_a_shared_summary_names_the_line_of_the_rule_that_asks(tmp_path):
    file = application(tmp_path, ["sum(S/a/xs:integer(@n))"] * 2)
    for queue, xml in [("in", '<a k="k" n="1"/>'), ("in", '<a k="k" n="oops"/>')]:
        with closing(open_embedded(file, tmp_path / "data")) as runtime:
            send(runtime, queue, xml)
            runtime.drain()
        file.write_text(f"\n\n{file.read_text()}")
    with closing(open_embedded(file, tmp_path / "data")) as runtime:
        send(runtime, "asks", '<a k="k"/>')
        runtime.drain()
        errors = [message.body.decode() for message in runtime.messages("errors")]
    last = len(file.read_text().splitlines())
    assert [re.findall(r"app\.dq:(\d+):", error) for error in errors] == [[str(last - 1)], [str(last)]]
    assert len(CompiledApplication(load_application(file)).code.derived) == 1
