"""The plan's folder: self-contained, the same for the same input, and true to the user's source."""

import json
import re
import shutil
from pathlib import Path

import pytest
from lxml import etree

import demaq
from dqlang.errors import Error
from planner.allocation import Strategy
from planner.planning import write_plan
from tests.support.requirements import ROOT
from topology.interfaces.registry import REMOTE
from topology.plans.folder import PlanFolder

BOOKSHOP = ROOT / "examples" / "bookshop" / "bookshop.dq"
SCHEMA = '<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">{}</xs:schema>'

MAIN = """import "parts/ledger.dq";
declare namespace p = "urn:orders";
declare variable $token external;
create queue orders kind incoming mode persistent interface "http" token $token;
create queue out kind outgoing mode persistent;

create rule book for orders
  enqueue message <entry n="{count(qs:queue("orders"))}">{string(/p:order)}</entry> into entries;
"""
LEDGER = """(: The prefix means something else here. :)
declare namespace p = "urn:ledger";
create queue entries kind basic mode persistent schema "../../schemas/entry.xsd";

create rule share for entries
  enqueue message <p:share of="{count(qs:queue("entries"))}">{
      100 idiv xs:integer(/entry)
  }</p:share> into out;
"""


@pytest.fixture
def app_file(tmp_path):
    files = {
        "source/app/shop.dq": MAIN,
        "source/app/parts/ledger.dq": LEDGER,
        "source/schemas/entry.xsd": SCHEMA.format('<xs:include schemaLocation="types/entry.xsd"/>'),
        "source/schemas/types/entry.xsd": SCHEMA.format(
            '<xs:element name="entry"><xs:complexType><xs:simpleContent><xs:extension base="xs:integer">'
            '<xs:attribute name="n"/></xs:extension></xs:simpleContent></xs:complexType></xs:element>'
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "source/app/shop.dq"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def results(app_file, plan=None, **variables):
    with demaq.open(app_file, plan=plan, variables={"token": "t", **variables}) as app:
        for value in ("4", "0", "many"):
            app.send("orders", f'<order xmlns="urn:orders">{value}</order>')
            app.drain()
        errors = [etree.fromstring(message.body) for message in app.messages("errors")]
        return [message.xml for message in app.messages("out")], [(e.get("code"), e.get("at")) for e in errors]


def test_a_plan_runs_elsewhere_without_the_schemas_and_names_the_users_lines(app_file, tmp_path):
    expected = results(app_file)
    assert len(expected[0]) == 1
    assert [(code, at.rsplit(":", 1)[0]) for code, at in expected[1]] == [
        ("FOAR0001", "ledger.dq:7"),
        ("DQMS0004", "shop.dq:8"),
    ]
    plan = write_plan(app_file, tmp_path / "plan", hosts=2)
    assert plan.placements["orders"].group != plan.placements["entries"].group
    shutil.rmtree(tmp_path / "source/schemas")
    assert results(app_file, (tmp_path / "plan").rename(tmp_path / "moved")) == expected


def test_a_schema_that_a_variable_names_is_copied_and_can_still_be_set(app_file, tmp_path):
    ledger = (
        LEDGER.replace('"../../schemas/entry.xsd"', "$xsd")
        + 'declare variable $xsd external := "../../schemas/entry.xsd";'
    )
    (app_file.parent / "parts/ledger.dq").write_text(ledger)
    (lax := tmp_path / "lax.xsd").write_text(SCHEMA.format('<xs:element name="entry"/>'))
    write_plan(app_file, tmp_path / "plan", hosts=2)
    shutil.rmtree(tmp_path / "source/schemas")
    assert results(app_file, tmp_path / "plan")[1][1][0] == "DQMS0004"
    assert results(app_file, tmp_path / "plan", xsd=str(lax))[1][1][0] == "FORG0001"


def test_an_include_by_an_absolute_path_stays_within_the_plan(app_file, tmp_path):
    schemas = tmp_path / "source/schemas"
    (schemas / "entry.xsd").write_text(SCHEMA.format(f'<xs:include schemaLocation="{schemas}/types/entry.xsd"/>'))
    write_plan(app_file, tmp_path / "plan")
    shutil.rmtree(schemas)
    assert results(app_file, tmp_path / "plan")[1][1][0] == "DQMS0004"


def test_a_host_program_has_its_own_rules_and_gateways_for_the_rest(app_file, tmp_path):
    plan = write_plan(app_file, tmp_path / "plan", hosts=2)
    host = PlanFolder(tmp_path / "plan").host_program(plan.placements["orders"].group)
    assert list(host.rules) == ["book"]
    assert (host.queues["entries"].kind, host.queues["entries"].interface) == ("outgoing", REMOTE)
    assert f'interface "inbox" group "{plan.placements["entries"].group}"' in "".join(
        " ".join(Path(module.file).read_text().split()) for module in host.program.modules
    )


def test_workers_run_the_host_program_and_an_edited_one_keeps_its_own_lines(tmp_path):
    (app_file := tmp_path / "a.dq").write_text(
        "create queue q kind incoming mode persistent;\ncreate rule r for q enqueue message <a>{1 idiv 1}</a> into q;"
    )
    write_plan(app_file, tmp_path / "plan")
    host = tmp_path / "plan/main.dq"
    host.write_text(host.read_text().replace("1 idiv 1", "1 idiv count(/none)"))
    with demaq.open(app_file, plan=tmp_path / "plan") as app:
        app.send("q", "<a/>")
        app.drain()
        assert 'at="main.dq:' in app.messages("errors")[0].xml


@pytest.mark.parametrize(("hosts", "rewrites"), [(8, None), (4, "replicate,ship,broadcast")])
def test_a_host_program_keeps_its_queues_as_the_whole_application_does(hosts, rewrites, tmp_path):
    plan = write_plan(BOOKSHOP, tmp_path, hosts=hosts, strategy=Strategy.FIRST_FIT, rewrites=rewrites)
    folder = PlanFolder(tmp_path)
    for group in plan.groups:
        host = folder.host_program(group.name)
        assert [host.queues[name] for name in group.queues] == [
            folder.application.queues[name] for name in group.queues
        ]


@pytest.mark.parametrize("strategy", Strategy)
def test_the_same_input_gives_the_same_bytes_wherever_it_lies(strategy, app_file, tmp_path):
    shutil.copytree(tmp_path / "source", tmp_path / "elsewhere")
    write_plan(app_file, tmp_path / "first", hosts=4, strategy=strategy)
    write_plan(tmp_path / "elsewhere/app/shop.dq", tmp_path / "second", hosts=4, strategy=strategy)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


def test_no_value_of_an_external_variable_is_written(app_file, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMAQ_VAR_token", "s3cr3t")
    write_plan(app_file, tmp_path / "plan", hosts=2)
    assert not any(b"s3cr3t" in content for content in contents(tmp_path / "plan").values())


def test_planning_again_leaves_nothing_stale_and_keeps_other_files(app_file, tmp_path):
    write_plan(app_file, tmp_path / "plan", hosts=2)
    (tmp_path / "plan/mine.dq").write_text("mine")
    write_plan(app_file, tmp_path / "plan")
    write_plan(app_file, tmp_path / "fresh")
    assert contents(tmp_path / "plan") == contents(tmp_path / "fresh") | {"mine.dq": b"mine"}


def test_a_folder_with_the_users_own_files_in_the_way_is_refused(app_file, tmp_path):
    before = contents(tmp_path / "source")
    with pytest.raises(demaq.Error, match="app is in the way"):
        write_plan(app_file, tmp_path / "source")
    assert contents(tmp_path / "source") == before


def test_a_new_rule_body_keeps_the_epoch_and_a_new_key_does_not(tmp_path):
    def epoch(key, answer):
        (tmp_path / "a.dq").write_text(f"""create queue q kind incoming mode persistent;
          create queue out kind outgoing mode persistent; create slicing s queue q value {key};
          create rule r for s enqueue message <{answer}>{{count(qs:slice())}}</{answer}> into out;""")
        return write_plan(tmp_path / "a.dq", tmp_path / "plan", hosts=3).epoch

    assert epoch("/m/@a", "x") == epoch("/m/@a", "y") != epoch("/m/@b", "x")


def test_group_names_are_dns_labels_whatever_the_queues_are_called(tmp_path):
    names = ["Größe", "gateway", "a.b", "a_b", "订单", "someVeryLongNameOfAQueueIndeed"]
    (tmp_path / "a.dq").write_text(
        "".join(
            f'create queue {name} kind incoming mode persistent interface "http"; '
            f'create rule r{name} for {name} delete message qs:queue("{name}")[1];'
            for name in names
        ),
        encoding="utf-8",
    )
    write_plan(tmp_path / "a.dq", tmp_path / "plan", hosts=6)
    groups = [group["name"] for group in json.loads((tmp_path / "plan/plan.json").read_bytes())["groups"]]
    assert len(set(groups) - {"gateway"}) == 6
    assert all(re.fullmatch("[a-z]([a-z0-9-]{0,18}[a-z0-9])?", name) for name in groups)


@pytest.mark.parametrize(
    ("written", "edited", "problem"),
    [
        ('"application": "a"', '"application": "a\\u0000"', r"\$.application"),
        ('"name": "main"', '"name": "../main"', r"\$.groups\[0\].name"),
        ('"partitions": 1', '"partitions": 0', r"\$.groups\[0\].partitions"),
        ('"epoch": "', '"epoch": "é', r"\$.epoch"),
        ('"intake": "main"', '"intake": "other"', "the intake is other, which is no group"),
        ('"group": "main"', '"group": "other"', "is placed on other.0, which is no task"),
        ('"spread": "fixed"', '"spread": "fixed", "partition": 1', "is placed on main.1, which is no task"),
        ('"q": {', '"r": {', "has no place for q"),
    ],
)
def test_a_damaged_plan_is_refused_with_its_cause(written, edited, problem, tmp_path):
    (tmp_path / "a.dq").write_text("create queue q kind incoming mode persistent;")
    write_plan(tmp_path / "a.dq", tmp_path / "plan")
    file = tmp_path / "plan/plan.json"
    file.write_text(file.read_text().replace(written, edited), encoding="utf-8")
    with pytest.raises(Error, match=problem):
        demaq.open(tmp_path / "a.dq", plan=tmp_path / "plan")
