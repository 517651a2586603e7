"""`demaq check` holds paths against the schemas in `schemas/`. `▸` marks each step that it must report."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xmlschema
from lxml import etree

from dqlang import query
from dqlang.errors import Diagnostics, Severity
from topology.model.checking import diagnose

SCHEMAS = Path(__file__).parent / "schemas"
XS = 'xmlns:xs="http://www.w3.org/2001/XMLSchema"'
PROLOG = """
declare namespace s = "urn:shop";
declare namespace x = "urn:extra";
create queue orders kind incoming mode persistent schema "shop.xsd";
create queue notes kind incoming mode persistent schema "note.xsd";
create queue both kind incoming mode persistent schema "shop.xsd" schema "note.xsd";
create queue free kind incoming mode persistent;
create queue out kind outgoing mode persistent;
create slicing byId queue orders value /s:order/@id;
create slicing mixed queue orders value "a" queue notes value "a";
create slicing partly queue orders value "a" queue free value "a";
create rule feed for free enqueue message . into out;
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(SCHEMAS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def rule(value, target="orders", name="r"):
    return f"create rule {name} for {target} enqueue message <a>{{ {value} }}</a> into out;"


def diagnosed(text, **variables):
    Path("app.dq").write_text(text.replace("▸", "") + PROLOG, encoding="utf-8")
    diagnose(Path("app.dq"), diagnostics := Diagnostics(), variables)
    return [found for found in diagnostics if found.code != "DQWA0001"]


def reported(text, code="DQST0010", **variables):
    """The messages, after asserting that they are at the marks of a text of one line."""
    marks = [at for at, character in enumerate(text) if character == "▸"]
    found = diagnosed(text, **variables)
    expected = [(code, 1, at - number + 1) for number, at in enumerate(marks)]
    assert [(one.code, one.span.line, one.span.column) for one in found] == expected, "\n".join(map(str, found))
    return "\n".join(one.message for one in found)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/▸order/line", "allows as the root: order is in the namespace urn:shop; did you mean s:order?"),
        ("/s:order/▸x:line", "did you mean s:line?"),
        ("//▸price", "did you mean s:price?"),
        ("/s:order/▸s:Reference", 'did you mean base:Reference? That needs `declare namespace base = "urn:base";`'),
        ("/s:order/▸s:local", "local is in no namespace; did you mean local?"),
        ("/s:order/▸@s:id", "did you mean @id?"),
        ("/s:order/▸s:custmer/s:name", "shop.xsd allows in order: did you mean s:customer?"),
        ("/▸s:Order", "did you mean s:order?"),
        ("/*/▸*:lien", "did you mean s:line?"),
        ("/s:order/▸id", "id is an attribute; did you mean @id?"),
        ("/s:order/s:line/▸@price", "price is an element; did you mean s:price?"),
        ("/s:order/▸s:city", "it lies deeper; did you mean s:customer/s:city?"),
        ("/s:order/▸@zip", "did you mean s:customer/s:city/@zip?"),
        ("▸s:line", "the context is the document node, so a path starts with the root element"),
        ("▸@id", "did you mean /s:order/@id?"),
        ("/s:order[▸s:order/@id]", "the context is s:order already"),
        ("/s:order/s:line[▸s:customer]", "did you mean ../s:customer?"),
        ("/s:order/s:customer/▸s:zzz", "expected s:name, s:city or s:vat"),
        ("/s:order/▸s:payment", "allows in order"),
        ("//s:em/▸*", "no element is declared there"),
        ("/s:order/@id/▸s:line", "the step s:line"),
        ("/s:order/▸element(line)", "did you mean s:line?"),
        ("//s:city/../▸s:price", "allows in customer"),
        ("//s:name/▸following-sibling::s:cty", "the step following-sibling::s:cty"),
        ("//s:price/▸ancestor::s:customer", "the step ancestor::s:customer"),
        ('<b xmlns="urn:out">{ /s:order/▸local }</b>', 'xmlns="urn:out" on the enclosing constructor applies'),
        ('<b xmlns="urn:out" c="{ /s:order/▸local }"/>', "did you mean Q{}local?"),
        ('<b xmlns:t="urn:base">{ /s:order/▸Reference }</b>', "did you mean t:Reference?"),
        ("/s:order/(s:line | ▸s:lines)", "did you mean s:line?"),
        ("/s:order[s:line or ▸customer]", "did you mean s:customer?"),
        ("/s:order/@id, /s:order/▸s:zzz", "expected"),
        ("/s:order/(▸s:zzz | ▸s:yyy)", "expected"),
    ],
)
def test_a_step_that_matches_nothing_is_an_error_with_a_suggestion(path, advice):
    assert advice in reported(rule(path))


def test_the_default_namespace_of_the_prolog_is_named_as_the_cause():
    message = reported('declare default element namespace "urn:shop";' + rule("/▸note", "notes"))
    assert "the default element namespace applies to this path too, but note is in no namespace" in message


@pytest.mark.parametrize(
    "value",
    [
        "let $o := /s:order for $l at $n in $o/s:line where $l/▸a order by $l/▸b return $l/▸c",
        "for $l in //s:line group by $k := $l/@sku return $l/▸a",
        "for tumbling window $w in //s:line start when true() return $w/▸a",
        "some $l in //s:line satisfies $l/▸a",
        "//s:line[▸a][/▸b] ! ▸c",
        "(if (/s:order/@id) then //s:line else ())/▸a",
        "(if (/s:order/@id) then //s:line else error())/▸a",
        "(try { //s:line } catch * { //s:customer })/▸a",
        "typeswitch (/s:order/*) case $e as element() return $e/▸a default return ()",
        "(//s:line | //s:customer)/▸a, (//s:line except //s:part)[1]/▸a",
        "head(reverse(//s:line))/▸a + exactly-one(/* treat as element())/▸a + root(/*)/▸a",
        "qs:message()/▸a + qs:queue('notes')/▸s:order + qs:slice('1', 'byId')/▸note",
        "let $o := /s:order return for-each(1 to 2, function($n) { $o/▸a })",
        "map { 'k': /▸a }?k",
    ],
)
def test_the_nodes_are_followed_through_expressions(value):
    reported(rule(value))


@pytest.mark.parametrize(
    "text",
    [
        rule("/▸a + qs:slice()/▸b", "byId"),
        rule("/s:order + /note + /▸a + qs:slice()/▸a", "mixed"),
        rule("/s:order + /note/subject + /note/▸s:line", "both"),
        "create slicing t queue orders value /▸note queue notes value /note/subject require qs:history()/▸a;",
        "create route for orders value /▸order/@id;",
        "create relation R(a as xs:string := /▸a) from orders;",
        "create relation R(a as xs:string := @sku, b as xs:string := ▸price) from byId each //s:line;",
        "create relation R(a as xs:string := a) from orders each /▸order;",
        'on message into "orders" if /▸order do ENQUEUE("out", <a/>)',
        'create class c mode transient; create queue q kind incoming mode transient class c schema "note.xsd";'
        + rule("/▸a", "c"),
        "create queue q kind basic mode transient copy of orders;" + rule("/s:order + /▸a", "q"),
        "declare function local:f($o) { $o/▸line };" + rule("local:f(/s:order)"),
        "declare function local:f() { qs:message()/s:order };" + rule("local:f()/▸line"),
        "declare function local:f($l) { $l/▸price + sum($l/s:part ! local:f(.)) };" + rule("local:f(//s:line)"),
        "declare function local:unused() { qs:queue('orders')/▸order };",
        "declare function local:f($d) { $d/s:order/▸a, $d/note };"
        + rule("local:f(.)")
        + rule("local:f(.)", "notes", "n"),
        rule("/note/extension/▸a + /note/extension/▸@a + /note/▸x:a", "notes"),
    ],
)
def test_each_kind_of_statement_knows_its_messages(text):
    reported(text)


@pytest.mark.parametrize(
    "text",
    [
        rule("/s:order/s:customer/s:vat + /s:order/s:customer/@register + /s:order/s:weight/@unit"),
        rule("/s:order/s:card/s:number + /s:order/s:debitCard/s:number + /s:card"),
        rule("//@xsi:nil + /*/@xsi:type + /*/@xml:lang + /*/@*"),
        rule("/s:order/s:line/s:part/s:part/s:part/s:price + //s:remark/text()/../s:em + //s:price/comment()"),
        rule("/Q{urn:base}Place/Q{urn:base}city/@zip + /s:order/s:customer/s:city/@zip"),
        rule("/note/anything/a/b/@c + /note/extension/x:a/b + /note/extension/@x:a + //whatever/..", "notes"),
        rule("/a", "free") + rule("/a + qs:slice()/b", "partly", "p"),
        rule("<b><c/></b>/c + parse-xml('<d/>')/d + (/s:order, <e><f/></e>)/f + qs:queue('q' || 1)/g"),
        rule("qs:slice('1', 'by' || 'Id')/a"),
        rule("let $o := /s:order let $o := <b><c/></b> return $o/c"),
        rule("let $o := /s:order return for-each(<b><c/></b>, function($o) { $o/c })"),
        rule("/(s:order | x:refund)/(s:line | x:refunded) + //s:line[s:price or s:vat] + (/s:order, /x:b)[1]"),
        "declare function local:f($d) { $d/s:order + $d/note };"
        + rule("local:f(.)")
        + rule("local:f(.)", "notes", "n"),
        "declare function local:f($d) { $d/a };" + rule("local:f(.)") + rule("local:f(.)", "free", "n"),
        "declare function local:f($d) { $d/a };" + rule("local:f(.) + for-each(<b><a/></b>, local:f#1)"),
        "declare function local:f($d, $n) { $d/a };" + rule("local:f(., 1) + local:f(?, 1)(<b><a/></b>)"),
        "declare function local:f($d) { $d/a };" + rule("local:f(.), function-lookup(xs:QName('local:f'), 1)(<b/>)"),
        "declare function local:f($e) { $e/s:price, $e/* ! local:f(.) };" + rule("local:f(.)/.."),
        'create class c mode transient; create queue q kind incoming mode transient class c schema "note.xsd";'
        'create rule open for free create queue {"d"} class c;' + rule("/a", "c"),
        'create queue q kind basic mode transient schema "note.xsd"; create rule e for free errorqueue q ();'
        + rule("/error/message/a + /note", "q"),
        'create queue errors kind basic mode persistent schema "note.xsd";' + rule("/error/@code", "errors"),
        'declare variable $v external; create queue q kind incoming mode transient schema "note.xsd" schema $v;'
        + rule("/a", "q"),
    ],
)
def test_a_step_that_may_match_is_not_reported(text):
    reported(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (rule("▸Q{urn:base}Reference"), "except with a root from an imported namespace: the context is the document"),
        (rule("/*/▸Q{urn:base}city"), "did you mean s:customer/s:city?"),
        (rule("/s:order/(s:line | ▸s:price)"), "though another alternative does: it lies deeper"),
        (rule("/s:order[s:line or ▸s:zzz]"), "though another alternative does: expected"),
        (rule("//▸subjcet", "notes"), "except through a wildcard: did you mean subject?"),
        (rule("//▸price", "both"), "except through a wildcard: price is in the namespace urn:shop"),
        ('create queue errors kind basic mode persistent schema "shop.xsd";' + rule("//▸name", "errors"), "wildcard"),
    ],
)
def test_a_likely_mistake_that_a_valid_message_could_match_is_a_warning(text, words):
    assert words in reported(text, "DQWA0007")


EXTENSIBLE = """
declare namespace b = "urn:example:bills:2";
declare namespace old = "urn:example:bills:1";
create queue bills kind incoming mode persistent schema "bill.xsd";
""".replace("\n", " ")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (rule("//▸total + /*/▸total + //b:line/▸amount + /*/b:line/▸amount + //▸bill/total", "bills"), "DQST0010"),
        (rule("//▸subject + //▸b:local + /*/▸b:totl", "bills"), "DQST0010"),
        ("create slicing t queue bills value //▸total;", "DQST0010"),
        ("create relation R(a as xs:string := ▸amount) from bills each //b:line;", "DQST0010"),
        (rule("//▸b:totl + //▸old:total + /b:bill/b:open/▸remark", "bills"), "DQWA0007"),
        (rule("//b:extension//total + //x:mine/total + //x:total + //unknown", "bills"), None),
    ],
)
def test_extensions_elsewhere_do_not_excuse_a_forgotten_namespace(text, code):
    reported(EXTENSIBLE + text, code)


def test_a_schema_that_a_variable_names_gives_errors_only_once_that_is_set():
    text = 'declare variable $v external := "note.xsd"; create queue q kind incoming mode transient schema $v;'
    assert "an external variable may name another schema" in reported(text + rule("/▸nota", "q"), "DQWA0007")
    reported(text + rule("/▸nota", "q"), v="note.xsd")


def test_a_comment_allows_a_step_in_its_statement_alone():
    reported(f"(: allow DQST0010: older messages :) {rule('/old')} {rule('/▸old', name='other')}")


def test_paths_are_checked_in_the_same_run_as_other_errors():
    assert [found.code for found in diagnosed(rule("$unknown, /order"))] == ["XPST0008", "DQST0010"]
    assert [found.code for found in diagnosed(rule("/t:order"))] == ["XPST0081"]


def test_an_application_with_such_a_step_still_runs():
    assert diagnosed(rule("/order"))[0].severity is Severity.ERROR
    script = "import demaq, sys; demaq.open('app.dq').close(); assert 'xmlschema' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_imports_are_found_through_the_catalog_in_any_encoding():
    Path("a b").mkdir()
    Path("a b/p.xsd").write_text(
        f'<xs:schema {XS} targetNamespace="urn:extra"><xs:element name="größe" type="xs:int"/></xs:schema>', "utf-16"
    )
    Path("main.xsd").write_text(
        f'<xs:schema {XS} xmlns:x="urn:extra"><xs:import namespace="urn:extra" schemaLocation="urn:mapped"/>'
        '<xs:element name="m"><xs:complexType><xs:all><xs:element ref="x:größe"/></xs:all></xs:complexType>'
        "</xs:element></xs:schema>",
        "utf-8-sig",
    )
    Path("catalog.xml").write_text(
        '<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog">'
        '<uri name="urn:mapped" uri="a%20b/p.xsd"/></catalog>'
    )
    text = 'declare option qs:catalog "catalog.xml"; create queue q kind incoming mode transient schema "main.xsd";'
    assert "did you mean x:größe?" in reported(text + rule("/m/x:größe + /m/▸größe", "q"))


def test_a_redefined_type_has_what_the_redefinition_adds():
    Path("more.xsd").write_text(
        f'<xs:schema {XS} xmlns="urn:shop" targetNamespace="urn:shop"><xs:redefine schemaLocation="shop.xsd">'
        '<xs:complexType name="Line"><xs:complexContent><xs:extension base="Line"><xs:attribute name="added"/>'
        "</xs:extension></xs:complexContent></xs:complexType></xs:redefine></xs:schema>"
    )
    text = 'create queue q kind incoming mode transient schema "more.xsd";'
    reported(text + rule("/s:order/s:line/@added + /s:order/s:line/s:part/@added + //s:line/@sku + //s:line/▸@a", "q"))


def test_a_declaration_for_another_version_of_xml_schema_counts_as_in_validation():
    Path("note.xsd").write_text(
        f'<xs:schema {XS} xmlns:vc="http://www.w3.org/2007/XMLSchema-versioning">'
        '<xs:element name="note" vc:minVersion="1.1"/></xs:schema>'
    )
    reported(rule("/note/a, /▸a", "notes"))


def test_a_schema_that_xmlschema_cannot_read_leaves_its_paths_unchecked(monkeypatch):
    def refuse(*arguments, **options):
        raise xmlschema.XMLSchemaException("too odd")

    monkeypatch.setattr(xmlschema, "XMLSchema", refuse)
    found = diagnosed(rule("/order"))
    assert {one.code for one in found} == {"DQWA0010"}
    assert found[0].message == "the paths into orders are not checked, since xmlschema cannot read its schema: too odd"


def test_a_long_chain_of_calls_is_checked_without_a_false_error():
    functions = "".join(
        f"declare function local:f{n}($e) {{ local:f{n + 1}($e/*), local:f{n + 1}($e) }};" for n in range(40)
    )
    reported(functions + "declare function local:f40($e) { $e/s:price };" + rule("local:f0(.)"))


AXES = ["child", "child", "attribute", "descendant", "descendant-or-self", "parent", "ancestor", "ancestor-or-self"]
AXES += ["self", "following-sibling", "preceding-sibling", "following", "preceding"]
TESTS = """
    for $node in PATH
    let $name := "Q{" || namespace-uri($node) || "}"
    return typeswitch ($node)
      case element() return ($name || local-name($node), "*:" || local-name($node), $name || "*", "*")
      case attribute() return "attribute(" || $name || local-name($node) || ")"
      case text() return "text()"
      default return "node()"
"""


def matching_path(chance, sample):
    """A random path that selects something in the sample."""
    path = "."
    for axis in chance.choices(AXES, k=6):
        source = TESTS.replace("PATH", f"{path}/{axis}::node()")
        if tests := query.evaluate(source, sample):
            step = f"{axis}::{chance.choice(tests)}"
            path = f"{path}[{step}]" if chance.random() < 0.2 else f"{path}/{step}"
    return path


@pytest.mark.parametrize(("queue", "schema", "sample"), [("orders", "shop", "order"), ("notes", "note", "note")])
def test_a_path_that_matches_in_a_valid_sample_is_never_refused(queue, schema, sample):
    etree.XMLSchema(file=f"{schema}.xsd").assertValid(etree.parse(f"{sample}.xml"))
    chance, body = random.Random(15), Path(f"{sample}.xml").read_bytes()
    paths = [matching_path(chance, body) for _ in range(40)]
    assert all(query.evaluate(f"exists({path})", body) == [True] for path in paths)
    rules = "\n".join(rule(f"count({path})", queue, f"r{number}") for number, path in enumerate(paths))
    assert [str(found) for found in diagnosed(rules) if found.severity is Severity.ERROR] == []
