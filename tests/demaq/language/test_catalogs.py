"""A queue may have several schemas, and catalogs lead their imports to local files."""

import shutil

import pytest

import demaq
from dqlang.errors import Error
from dqlang.files.catalog import NAMESPACE, XmlCatalog
from planner.planning import write_plan
from tests.demaq.language.test_dtds_and_schemas import CHECKED, schema

URL = "http://schemas.example/v1/amount types.xsd"
AMOUNT = schema('<xs:element name="amount" type="xs:positiveInteger"/>', "urn:x")
PAY = """<xs:element name="pay" xmlns:x="urn:x"><xs:complexType><xs:sequence><xs:element ref="x:amount"/></xs:sequence>
    </xs:complexType></xs:element>"""
OPTION = 'declare option qs:catalog "conf/catalog.xml";'


def catalog(entries):
    return f'<catalog xmlns="{NAMESPACE}">{entries}</catalog>'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def pay(amount):
    return f'<pay><amount xmlns="urn:x">{amount}</amount></pay>'


def test_the_root_picks_the_schema(start, tmp_path):
    lax = schema('<xs:element name="amount"/>', "urn:x")
    importing = schema('<xs:import namespace="urn:x" schemaLocation="lax.xsd"/>' + PAY)
    write(tmp_path, {"s.xsd": importing, "lax.xsd": lax, "x.xsd": AMOUNT, "n.xsd": schema('<xs:element name="n"/>')})
    app = start('create queue checked kind incoming schema "s.xsd" schema "x.xsd" mode persistent schema "n.xsd";')
    app.feed(pay("any"), "<n/>", '<amount xmlns="urn:x">1</amount>', queue="checked")
    for xml, problem in [
        ('<amount xmlns="urn:x">any</amount>', r"invalid against x\.xsd: line 1: .*'any'"),
        ("<pay/>", r"invalid against s\.xsd: line 1: .*Missing child"),
        ('<pay xmlns="urn:y"/>', r"none of s\.xsd, x\.xsd, n\.xsd declares the root \{urn:y\}pay"),
    ]:
        with pytest.raises(demaq.InvalidMessage, match=problem):
            app.feed(xml, queue="checked")


@pytest.mark.parametrize(
    ("location", "entry"),
    [
        (f'schemaLocation="{URL}"', f'<system systemId="{URL}" uri="../lib/v1/amount types.xsd"/>'),
        (f'schemaLocation="{URL}"', '<rewriteURI uriStartString="http://schemas.example/" rewritePrefix="../lib/"/>'),
        (f'schemaLocation="{URL}"', '<uri name="urn:x" uri="../lib/v1/amount%20types.xsd"/>'),
        ('schemaLocation="missing.xsd"', '<uri name="urn:x" uri="../lib/v1/amount%20types.xsd"/>'),
        ("", '<group xml:base="../lib/v1/"><public publicId="urn:x" uri="amount types.xsd"/></group>'),
    ],
)
def test_an_import_is_found_by_url_or_by_namespace_also_in_a_plan(location, entry, tmp_path):
    files = {
        "shop.dq": OPTION + CHECKED,
        "s.xsd": schema(f'<xs:import namespace="urn:x" {location}/>{PAY}'),
        "conf/catalog.xml": catalog(entry),
        "lib/v1/amount types.xsd": AMOUNT,
    }
    write(source := tmp_path / "my source", files)

    def check(plan):
        with demaq.open(source / "shop.dq", plan=plan) as app:
            app.send("checked", pay(1))
            with pytest.raises(demaq.InvalidMessage, match="'0' is not a valid value"):
                app.send("checked", pay(0))

    check(None)
    write_plan(source / "shop.dq", tmp_path / "plan")
    shutil.rmtree(source / "lib")
    shutil.rmtree(source / "conf")
    check((tmp_path / "plan").rename(tmp_path / "moved"))


def test_an_import_without_a_location_asks_for_a_catalog(start, tmp_path):
    write(tmp_path, {"s.xsd": schema(f'<xs:import namespace="urn:y"/><xs:import namespace="urn:x"/>{PAY}')})
    with pytest.raises(Error, match="imports urn:x, urn:y from no location; map each namespace to a file in a catalog"):
        start(CHECKED)


def test_entries_are_asked_in_the_standards_order(tmp_path):
    first = catalog("""
        <nextCatalog catalog="next.xml"/>
        <delegateURI uriStartString="http://d/" catalog="delegate.xml"/>
        <uriSuffix uriSuffix="/s.xsd" uri="suffix.xsd"/>
        <rewriteURI uriStartString="http://a/" rewritePrefix="short/"/>
        <rewriteURI uriStartString="http://a/b/" rewritePrefix="long/"/>
        <uri name="http://a/b/exact.xsd" uri="exact.xsd"/>""")
    following = catalog("""<nextCatalog catalog="first.xml"/>
        <uri name="http://d/other" uri="hidden.xsd"/><uri name="urn:n" uri="next.xsd"/>""")
    delegate = catalog('<uri name="http://d/known" uri="delegate.xsd"/>')
    write(tmp_path, {"first.xml": first, "next.xml": following, "delegate.xml": delegate})
    expected = {
        "http://a/b/exact.xsd": "exact.xsd",
        "http://a/b/s.xsd": "long/s.xsd",
        "http://a/c.xsd": "short/c.xsd",
        "http://z/s.xsd": "suffix.xsd",
        "http://d/known": "delegate.xsd",
        "http://d/other": None,
        "urn:n": "next.xsd",
        "urn:unknown": None,
    }
    resolve = XmlCatalog([tmp_path / "first.xml"]).resolve
    assert {name: resolve(name) for name in expected} == {name: to and tmp_path / to for name, to in expected.items()}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "cannot read .*catalog.xml"),
        ("<catalog/>", "is no OASIS catalog"),
        (catalog("<uri"), "not well-formed"),
        (catalog('\n<uri uri="a"/>'), "catalog.xml:2: <uri> needs the attribute name"),
        (catalog('<url name="a" uri="a"/>'), "no entry <url>"),
        (catalog('<nextCatalog catalog="http://schemas.example/catalog.xml"/>'), "only local files are read"),
    ],
)
def test_a_bad_catalog_is_named(text, problem, start, tmp_path):
    write(tmp_path, {"conf/catalog.xml": text} if text else {})
    with pytest.raises(Error, match=f"DQST0005: cannot use the catalog: .*{problem}"):
        start(OPTION)
