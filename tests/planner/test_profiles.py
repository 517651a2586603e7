"""Profiles: what they record, how they merge, and what the planner makes of them."""

import json
from collections import Counter
from contextlib import closing

import pytest

from dqlang.errors import Error
from planner.allocation.costs import Costs
from planner.allocation.graph_builder import GraphBuilder
from planner.allocation.layout import lay_out
from planner.allocation.model import Allocation, Slot, task_loads
from planner.output.explanation import explanation
from planner.planning import plan_application, write_plan
from topology.formats.profile import NO_KEY, ROUTE
from topology.messages.routing import key_hash
from topology.model.checking import load_application
from topology.plans.profile import read_profiles
from workers.embedded.opening import open_embedded
from workers.metrics.profiling import Profiler

SOURCE = """
create queue asks kind incoming mode transient interface "http";
create queue stock kind basic mode persistent;
create queue audit kind basic mode persistent;
create queue out kind outgoing mode persistent;
create slicing level queue stock value /stock/@sku;
create slicing byUser queue audit value /audit/@user;
create rule take for asks
  if (qs:slice(/ask/@sku, "level")[3]) then enqueue message <none/> into out
  else enqueue message <stock>{/ask/@*}</stock> into stock;
create rule note for asks enqueue message <audit user="{/ask/@user}"/> into audit;
create rule sum for byUser enqueue message <n>{count(qs:slice())}</n> into out;
"""
ASKS = [f'<ask sku="{"hot" if n % 2 else n}" user="{-n if n % 10 else ""}"/>'.encode() for n in range(600)]


@pytest.fixture(scope="module")
def app_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("profiled") / "shop.dq").write_text(SOURCE)
    return file


def run(app_file, data, observer, plan=None):
    with closing(open_embedded(app_file, data, plan=plan)) as app:
        app.observers.append(observer)
        app.submit([app.context.validator.receive("asks", body, app.now()) for body in ASKS])
        app.drain()


@pytest.fixture(scope="module")
def profile_file(app_file):
    profiler = Profiler(load_application(app_file))
    run(app_file, app_file.parent / "data", profiler)
    profiler.write(file := app_file.parent / "profile.json")
    return file


def test_a_profile_has_times_edges_and_the_skew_of_keys(profile_file):
    profile = read_profiles([profile_file], "shop")
    assert {(edge.source, edge.target, edge.rule): edge.count for edge in profile.edges} == {
        ("", "asks", ""): 600,
        ("asks", "stock", "take"): 303,
        ("asks", "out", "take"): 297,
        ("asks", "audit", "note"): 600,
        ("audit", "out", "sum"): 540,
    }
    asks = profile.queues["asks"]
    assert asks.bytes == profile.edges[0].bytes == sum(map(len, ASKS))
    assert asks.seconds > profile.rules["take"].seconds + profile.rules["note"].seconds > 0
    assert asks.keys == {ROUTE: {key_hash("hot"): 300}}
    assert profile.queues["audit"].keys == {"byUser": {NO_KEY: 60}}
    assert "hot" not in profile_file.read_text()


def test_the_profiles_of_several_workers_add_up(profile_file):
    one, two = read_profiles([profile_file], "shop"), read_profiles([profile_file] * 2, "shop")
    assert two.queues["asks"].seconds == 2 * one.queues["asks"].seconds
    assert two.queues["asks"].keys == {ROUTE: {key_hash("hot"): 600}}
    assert sum(edge.count for edge in two.edges) == 2 * sum(edge.count for edge in one.edges)


def test_the_predicted_hops_and_loads_are_those_of_a_run(app_file, profile_file, tmp_path):
    profile = read_profiles([profile_file], "shop")
    for usage in profile.queues.values():
        usage.seconds = usage.count  # So that a load is a number of messages.
    layout = lay_out(load_application(app_file), profile, 1, partitions_per_host=4, costs=Costs(0, 0, 0, 0, 0, 0))
    write_plan(app_file, tmp_path / "plan", partitions_per_host=4)
    hops, admitted = Counter(), Counter()

    def count(task, effects):
        hops.update(record.queue for _, record in effects.hops)
        admitted[task.partition] += len(effects.admitted)

    run(app_file, tmp_path / "data", count, tmp_path / "plan")
    predicted = Counter()
    for edge, share in layout.hops:
        predicted[edge.target] += edge.count * share
    assert predicted["stock"] == predicted["out"] == hops["stock"] == hops["out"] == 0
    assert predicted["audit"] == pytest.approx(hops["audit"], rel=0.1)
    graph = GraphBuilder(layout.fragmentation, profile, Costs(0, 0, 0, 0, 0, 0)).graph
    loads = task_loads(graph, Allocation((4,), (Slot(0, None),) * len(graph.vertices)))
    assert loads.max() == pytest.approx(max(admitted.values()), rel=0.15)
    assert loads.argmax() == max(admitted, key=admitted.get) == key_hash("hot") % 4


def test_a_hot_key_limits_the_speed_up_and_explain_says_so(app_file, profile_file, tmp_path):
    profile = json.loads(profile_file.read_text())
    profile["queues"]["asks"]["seconds"] = 100
    (tmp_path / "slow.json").write_text(json.dumps(profile), encoding="utf-16")
    planned = plan_application(app_file, hosts=8, profiles=[tmp_path / "slow.json"])
    assert 1.5 < planned.speedup < 2
    assert "50% of the messages of asks have the same key" in explanation(planned)


@pytest.mark.parametrize("written", ['"audit": {', '"source": "audit"', '"target": "audit"'])
def test_a_queue_that_only_the_profile_has_is_named_in_a_warning(app_file, profile_file, written, tmp_path, caplog):
    plan_application(app_file, profiles=[profile_file])
    assert not caplog.messages
    (tmp_path / "old.json").write_text(profile_file.read_text().replace(written, written.replace("audit", "ledger")))
    plan_application(app_file, profiles=[tmp_path / "old.json"])
    assert caplog.messages == ["the plan ignores the profiled load of queues that shop does not have: ledger"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("<profile/>", "is not a profile"),
        ("[" * 100_000, "is not a profile"),
        ('{"version": 99}', "is in format 99"),
        ('{"version": 1, "application": "other"}', "a profile of other"),
        ('{"version": 1, "application": "shop"}', "has no message of shop"),
        ('{"version": 1, "application": "shop", "queues": {"asks": {"count": -1}}}', "is not a profile"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_profile_is_refused_with_its_cause(app_file, text, problem, tmp_path):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(Error, match=problem):
        plan_application(app_file, profiles=[tmp_path / "bad.json"])
