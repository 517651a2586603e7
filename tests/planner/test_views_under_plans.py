"""Relations and views give the same rows and changes under a plan, and the home shows in profiles and metrics."""

from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

import demaq
from dqlang.tables.cells import converter
from dqlang.tables.schema import ColumnType
from planner.output.report import as_text
from planner.planning import plan_application, write_plan
from tests.planner.test_home import AUCTION
from topology.formats.commands import ChangeRows
from topology.model.checking import load_application
from topology.model.home import HOME
from topology.plans.profile import read_profiles
from workers.embedded.opening import open_embedded
from workers.metrics.profiling import Profiler
from workers.metrics.tasks import TaskMetrics

INPUTS = [
    ("items", '<item id="lamp" open="true"/>'),
    ("items", '<item id="vase" open="true"/>'),
    ("bids", '<bid user="ann" item="lamp" amount="1"/>'),
    ("bids", '<bid user="bob" item="lamp" amount="2"/>'),
    ("bids", '<bid user="cy" item="vase" amount="3"/>'),
    ("Banned", "bob"),
    ("withdrawals", '<item id="vase" open="false"/>'),
    ("asks", "<ask/>"),
]
LEADS = [
    '<added item="lamp" cents="100"/>',
    '<removed item="lamp" cents="100"/>',
    '<added item="lamp" cents="200"/>',
    '<added item="vase" cents="300"/>',
    '<removed item="lamp" cents="200"/>',
    '<added item="lamp" cents="100"/>',
    '<removed item="vase" cents="300"/>',
]
OUTCOME = [[{"item": "lamp", "cents": 100}], LEADS, ["<banned>1</banned>"], []]


def outcome(app):
    for name, text in INPUTS:
        if name == "Banned":
            app.change(add={name: [{"user": text}]})
        else:
            app.send(name, text)
        app.drain()
    return [app.rows("Highest"), *([m.xml for m in app.messages(queue)] for queue in ("leads", "answers", "errors"))]


@pytest.mark.parametrize(("hosts", "partitions"), [(1, 1), (1, 4), (3, 2)])
def test_a_plan_gives_the_same_rows_and_changes(hosts, partitions, tmp_path):
    write_plan(AUCTION, tmp_path / "plan", hosts=hosts, partitions_per_host=partitions)
    with demaq.open(AUCTION, plan=tmp_path / "plan") as app:
        assert outcome(app) == OUTCOME


def test_a_plan_gives_the_same_rows_and_changes_on_kafka(deploy):
    deployed = deploy(AUCTION.read_text(), hosts=2, partitions_per_host=2)
    deployed.start_workers()
    assert outcome(deployed.app) == OUTCOME


@pytest.mark.parametrize("rewrites", ["chain:quote", "broadcast:prices", "replicate:orders/bySku", "ship:total"])
def test_a_rewrite_keeps_the_rows(rewrites, tmp_path):
    (app_file := tmp_path / "shop.dq").write_text("""
        create queue prices kind incoming mode transient;
        create queue orders kind incoming mode transient;
        create queue asks kind incoming mode transient;
        create queue out kind outgoing mode persistent;
        create slicing priceOf queue prices value /p/@sku require count(qs:history()) eq 1;
        create slicing byId queue orders value /o/@id;
        create slicing bySku queue orders value /o/@sku;
        create relation Prices(sku as xs:string := /p/@sku, price as xs:integer := /p) from priceOf;
        create relation Orders(sku as xs:string := /o/@sku) from orders;
        create relation Marks(sku as xs:string);
        create view Worth(total := sum($price)) :- Orders($sku), Prices($sku, $price);
        create rule repeat for byId enqueue message <n>{count(qs:slice())}</n> into out;
        create rule popular for bySku enqueue message <s>{count(qs:slice())}</s> into out;
        create rule quote for orders enqueue message <q>{count(qs:rows("Marks"))}</q> into out;
        create rule total for asks enqueue message <t>{sum(/a/sku ! qs:slice(., "priceOf"))}</t> into out;""")
    write_plan(app_file, tmp_path / "plan", hosts=2, partitions_per_host=2, rewrites=rewrites)
    inputs = [("prices", f'<p sku="{n % 3}">{n}</p>') for n in range(6)]
    inputs += [*(("orders", f'<o id="{n}" sku="{n % 2}"/>') for n in range(4)), ("asks", "<a><sku>0</sku></a>")]
    found = []
    for plan in (None, tmp_path / "plan"):
        with demaq.open(app_file, plan=plan) as app:
            for queue, xml in inputs:
                app.send(queue, xml)
                app.drain()
            found.append((app.rows("Worth"), app.rows("Prices"), sorted(m.xml for m in app.messages("out"))))
    assert found[0] == found[1] and found[0][0] == [{"total": 14}]


def test_a_change_that_no_rule_sees_is_no_error(tmp_path):
    (app_file := tmp_path / "marks.dq").write_text("""
        create relation Marks(k as xs:string);
        create queue feed kind basic mode transient changes of Marks;
        create queue out kind outgoing mode persistent;
        create slicing news queue feed value /added/@k;
        create rule tell for news enqueue message . into out;""")
    with demaq.open(app_file) as app:
        app.change(add={"Marks": [{"k": "a"}]})
        app.change(remove={"Marks": [{"k": "a"}]})
        app.drain()
        assert (len(app.messages("out")), app.messages("errors")) == (1, [])


def observe(observer, data, plan=None):
    with closing(open_embedded(AUCTION, data, plan=plan)) as app:
        app.observers.append(observer)
        app.drain()
        for name, text in INPUTS:
            if name == "Banned":
                app.submit([ChangeRows({}, {name: [(text,)]})])
            else:
                app.submit([app.context.validator.receive(name, text.encode(), app.now())])
            app.drain()


@pytest.mark.parametrize("hosts", [None, 3])
def test_a_profile_holds_the_load_of_the_home(hosts, tmp_path):
    if hosts:
        write_plan(AUCTION, tmp_path / "plan", hosts=hosts, strategy="first-fit")
    observe(profiler := Profiler(load_application(AUCTION)), tmp_path / "data", hosts and tmp_path / "plan")
    profiler.write(file := tmp_path / "profile.json")
    profile = read_profiles([file, file], "auction")
    assert profile.home.count == 2 * 7 and profile.home.bytes > profile.home.rows > 2 * len(LEADS)
    assert profile.home.seconds == pytest.approx(profile.home.views["Highest"].seconds)
    assert [(edge.source, edge.count) for edge in profile.edges if edge.target == "leads"] == [(HOME, len(LEADS))] * 2
    planned = plan_application(AUCTION, hosts=2, profiles=[file])
    assert planned.layout.work[HOME] > planned.profile.home.seconds > 0 and "Its 7 steps" in " ".join(
        as_text(planned).split()
    )


def test_the_metrics_count_steps_and_rows_only_where_the_home_is(tmp_path):
    registry, metrics = CollectorRegistry(), TaskMetrics(load_application(AUCTION), lambda: 0)
    registry.register(metrics)
    value, highest = registry.get_sample_value, {"table": "Highest"}
    assert (value("demaq_steps_total"), value("demaq_table_rows", highest)) == (0, None)
    observe(metrics, tmp_path)
    assert value("demaq_steps_total") == 7
    assert [value("demaq_changed_rows_total", {"table": name}) for name in ("Bids", "Highest")] == [3, len(LEADS)]
    assert [value(f"demaq_table_{name}", highest) for name in ("rows", "filling", "failed")] == [1, 0, 0]
    assert value("demaq_view_duration_seconds_count", {"view": "Highest"}) >= 7
    metrics.holds = lambda _: False
    assert (value("demaq_steps_total"), value("demaq_table_rows", highest)) == (7, None)


def test_the_metrics_show_a_failed_view(tmp_path):
    (app_file := tmp_path / "endless.dq").write_text("""
        declare option qs:max-step-rows "100";
        create relation Start(n as xs:integer);
        create view Numbers($n) :- Start($n);
        create view Numbers(n := $n + 1) :- Numbers($n);""")
    registry, metrics = CollectorRegistry(), TaskMetrics(load_application(app_file), lambda: 0)
    registry.register(metrics)
    with closing(open_embedded(app_file, tmp_path / "data")) as app:
        app.observers.append(metrics)
        app.submit([ChangeRows({}, {"Start": [(converter(ColumnType.INTEGER).from_atomic(1),)]})])
        app.drain()
    assert [registry.get_sample_value("demaq_table_failed", {"table": name}) for name in ("Start", "Numbers")] == [0, 1]
