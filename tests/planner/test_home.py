"""Plans of applications that have relations, views and services."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from dqlang.errors import Error
from planner.allocation import Strategy
from planner.allocation.estimate import estimate
from planner.allocation.layout import lay_out
from planner.output.explanation import explanation
from planner.output.picture import drawing
from planner.output.report import as_json, as_text
from planner.packaging.folder import write_folder
from planner.planning import plan_application, write_plan
from tests.support.requirements import ROOT
from topology.formats.plan import Address, Group, Placement
from topology.formats.profile import HomeUsage
from topology.formats.versions import FORMAT_VERSION
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.model.home import HOME
from topology.plans.folder import PlanFolder
from topology.plans.plan import make_plan, single_task_plan
from topology.plans.secrets import require_option_secrets, require_secrets, secrets_to_set, with_secrets

AUCTION = Path(__file__).with_name("auction.dq")
GROUPS = {"front": ("bids", "answers", "errors"), "stock": ("items", "withdrawals"), "feed": ("leads",)}


def apart(application, home=("home", 0), asks="home"):
    """A plan in which the home holds no source queue."""
    held = GROUPS | {asks: (*GROUPS.get(asks, ()), "asks")}
    groups = [Group(name, 1, 1, held.get(name, ())) for name in (*GROUPS, "home")]
    placements = {queue: Placement(name, "fixed") for name, queues in held.items() for queue in queues}
    return make_plan(application, groups, placements, "front", "", Address(*home))


def one_line(text):
    return " ".join(text.split())


@pytest.mark.parametrize("strategy", Strategy)
def test_the_readers_of_tables_are_in_the_home_and_the_sources_stay_partitioned(strategy):
    planned = plan_application(AUCTION, hosts=3, strategy=strategy, partitions_per_host=2)
    asks = planned.plan.placements["asks"]
    assert (asks.spread, asks.group, asks.partition) == ("fixed", *planned.plan.home)
    assert {"bids", "items"} <= {name for found in planned.layout.fragments for name in found.keys}


def test_an_application_needs_no_queue(tmp_path):
    (app_file := tmp_path / "lists.dq").write_text("create relation R(a as xs:string); create view V($a) :- R($a);")
    assert single_task_plan(load_application(app_file)).home == ("main", 0)
    assert write_plan(app_file, tmp_path / "plan", hosts=4).home == ("main", 0)
    assert list(PlanFolder(tmp_path / "plan").host_program("main").tables) == ["R", "V"]
    assert "Its largest part is the home task" in one_line(explanation(plan_application(app_file, hosts=4)))


def test_only_a_plan_with_tables_has_a_home_and_its_place_is_part_of_the_epoch(tmp_path):
    write_plan(ROOT / "examples" / "quickstart" / "shop.dq", tmp_path)
    assert "home" not in (tmp_path / "plan.json").read_text() + (tmp_path / "values.yaml").read_text()
    application = load_application(AUCTION)
    assert apart(application).epoch != apart(application, home=("feed", 0)).epoch
    with pytest.raises(ValueError, match=r"the home is home\.1, which is no task"):
        apart(application, home=("home", 1))


def test_each_group_has_the_tables_that_it_needs_with_the_same_digests(tmp_path):
    application = load_application(AUCTION)
    write_folder(tmp_path, application, apart(application))
    folder, digests = PlanFolder(tmp_path), CompiledApplication(application, {"floor": "5"}).table_digests
    for group, names in {"front": ["Bids"], "stock": ["Items"], "feed": [], "home": list(digests)}.items():
        program = folder.host_program(group)
        assert CompiledApplication(program, {"floor": "5"}).table_digests == {name: digests[name] for name in names}
        assert all(program.tables[name].queues == application.tables[name].queues for name in names)
        assert program.changes_queues == ({"leads": "Highest"} if group == "home" else {}) and not program.services
    assert folder.host_program("front").queues["bids"].keeps_history
    assert list(folder.application.services) == ["auction", "board"]


def test_a_group_gets_the_tables_that_a_global_variable_names(tmp_path):
    (app_file := tmp_path / "auction.dq").write_text(
        f'declare variable $all := qs:rows("Highest"); {AUCTION.read_text()}'
    )
    application = load_application(app_file)
    write_folder(tmp_path / "plan", application, apart(application))
    assert "Highest" in PlanFolder(tmp_path / "plan").host_program("feed").tables


@pytest.mark.parametrize("is_homeless", [True, False])
def test_a_plan_whose_home_does_not_fit_is_refused(is_homeless, tmp_path):
    application = load_application(AUCTION)
    plan = replace(apart(application), home=None) if is_homeless else apart(application, asks="front")
    write_folder(tmp_path, application, plan)
    with pytest.raises(Error, match="has no home task that fits the program"):
        PlanFolder(tmp_path).host_program("home" if is_homeless else "front")


def test_a_services_token_stays_out_of_the_plan_even_beside_a_queue_of_its_name(tmp_path):
    queue = 'create queue auction kind incoming mode persistent interface "http" token "hunter3x";'
    (app_file := tmp_path / "auction.dq").write_text(AUCTION.read_text() + queue)
    write_plan(app_file, tmp_path / "plan", hosts=2)
    assert not any(b"hunter" in file.read_bytes() for file in (tmp_path / "plan").rglob("*.*"))
    folder = PlanFolder(tmp_path / "plan")
    assert len(secrets_to_set(folder.application.program)) == 2
    assert with_secrets({}, folder, app_file) == {"auction-token": "hunter2x", "auction-token_": "hunter3x"}


def test_the_load_of_the_home_bounds_the_speed_up():
    application = load_application(AUCTION)
    profile = estimate(application)
    idle = lay_out(application, profile, 3)
    profile.home = HomeUsage(profile.home.count, seconds=10)
    busy = lay_out(application, profile, 3)
    assert busy.work[HOME] > 10 > idle.busiest and busy.single / busy.busiest < 1.1
    steps = {edge.source: edge.count for edge, _ in busy.hops if edge.target == HOME}
    assert steps == {"bids": 1000, "items": 1000, "withdrawals": 1000}


def test_a_profile_from_before_the_views_gets_an_estimate_for_them(tmp_path, caplog):
    (file := tmp_path / "profile.json").write_text(
        json.dumps({"version": FORMAT_VERSION, "application": "auction", "queues": {"bids": {"count": 50}}})
    )
    planned = plan_application(AUCTION, profiles=[file])
    assert planned.profile.home.count == 50 and planned.layout.work[HOME] > 0
    assert "no profile has seen the home task" in caplog.text


def test_a_worker_needs_the_secrets_that_its_views_read(tmp_path):
    (app_file := tmp_path / "app.dq").write_text("""declare variable $api-token external := "hunter2x";
        create relation R(a as xs:string); create view V($a) :- R($a) where $a ne $api-token;""")
    write_plan(app_file, tmp_path / "plan")
    with pytest.raises(Error, match=r"\$api-token is secret"):
        require_secrets(CompiledApplication(PlanFolder(tmp_path / "plan").host_program("main")), runs_rules=True)


def test_a_gateway_is_told_which_withheld_token_it_lacks(tmp_path):
    (app_file := tmp_path / "app.dq").write_text("""declare variable $token external := "hunter2x";
        create relation R(a as xs:string); create service shop read R token $token;""")
    write_plan(app_file, tmp_path / "plan")
    application = PlanFolder(tmp_path / "plan").application
    require_option_secrets(CompiledApplication(application, {"token": "other"}))
    with pytest.raises(Error, match=r"\$token is secret, .* the service shop needs it; set it with --set token="):
        require_option_secrets(CompiledApplication(application))


def test_the_reports_say_what_the_home_holds_and_why():
    planned = plan_application(AUCTION, hosts=3)
    report, explained = one_line(as_text(planned)), one_line(explanation(planned))
    for text in (report, explained):
        assert f"The home task is {planned.plan.home}" in text and "It holds 3 relations and 1 view." in text
        assert "Highest view Bids, Items, Banned queue leads, service auction, service board" in text
    assert "the rule answer reads Banned by qs:rows, so it runs in the home task" in explained
    assert "The service board has no token" in report and "The service auction" not in report
    prediction = json.loads(as_json(planned))["prediction"]
    assert prediction["home"]["steps"] == 4000 and prediction["rows_topic"]["records"] == 11_000


def test_the_picture_shows_tables_and_services():
    source = drawing(plan_application(AUCTION, hosts=3)).source
    assert (source.count("shape=cylinder"), source.count("shape=hexagon"), source.count("<service ")) == (3, 1, 2)
    assert all(edge in source for edge in ("q0 -> t2", "t2 -> t3", "t3 -> q5", "q3 -> t0", "t3 -> s1"))
