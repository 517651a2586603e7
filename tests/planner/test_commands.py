"""`planner plan` and `planner explain` as users run them."""

import json
import os
from pathlib import Path

import pytest
from lxml import etree

from planner.allocation import Strategy
from planner.output.explanation import explanation
from planner.output.picture import as_svg
from planner.output.report import as_text
from planner.planning import plan_application
from tests.support.commands import run
from tests.support.requirements import ROOT, require_program

BOOKSHOP = ROOT / "examples" / "bookshop" / "bookshop.dq"
LOOKUPS = Path(__file__).parent / "rewrites" / "fixtures" / "ship.dq"
SVG = {"svg": "http://www.w3.org/2000/svg"}
SOURCE = """create queue orders kind incoming mode persistent;
create queue clicks kind incoming mode persistent;
create queue asks kind incoming mode transient;
create queue out kind outgoing mode persistent interface "http" url "http://127.0.0.1:1/" token "abc";
create slicing basket queue clicks value /click/@user;
create rule tally for orders
  enqueue message <n>{count(qs:queue("orders"))}</n> into out;
create rule show for asks enqueue message qs:slice(/ask[@a < "<b>\\N[red]"]/@user, "basket") into out;
"""


@pytest.fixture
def app_file(tmp_path):
    (tmp_path / "shop.dq").write_text(SOURCE)
    return tmp_path / "shop.dq"


def test_plan_prints_groups_keys_topics_and_the_basis_of_its_prediction(app_file, tmp_path):
    done = run("planner", "plan", app_file, "--partitions-per-host", 3, "--out", tmp_path / "plan")
    text = " ".join(done.stdout.split())
    for expected in (
        "predicted speed-up",
        "the loads are an estimate",
        "shop.main.inbox",
        "clicks the slicing basket shop.clicks",
        '/ask[@a < "<b>\\N[red]"]/@user',
        "Cut traffic:",
        "no order between outside messages: errors, out",
    ):
        assert expected in text
    assert "set these where it runs: $out-token" in done.stderr
    (group,) = json.loads((tmp_path / "plan/plan.json").read_text())["groups"]
    assert (group["name"], group["partitions"], group["replicas"]) == ("main", 3, 1)
    assert (tmp_path / "plan/values.yaml").is_file()


def test_json_is_the_plan_with_its_prediction_and_the_same_in_every_process(tmp_path):
    def planned(seed):
        arguments = ["plan", BOOKSHOP, "--hosts", 4, "--format", "json", "--out", tmp_path / seed]
        shown = run("planner", *arguments, env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        return shown, {file.name: file.read_bytes() for file in (tmp_path / seed).rglob("*.*")}

    shown, files = planned("1")
    assert planned("2") == (shown, files)
    plan = json.loads(shown)
    assert 1 < plan.pop("prediction")["speedup"] <= 4
    assert plan == json.loads(files["plan.json"])


def test_explain_names_the_bottleneck_and_the_rule_and_line_that_keep_it_whole(app_file):
    text = " ".join(run("planner", "explain", app_file, "--hosts", 8).stdout.split())
    assert "Its largest part is the fragment orders. It cannot be partitioned" in text
    assert "shop.dq:7:29: the rule tally reads the whole queue orders" in text


def test_explain_says_once_what_a_rewrite_relaxes_however_many_sites_it_has():
    text = " ".join(explanation(plan_application(LOOKUPS, hosts=4)).split())
    assert "broadcast:books" in text and "broadcast:writers" in text
    assert text.count("see a mirror that lags behind") == 1


def test_the_picture_names_a_much_used_outgoing_queue_in_place_of_its_arrows(app_file):
    require_program("dot")
    sources = (
        f"create queue q{n} kind incoming mode transient; create rule r{n} for q{n} enqueue message . into out;"
        for n in range(5)
    )
    app_file.write_text("create queue out kind outgoing mode transient;" + "".join(sources))
    picture = etree.fromstring(as_svg(plan_application(app_file)).encode())
    assert picture.xpath("//svg:g[@class='edge']", namespaces=SVG) == []
    assert picture.xpath("//svg:text/text()", namespaces=SVG).count("→ out") == 5


def test_the_picture_has_solid_flow_dashed_access_and_boxed_groups(app_file):
    require_program("dot")
    picture = etree.fromstring(as_svg(plan_application(app_file, partitions_per_host=2)).encode())
    edges = picture.xpath("//svg:g[@class='edge']/svg:path", namespaces=SVG)
    assert sorted("stroke-dasharray" in edge.attrib for edge in edges) == [False, False, True]
    assert len(picture.xpath("//svg:g[@class='cluster']", namespaces=SVG)) == 1
    assert '/ask[@a < "<b>\\N[red]"]/@user' in picture.xpath("//svg:text/text()", namespaces=SVG)


def test_the_picture_says_what_to_install(app_file, tmp_path):
    done = run("planner", "plan", app_file, "--format", "svg", status=1, env=os.environ | {"PATH": str(tmp_path)})
    assert "install Graphviz" in done.stderr


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("create queue q kind incoming mode persistent; create rule r for q delete message $none;", "XPST0008"),
        ('create queue q kind incoming mode persistent schema "none.xsd";', "none.xsd"),
        ('create queue q kind outgoing mode persistent interface "inbox" group "g";', "is a host program"),
    ],
)
def test_a_faulty_application_leaves_no_plan(source, problem, app_file, tmp_path):
    app_file.write_text(source)
    assert problem in run("planner", "plan", app_file, "--out", tmp_path / "plan", status=1).stderr
    assert not (tmp_path / "plan").exists()


@pytest.mark.parametrize("strategy", Strategy)
@pytest.mark.parametrize("source", ["", "create queue q kind basic mode transient;"])
def test_an_application_without_load_gets_one_worker(source, strategy, app_file):
    app_file.write_text(source)
    planned = plan_application(app_file, hosts=4, strategy=strategy)
    assert [group.workers for group in planned.plan.groups] == [1]
    assert "speed-up 1.00" in as_text(planned)
    assert "no bottleneck" in explanation(planned)
