"""A queue's `schematron` refuses messages, `qs:schematron` reports on them, and both work from a plan."""

import shutil

import pytest

import demaq
from dqlang.errors import Diagnostics
from planner.planning import write_plan
from tests.demaq.language.test_catalogs import catalog, write
from tests.demaq.language.test_dtds_and_schemas import schema
from topology.model.checking import diagnose

SCH = 'xmlns="http://purl.oclc.org/dsdl/schematron"'
CHECKED = 'create queue checked kind incoming mode persistent schematron "r.sch";'


def rules(checks, more=""):
    pattern = f'<pattern id="p"><rule context="pay">{checks}</rule></pattern>'
    return f'<schema {SCH} queryBinding="xslt2">{more}{pattern}</schema>'


@pytest.mark.parametrize(
    ("attributes", "is_accepted"),
    [
        ("", False),
        ('flag="fatal"', False),
        ('role="error"', False),
        ('flag="warning"', True),
        ('flag="information"', True),
        ('role="WARN"', True),
        ('role="info"', True),
    ],
)
@pytest.mark.parametrize("check", ['assert test="@n"', 'report test="not(@n)"'])
def test_a_finding_refuses_a_message_unless_it_is_a_warning(check, attributes, is_accepted, start, tmp_path):
    write(tmp_path, {"r.sch": rules(f'<{check} id="R-1" {attributes}>No amount.</{check.split()[0]}>')})
    app = start(CHECKED)
    app.feed('<pay n="1"/>', queue="checked")
    if is_accepted:
        app.feed("<pay/>", queue="checked")
    else:
        with pytest.raises(demaq.InvalidMessage, match=r"rules of r\.sch: R-1 No amount\. \(at /\S*pay") as refusal:
            app.feed("<pay/>", queue="checked")
        assert refusal.value.code == "DQMS0008"
        assert [(one.id, one.location, one.text) for one in refusal.value.findings] == [("R-1", "/pay", "No amount.")]
    assert len(app.xml("checked")) == 1 + is_accepted


def test_the_schema_comes_first_and_then_every_rule_set(start, tmp_path):
    many = "".join(f'<assert id="M-{n}" test="@m">[M-{n}] Missing.</assert>' for n in range(12))
    first = rules('<assert id="R-1" test="xs:integer(@n) gt 0">Not positive.</assert>')
    write(tmp_path, {"s.xsd": schema('<xs:element name="pay"/>'), "r.sch": first, "more/m.sch": rules(many)})
    app = start("""
        create queue checked kind basic mode persistent schematron "r.sch" schema "s.xsd" schematron "more/m.sch";
        create rule pass for in enqueue message . into checked;""")
    app.feed('<pay n="1" m=""/>', "<other/>", '<pay n="0"/>', '<pay n="x"/>')
    assert app.xml("checked") == ['<pay n="1" m=""/>']
    invalid, broken, failed = ((error.get("code"), error.findtext("description")) for error in app.errors())
    assert (invalid[0], broken[0], failed[0]) == ("DQMS0004", "DQMS0008", "DQMS0008")
    assert "r.sch: R-1 Not positive." in broken[1] and "m.sch: [M-0] Missing." in broken[1]
    assert broken[1].endswith("and 2 more") and "FORG0001 at r.sch:1" in failed[1]
    assert [one.get("id") for one in app.errors()[1].findall("finding")] == ["R-1", *(f"M-{n}" for n in range(12))]


@pytest.mark.parametrize(("text", "count"), [("Short.", 50), ("&amp;" * 5000, 18)])
def test_an_error_holds_a_bounded_number_of_findings_before_its_message(text, count, start, tmp_path):
    write(tmp_path, {"r.sch": rules(f'<assert test="@n">{text}</assert>')})
    app = start(f"{CHECKED} create rule pass for in enqueue message . into checked;")
    app.feed(f"<all>{'<pay/>' * 200}</all>")
    assert [child.tag for child in app.errors()[0]] == ["description", *["finding"] * count, "message"]


def test_a_plan_holds_the_rule_sets_of_queues_and_of_rules(tmp_path):
    pattern = (
        f'<pattern {SCH} id="q"><rule context="pay"><assert id="Q" test="@q" flag="warning">q</assert></rule></pattern>'
    )
    included = '<phase id="one"><active pattern="p"/></phase><include href="http://rules.example/q.sch"/>'
    files = {
        "app/shop.dq": """
            declare option qs:catalog "../catalog.xml"; import "parts/report.dq";
            create queue checked kind incoming mode persistent schematron "../rules/r.sch";""",
        "app/parts/report.dq": """
            create queue reports kind outgoing mode persistent;
            declare function local:ids($node) { qs:schematron($node, "../../rules/r.sch")/@id };
            create rule report for checked enqueue message
              <r all="{local:ids(.)}" one="{qs:schematron(., '../../rules/r.sch', 'one')/@id}"/> into reports;""",
        "catalog.xml": catalog('<uri name="http://rules.example/q.sch" uri="rules/lib/q.sch"/>'),
        "rules/r.sch": rules('<assert id="N" test="@n">n</assert><report id="W" test="@w" role="info"/>', included),
        "rules/lib/q.sch": pattern,
    }
    write(source := tmp_path / "source", files)
    write_plan(source / "app/shop.dq", tmp_path / "plan", hosts=2)
    shutil.rmtree(source / "rules")
    with demaq.open(source / "app/shop.dq", plan=(tmp_path / "plan").rename(tmp_path / "moved")) as app:
        with pytest.raises(demaq.InvalidMessage, match="N n"):
            app.send("checked", "<pay/>")
        app.send("checked", '<pay n="" w=""/>')
        app.drain()
        assert [message.xml for message in app.messages("reports")] == ['<r all="Q W" one="W"/>']


@pytest.mark.parametrize("name", ["r.sch", "lib/s.xsd", "catalog.xml"])
def test_a_plan_is_out_of_date_once_only_a_named_file_has_changed(name, tmp_path):
    app = f'declare option qs:catalog "catalog.xml"; {CHECKED[:-1]} schema "lib/s.xsd";'
    files = {"r.sch": rules('<assert test="@n"/>'), "lib/s.xsd": schema('<xs:element name="pay"/>')}
    write(tmp_path, files := {**files, "app.dq": app, "catalog.xml": catalog("")})
    old = write_plan(tmp_path / "app.dq", tmp_path / "plan")
    write(tmp_path, {name: files[name] + "<!-- The next release. -->"})
    with pytest.raises(demaq.Error, match=f"^{name} has changed since the plan"):
        demaq.open(tmp_path / "app.dq", plan=tmp_path / "plan")
    new = write_plan(tmp_path / "app.dq", tmp_path / "plan")
    assert new.epoch == old.epoch and [one for one in new.files if new.files[one] != old.files[one]] == [name]
    demaq.open(tmp_path / "app.dq", plan=tmp_path / "plan").close()


def test_check_reports_every_misuse_in_one_run(tmp_path):
    source = """create queue in kind incoming mode transient schematron "missing.sch";
        create rule a for in enqueue message qs:schematron(., "gone.sch") into in;
        create rule b for in enqueue message qs:schematron(., /pay/@rules) into in;
        create rule c for in enqueue message qs:schematron(., "r.sch", "frist") into in;
        create slicing s queue in value qs:schematron(., "r.sch")/@id;"""
    phase = '<phase id="first"><active pattern="p"/></phase>'
    write(tmp_path, {"app.dq": source, "r.sch": rules('<assert test="@n"/>', phase)})
    diagnose(tmp_path / "app.dq", diagnostics := Diagnostics())
    found = [(error.span.line, error.code) for error in diagnostics.errors]
    assert found == [(1, "DQST0005"), (2, "DQST0005"), (3, "DQST0004"), (4, "DQST0001"), (5, "DQST0003")]
    assert "did you mean first" in diagnostics.errors[3].message
