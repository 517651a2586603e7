"""Fragments and their keys: what is proved local, and what must not be."""

import pytest

from dqlang import ast, syntax
from topology.analysis.fragments import Fragmentation
from topology.analysis.locality import describe
from topology.model.checking import check
from topology.model.graph import MessageFlow

SHOP = """
create queue asks kind incoming mode transient;
create queue stock kind incoming mode persistent;
create queue out kind outgoing mode persistent;
create slicing level queue stock value /stock/@sku;
"""


def fragmentation(source):
    return Fragmentation(check(ast.Program("app", (syntax.parse_module(source, "app.dq"),))))


def holder(source, queue="asks"):
    return next(fragment for fragment in fragmentation(source).fragments if queue in fragment.queues)


def counting(expression, prolog=""):
    return f"{prolog}{SHOP}create rule r for asks enqueue message <n>{{ {expression} }}</n> into out;"


def writing(message, prolog=""):
    return f"""{prolog}{SHOP}create rule r for asks
      let $held := qs:slice(/ask/@sku, "level")[last()]/stock return enqueue message {message} into stock;"""


def test_fragments_are_the_components_of_history_access():
    found = fragmentation(
        counting('qs:slice(/ask/@sku, "level")')
        + """create queue a kind incoming mode persistent; create queue b kind incoming mode persistent;
             create queue c kind incoming mode persistent; create queue d kind incoming mode persistent;
             create slicing kept queue a value /*/@k queue b value /*/@k require count(qs:history()) eq 2;
             create slicing unread queue c value /*/@k queue d value /*/@k;
             create rule forward for unread enqueue message . into a;"""
    )
    assert [f.queues for f in found.fragments] == [("asks", "stock"), ("out",), ("a", "b"), ("c",), ("d",), ("errors",)]
    assert all(fragment.is_local for fragment in found.fragments)
    assert (found.key("c").slicing, found.key("out")) == ("unread", None)


@pytest.mark.parametrize(
    ("expression", "route"),
    [
        ('qs:slice(/ask/@sku, "level")', "/ask/@sku"),
        ('qs:slice(string(ask/@sku), "level"), qs:slice(qs:message()/ask/@sku/data(), "level")', "/ask/@sku"),
        ('let $a := /ask let $k := $a/@sku return qs:slice($k, "level")', "/ask/@sku"),
        ('for $a in /ask return qs:slice($a/@sku, "level")', "/ask/@sku"),
        ('/ask/qs:slice(@sku, "level")', "/ask/@sku"),
        ('for $line in /ask/line return qs:slice(/ask/@sku, "level")', "/ask/@sku"),
        ('/ask/line[qs:slice(/ask/@sku, "level")]', "/ask/@sku"),
        ('qs:slice(/ask/line[@main = "y"][1]/@sku, "level")', '/ask/line[@main = "y"][1]/@sku'),
        ('qs:slice(qs:property("key"), "level")', 'qs:property("key")'),
        ('qs:slice(/a/@sku, "level"), qs:slice(/b/sku, "level")', "/a/@sku, /b/sku"),
        ('qs:slice(qs:slice(/ask/@sku, "level")[1]/stock/@sku, "level")', "/ask/@sku"),
        ("local:level(/ask/@sku)", "/ask/@sku"),
        ('qs:slice(``[`{/ask/@a}`-`{/ask/@b}`]``, "level")', "``[`{/ask/@a}`-`{/ask/@b}`]``"),
        (
            "typeswitch (/*) case $a as element(a) return local:level($a/@sku) "
            "case $b as element(b) return local:level($b/sku) default return ()",
            "/a/@sku, /b/sku",
        ),
        ('qs:slice(qs:property("key", .), "level"), qs:slice(qs:property("key"), "level")', 'qs:property("key")'),
        ("local:numbered(/ask/@sku)", "/ask/@sku cast as xs:integer?"),
        ('qs:slice($shop || /ask/@sku, "level")', "$shop || /ask/@sku"),
        ('<x xmlns="urn:x">{qs:slice(/ask/@sku, "level")}</x>', "/Q{urn:x}ask/@sku"),
    ],
)
def test_a_lookup_by_one_key_gives_a_route(expression, route):
    prolog = """declare variable $shop external;
      declare function local:level($sku as xs:string?) { qs:slice($sku, "level") };
      declare function local:numbered($sku as xs:integer) { qs:slice($sku, "level") };"""
    fragment = holder(counting(expression, prolog))
    assert fragment.obstacles == ()
    assert (describe(fragment.keys["asks"]), fragment.keys["stock"].slicing) == (route, "level")


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ('qs:queue("stock")', "the whole queue stock"),
        ('for $line in /ask/line return qs:slice($line/@sku, "level")', "several keys"),
        ('/ask/line/qs:slice(@sku, "level")', "several keys"),
        ('/ask/line[qs:slice(@sku, "level")]', "several keys"),
        ('/ask/line ! qs:slice(string(), "level")', "several keys"),
        ('qs:slice(/ask/@a, "level"), qs:slice(/ask/@b, "level")', "by /ask/@b, but asks is placed by /ask/@a"),
        ('qs:slice(/ask/@a, "level"), qs:slice(/*/@b, "level")', "but asks is placed by"),
        ('qs:slice(/ask/@a, "level"), qs:slice(xs:integer(/ask/@a), "level")', "but asks is placed by"),
        ('qs:slice(/ask/@a * 2, "level"), qs:slice(string(/ask/@a * 2), "level")', "but asks is placed by"),
        ('qs:slice(number(/ask/@a), "level"), qs:slice(number(/ask/@a) ! string(), "level")', "but asks is placed by"),
        ('qs:slice(random-number-generator()?number, "level")', "cannot be told"),
        ('qs:slice($luck || /ask/@sku, "level")', "cannot be told"),
        ('qs:slice(local:mark(/ask), "level")', "cannot be told"),
        ('qs:slice(/ask/a, "level"), qs:slice(/ask/a/text(), "level")', "but asks is placed by"),
        ('qs:slice(qs:slice(/ask/@sku, "level")[1]/stock/@next, "level")', "an earlier lookup"),
        ('qs:slice(/ask/@sku, "level")/stock/qs:slice(/ask/@sku, "level")', "cannot be told"),
        ('qs:slice("config", "level")', "the same key for every message"),
        ('/ask/line ! qs:slice(lang("en"), "level")', "several keys"),
        ('/ask/line ! qs:slice(position(), "level")', "cannot be told"),
        ('qs:slice(format-number(/ask/@sku, "0"), "level")', "cannot be told"),
        ('qs:slice(qs:id(qs:slice(/ask/@sku, "level")[1]), "level")', "cannot be told"),
        ('qs:slice(current-date(), "level")', "cannot be told"),
        ('qs:slice(qs:timestamp(), "level")', "cannot be told"),
        ('qs:slice($today || /ask/@sku, "level")', "cannot be told"),
        ("qs:slice(/ask/@sku, string(/ask/@slicing))", "any slicing"),
        ('for-each(/ask/@sku, qs:slice(?, "level"))', "cannot be told"),
        ('qs:slice#2(/ask/@sku, "level")', "any slicing"),
        ('function-lookup(xs:QName("qs:slice"), 2)(/ask/@sku, "level")', "any slicing"),
        ("local:level(/ask/@sku), local:level#1(/ask/@other)", "cannot be told"),
        ("local:chain(/ask/@sku, 3)", "cannot be told"),
        ('let $k := /ask/@sku return some $k in /ask/line satisfies qs:slice($k, "level")', "cannot be told"),
        ('let $k := /ask/@sku return function($k) { qs:slice($k, "level") }("x")', "cannot be told"),
        ('let $k := /ask/@sku for $line in /ask/line count $k return qs:slice($k, "level")', "cannot be told"),
        ('let $k := /ask/@sku for $l in /ask/l group by $k := $l/@k return qs:slice($k, "level")', "cannot be told"),
        (
            'let $k := /ask/@sku return typeswitch (1) case $k as item() return qs:slice($k, "level") '
            "default return ()",
            "the same key for every message",
        ),
        (
            'let $k := /ask/@sku for tumbling window $w in /ask/l start $k when true() return qs:slice($k, "level")',
            "cannot be told",
        ),
    ],
)
def test_a_lookup_that_may_use_another_key_keeps_the_fragment_whole(expression, reason):
    prolog = """declare variable $today := current-date();
      declare variable $luck := random-number-generator()?number;
      declare function local:mark($node) { for $each in $node return generate-id($each) };
      declare function local:level($sku) { qs:slice($sku, "level") };
      declare function local:chain($k, $n) {
        qs:slice($k, "level"), if ($n) then local:chain($k || "x", $n - 1) else ()
      };"""
    fragment = holder(counting(expression, prolog))
    assert not fragment.is_local
    assert reason in fragment.obstacles[0].text
    assert fragment.obstacles[0].rule == "r"


def test_a_lookup_is_found_at_the_end_of_a_long_chain_of_variables():
    chain = "".join(f"declare variable $v{n} := $v{n + 1};" for n in range(2000))
    (obstacle,) = holder(counting("$v0", f'{chain} declare variable $v2000 := qs:queue("stock");')).obstacles
    assert obstacle.text == "reads the whole queue stock"


def test_a_parameter_hides_a_global_variable_that_reads_history():
    prolog = """declare variable $sku := qs:queue("stock");
      declare function local:level($sku) { qs:slice($sku, "level") };"""
    assert describe(holder(counting("local:level(/ask/@sku)", prolog)).keys["asks"]) == "/ask/@sku"


def test_an_obstacle_names_the_line_of_the_access():
    (obstacle,) = holder(counting('\n\n  qs:queue("stock")')).obstacles
    assert obstacle.position.short == "app.dq:8:3"


@pytest.mark.parametrize(
    ("lookup", "is_local"),
    [("qs:slice()", True), ('qs:slice(/stock/@sku, "wide")', True), ('qs:slice(/stock/@old, "wide")', False)],
)
def test_a_member_may_look_up_only_its_own_key(lookup, is_local):
    source = f"""create queue stock kind incoming mode persistent; create slicing wide queue stock value /*/@sku;
      create rule r for wide delete message {lookup};"""
    assert holder(source, "stock").is_local == is_local


@pytest.mark.parametrize(
    ("second", "is_local"),
    [("/stock/@bin", True), ("string(/stock/@sku) require true()", True), ("/stock/@bin require true()", False)],
)
def test_a_second_slicing_counts_only_if_it_is_accessed_by_another_key(second, is_local):
    source = counting('qs:slice(/ask/@sku, "level")') + f"create slicing other queue stock value {second};"
    assert holder(source).is_local == is_local


@pytest.mark.parametrize(
    ("message", "is_local"),
    [
        ('<stock sku="{/ask/@sku}"/>', True),
        ('<stock sku="{$held/@sku}"/>', True),
        ("<stock>{/ask/@sku, <n/>}</stock>", True),
        ("<stock>{$held/@*}</stock>", True),
        ("$held", True),
        ("element stock { attribute sku {/ask/@sku}, count($held) }", True),
        ("<stock>{ $held/(@* except @n), attribute n {1}, $held/* }</stock>", True),
        ("<stock>{ $held/(@sku | @bin) }</stock>", True),
        ('switch (/ask/@a) case "x" return $held default return <stock sku="{/ask/@sku}"/>', True),
        ("element stock { attribute sku {/ask/@to} }", False),
        ("element stock { attribute {/ask/@name} {/ask/@sku} }", False),
        ("<stock>{ $held/(@* except @sku), attribute sku {/ask/@to} }</stock>", False),
        ("<stock>{ if (/ask/@a) then attribute sku {/ask/@sku} else /ask/line/@sku }</stock>", False),
        ("<stock>{ $held/@bin | /ask/line/@sku }</stock>", False),
        ('switch (/ask/@a) case "x" return $held default return <stock sku="{/ask/@to}"/>', False),
        ("local:stock(/ask/@sku)", True),
        ('if (/ask/@a) then <stock sku="{/ask/@sku}"/> else ()', True),
        ('<stock sku="{/ask/@to}"/>', False),
        ('<stock sku="x{/ask/@sku}"/>', False),
        ('(<stock sku="{/ask/@sku}"/>, <stock sku="{/ask/@to}"/>)', False),
        ("<stock>{/ask/line/@*}</stock>", False),
        ("/ask/stock", False),
        ("parse-xml(/ask)", False),
    ],
)
def test_a_write_to_what_was_read_must_keep_the_key(message, is_local):
    fragment = holder(writing(message, 'declare function local:stock($k as xs:string) { <stock sku="{$k}"/> };'))
    assert fragment.is_local == is_local
    assert all("whose history it reads" in obstacle.text for obstacle in fragment.obstacles)


@pytest.mark.parametrize(
    ("key", "text", "is_local"),
    [
        ("xs:integer(/ask/@n) + 1", "$k", True),
        ("number(/ask/@n)", "$k", False),
        ("/ask/@n + 1", "$k", False),
        ("number(/ask/@n)", "qs:key($k)", True),
        ("string(number(/ask/@n))", "$k", True),
    ],
)
def test_the_text_of_a_double_is_not_its_key(key, text, is_local):
    source = f"""{SHOP} create rule r for asks let $k := {key}
      return if (qs:slice($k, "level")) then () else enqueue message <stock sku="{{{text}}}"/> into stock;"""
    assert holder(source).is_local == is_local


@pytest.mark.parametrize(("route", "is_local"), [("/ask/@sku", True), ("/ask/@other", False), ("/*/@sku", False)])
def test_a_declared_route_must_be_the_key_that_is_looked_up(route, is_local):
    source = counting('qs:slice(/ask/@sku, "level")') + f"create route for asks value {route};"
    assert holder(source).is_local == is_local


@pytest.mark.parametrize(("target", "is_local"), [("/ask/@box", True), ("/ask/@to", False)])
def test_dynamic_queues_are_partitioned_by_their_names(target, is_local):
    source = f"""{SHOP} create class boxes mode persistent;
      create rule r for asks if (qs:queue(/ask/@box)) then () else enqueue message . into {{{target}}};"""
    assert holder(source).is_local == is_local


@pytest.mark.parametrize(
    ("lookup", "key"), [('qs:slice(/due/@sku, "level")', "/due/@sku"), ('qs:queue("stock")', None)]
)
def test_timers_wait_where_their_copies_will_go(lookup, key):
    source = f"""{SHOP} create queue clock kind echo mode persistent response asks;
      create rule r for asks enqueue message {lookup} into out;"""
    fragment = holder(source, "clock")
    assert (describe(fragment.keys["clock"]) if fragment.is_local else None) == key


def test_a_flow_keeps_its_key_only_if_the_new_message_provably_has_it():
    found = fragmentation(
        f"""{SHOP} create slicing asked queue asks value /ask/@sku;
        create rule same for asks enqueue message <stock>{{/ask/@sku}}</stock> into stock;
        create rule other for asks enqueue message <stock sku="{{/ask/@to}}"/> into stock;"""
    )
    assert found.keeps_key(MessageFlow("asks", "stock", "same"))
    assert not found.keeps_key(MessageFlow("asks", "stock", "other"))


def test_variables_and_functions_that_double_at_each_step_do_not_blow_up():
    lets = " ".join(f"let $v{n + 1} := $v{n} || $v{n}" for n in range(60))
    functions = "".join(
        f"declare function local:f{n}($k) {{ local:f{n + 1}($k), local:f{n + 1}($k) }};" for n in range(40)
    )
    prolog = functions + 'declare function local:f40($k) { qs:slice($k, "level") };'
    assert not holder(counting(f'let $v0 := /ask/@sku {lets} return qs:slice($v60, "level")')).is_local
    assert not holder(counting("local:f0(/ask/@sku)", prolog)).is_local


@pytest.mark.parametrize(("calendar", "is_route"), [("()", True), ('"ISO"', True), ("/ask/@calendar", False)])
def test_a_formatted_day_is_a_route_unless_its_calendar_may_have_a_prefix(calendar, is_route):
    day = f'format-dateTime(/ask/@at, "[Y]-[M]-[D]", "en", {calendar}, "Europe/Berlin")'
    assert bool(holder(counting(f'qs:slice({day}, "level")')).obstacles) is not is_route
