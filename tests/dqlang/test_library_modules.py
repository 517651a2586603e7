"""Library modules in queries, in applications and in plans."""

from decimal import Decimal
from pathlib import Path

import pytest

import demaq
from dqlang.errors import Diagnostics, XQueryError
from dqlang.semantics.canonical import closure, digest
from planner.planning import write_plan
from tests.support.stylesheets import stylesheet
from topology.model.checking import diagnose, load_application

IMPORT = 'import module namespace a = "urn:a" at "a.xqm";'
A, B = 'module namespace a = "urn:a";', 'module namespace b = "urn:b";'


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8-sig", newline="\r\n")

    return write


def test_modules_import_each_other_from_their_own_folders(save):
    save(
        {
            "my lib/a.xqm": f"""xquery version "3.1"; {A} import module namespace o = "urn:b" at "more/b.xqm";
                declare function a:even($n) {{ $n eq 0 or o:odd($n - 1) }};""",
            "my lib/more/b.xqm": f"""{B} import module "urn:a" at "../a.xqm";
                declare %private variable $b:step := 1;
                declare function b:odd($n) {{ $n ne 0 and Q{{urn:a}}even($n - $b:step) }};""",
            "second.xqm": f'{A} import module "urn:a"; declare variable $a:ten := a:even(10);',
        }
    )
    query = 'import module namespace m = "urn:a" at "my lib/a.xqm", "second.xqm"; m:even(7), $m:ten, m:even#1(2)'
    assert demaq.xquery(query) == [False, True, True]


def test_a_private_name_is_free_in_other_files(save):
    text = """declare %private variable $a:v := {0}; declare %private function a:own() {{ $a:v }};
        declare function a:f{0}() {{ a:own(), a:own#0(), let $a:v := 0 return $a:v }};"""
    save({"a.xqm": A + text.format(1), "b.xqm": A + text.format(2)})
    query = f'{IMPORT[:-1]}, "b.xqm"; declare variable $a:v := 3; a:f1(), a:f2(), $a:v'
    assert demaq.xquery(query) == [1, 1, 0, 2, 2, 0, 3]


def test_each_module_has_its_own_prolog(save):
    prolog = """declare default element namespace "urn:e"; declare namespace p = "urn:lib";
        declare boundary-space preserve; declare default function namespace "urn:a";
        declare default decimal-format decimal-separator = "," grouping-separator = ".";
        declare context item as node() external;"""
    function = "declare function f() { fn:serialize(<e p:a='{fn:format-number(1.5, '0,0')}'> </e>) };"
    save({"a.xqm": f"{A} {prolog} {function}"})
    query = f"{IMPORT} declare namespace p = 'urn:main'; a:f(), serialize(<e p:a='{{format-number(1.5, '0.0')}}'> </e>)"
    in_library, in_query = demaq.xquery(query)
    assert sorted(in_library.replace(">", " ").split()) == [
        "</e",
        "<e",
        'p:a="1,5"',
        'xmlns:p="urn:lib"',
        'xmlns="urn:e"',
    ]
    assert in_query == '<e xmlns:p="urn:main" p:a="1.5"/>'


@pytest.mark.parametrize("name", ["rate", "a:rate", "Q{urn:a}rate"])
def test_an_external_variable_of_a_module(save, name):
    save({"a.xqm": f"{A} declare variable $a:rate as xs:decimal external := 1;"})
    assert demaq.xquery(f"{IMPORT} $a:rate") + demaq.xquery(f"{IMPORT} $a:rate", None, {name: "0.5"}) == [
        1,
        Decimal("0.5"),
    ]


@pytest.mark.parametrize("location", ["", 'at "http://127.0.0.1:1/a.xqm"'])
def test_a_catalog_finds_a_module(save, location):
    name = location.split('"')[1] if location else "urn:a"
    catalog = f'<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog"><uri name="{name}" uri="a.xqm"/></catalog>'
    save({"lib/catalog.xml": catalog, "lib/a.xqm": f"{A} declare function a:f() {{ 1 }};"})
    query = f'import module namespace a = "urn:a" {location}; declare option qs:catalog "lib/catalog.xml"; a:f()'
    assert demaq.xquery(query) == [1]


@pytest.mark.parametrize(
    ("prolog", "library", "code", "words"),
    [
        (
            f"{IMPORT} declare variable $v := ▸a:f();",
            f"{A} declare %private function a:f() {{ 1 }};",
            "XPST0017",
            "private",
        ),
        (f"{IMPORT} declare variable $v := ▸$a:v;", f"{A} declare %private variable $a:v := 1;", "XPST0008", "private"),
        (
            f"{IMPORT} declare variable $v := ▸Q{{urn:b}}f();",
            f'{A} import module "urn:b" at "b.xqm";',
            "XPST0017",
            "not transitive",
        ),
        (f"{IMPORT} declare variable $v := 1;", f"{A} declare variable $a:v := ▸$v;", "XPST0008", "cannot see"),
        (f'{IMPORT} ▸import module "urn:a" at "a.xqm";', A, "XQST0047", "twice"),
        (IMPORT, f"{A} declare function ▸local:f() {{ 1 }};", "XQST0048", "write a:f"),
        (IMPORT, f"{A} declare variable $▸v := 1;", "XQST0048", "write a:v"),
        ('▸import module "urn:a" at "gone.xqm";', A, "XQST0059", "cannot read gone.xqm"),
        ('▸import module "urn:a";', A, "XQST0059", "catalog"),
        ('▸import module "urn:a" at "http://127.0.0.1:1/a.xqm";', A, "XQST0059", "local files only"),
        (f"▸{IMPORT}", B, "XQST0059", "of the namespace urn:b"),
        (f"▸{IMPORT}", "declare variable $v := 1;", "XQST0059", "no library module"),
        ('▸import module "" at "a.xqm";', A, "XQST0088", "empty"),
        (IMPORT, '▸module namespace a = "";', "XQST0088", "empty"),
        ('▸import module namespace xml = "urn:a" at "a.xqm";', A, "XQST0070", "xml"),
        (f'{IMPORT} ▸declare namespace a = "urn:x";', A, "XQST0033", "twice"),
        (f"{IMPORT} declare variable $a:v := 1;", f"{A} ▸declare variable $a:v := 1;", "XQST0049", "twice"),
        (f"{IMPORT} declare function a:f() {{ 1 }};", f"{A} ▸declare function a:f() {{ 1 }};", "XQST0034", "twice"),
        (IMPORT, f"{A} ▸declare context item := 1;", "XQST0113", "context item"),
        (IMPORT, f'{A} ▸declare option output:method "text";', "XQST0108", "serialize"),
        (IMPORT, f'{A} ▸declare option qs:untyped-numbers "double";', "DQST0003", "whole application"),
        (IMPORT, f"{A} ▸create queue q kind basic mode transient;", "XPST0003", ".dq file"),
        (f"{IMPORT} declare variable $v := a:f();", f"{A} declare function a:f() {{ 1 + ▸}};", "XPST0003", "expected"),
        (IMPORT, f"{A} declare function a:f() {{ ▸a:g() }};", "XPST0017", "no function a:g"),
    ],
)
def test_static_errors_are_the_same_in_queries_and_applications(save, prolog, library, code, words):
    files = {"app.dq": prolog, "a.xqm": library, "b.xqm": f"{B} declare function b:f() {{ 1 }};"}
    save({name: text.replace("▸", "") for name, text in files.items()})
    file, column = next((name, text.index("▸") + 1) for name, text in files.items() if "▸" in text)
    diagnose(Path("app.dq"), diagnostics := Diagnostics())
    (error,) = diagnostics.errors
    assert (error.code, str(error.span), words in error.message) == (code, f"{file}:1:{column}", True)
    with pytest.raises(XQueryError) as caught:
        demaq.xquery(f"{prolog.replace('▸', '')} 1")
    assert (caught.value.code, caught.value.position.column) == (code, column)


def test_a_module_is_checked_on_its_own_but_is_no_dq_file(save):
    save({"a.xqm": f"{A} declare function a:f() {{ 1 }};", "app.dq": 'import "a.xqm";'})
    assert diagnose(Path("a.xqm"), Diagnostics())
    with pytest.raises(XQueryError, match="write import module namespace"):
        load_application(Path("app.dq"))


APP = """import module namespace o = "urn:orders" at "lib/orders.xqm";
create queue orders kind incoming mode persistent;
create queue booked kind basic mode persistent;
create queue out kind outgoing mode persistent;
create slicing customer queue booked value o:key(/*);
create rule book for orders o:book(/order);
create rule count for customer
  enqueue message <n signed="{o:sign(qs:slicekey())}">{count(qs:slice())}</n> into out;
"""
ORDERS = """module namespace lib = "urn:orders";
import module namespace t = "urn:text" at "text.xqm";
declare variable $lib:pepper external := "hush-hush";
declare function lib:key($order) { t:plain($order/@by) };
declare function lib:sign($text) { substring(qs:hash($text, "md5", $lib:pepper), 1, 4) };
declare %private function lib:checked($order) { $order[1 idiv @n] };
declare updating function lib:book($order) {
  enqueue message transform(map { "stylesheet-location": "book.xsl", "source-node": lib:checked($order) })?output
  into booked
};
"""
FILES = {
    "app.dq": APP,
    "lib/orders.xqm": ORDERS,
    "lib/text.xqm": 'module namespace o = "urn:text"; declare function o:plain($text) { lower-case($text) };',
    "lib/book.xsl": stylesheet("1.0", '<booking by="{*/@by}"/>'),
}


def results(**options):
    with demaq.open("app.dq", **options) as app:
        for order in ('by="Ann" n="1"', 'by="ANN" n="1"', 'by="Bob" n="0"'):
            app.send("orders", f"<order {order}/>")
            app.drain()
        return [message.xml for message in app.messages("out")], app.messages("errors")[0].xml


@pytest.mark.parametrize("hosts", [1, 3])
def test_a_plan_holds_the_modules_without_their_secrets(save, hosts):
    save(FILES)
    signed = demaq.xquery('substring(qs:hash("ann", "md5", "hush-hush"), 1, 4)')[0]
    write_plan(Path("app.dq"), Path("plan"), hosts=hosts)
    assert not any(b"hush" in file.read_bytes() for file in Path("plan").rglob("*") if file.is_file())
    for out, error in (results(), results(plan="plan")):
        assert out == [f'<n signed="{signed}">{count}</n>' for count in (1, 2)]
        assert 'at="orders.xqm:6:' in error


def test_the_fingerprint_of_a_key_follows_the_functions_that_it_calls(save):
    def fingerprint(**changed):
        save(FILES | {f"lib/{name}.xqm": text for name, text in changed.items()})
        application = load_application(Path("app.dq"))
        key = application.slicings["customer"].declaration.members[0].value
        return digest(closure(application.symbols, key, application.program.modules[0]))

    assert fingerprint(text=FILES["lib/text.xqm"].replace("lower", "upper")) != fingerprint()
    assert fingerprint(orders=ORDERS.replace("md5", "sha-1")) == fingerprint()
