"""A data folder that is opened with a changed application or plan."""

import itertools
import random
from contextlib import closing

import pytest

import demaq
from planner.planning import write_plan
from tests.planner.rewrites.comparing import FIXTURES, histories, inputs_for
from tests.planner.rewrites.test_fixtures import SITES
from topology.formats.messages import derived_id
from topology.model.checking import load_application
from workers.embedded import generations
from workers.embedded.opening import open_embedded
from workers.store.database import Database

QUEUES = """
create queue events kind incoming mode persistent;
create queue asks kind incoming mode transient;
create queue answers kind basic mode persistent;
"""
ANSWER = """
create rule answer for asks
  enqueue message <found>{string-join(qs:slice(/ask/@key, "group")/event/@n, " ")}</found> into answers;
"""
TIMERS = """
create queue alarms kind echo mode transient response rings;
create queue rings kind basic mode persistent;
create rule wind for events enqueue message . into alarms with delay value xs:dayTimeDuration("PT1H");
"""


def grouped_by(key, require=""):
    return f"{QUEUES} create slicing group queue events value {key} {require and 'require'} {require}; {ANSWER}"


class Folder:
    def __init__(self, path):
        self.path = path
        self.data = path / "data"

    def files(self, source, hosts=None):
        app = self.path / "app.dq"
        app.write_text(source)
        if hosts:
            write_plan(app, self.path / "plan", hosts=hosts)
        return app, hosts and self.path / "plan"

    def open(self, source, hosts=None, **options):
        app, plan = self.files(source, hosts)
        return demaq.open(app, self.data, plan=plan, **options)

    def fill(self, source, count=6, hosts=None, *, drain=True, **options):
        with self.open(source, hosts, **options) as app:
            for n in range(count):
                app.send("events", f'<event n="{n}" two="{n % 2}" three="{n % 3}"/>')
                if drain:
                    app.drain()
            return app.messages("events")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def slice_of(app, key):
    app.drain()
    app.send("asks", f'<ask key="{key}"/>')
    app.drain()
    return app.messages("answers")[-1].xml.removeprefix("<found>").removesuffix("</found>").replace("<found/>", "")


def numbers(app, queue):
    return [int(message.xml.split('"')[1]) for message in app.messages(queue)]


def test_a_new_slicing_covers_the_old_messages_which_stay_as_they_were(folder):
    before = folder.fill(QUEUES)
    with folder.open(grouped_by("/event/@two")) as app:
        assert app.messages("events") == before
        app.send("events", '<event n="7" two="1"/>')
        assert slice_of(app, 1) == "1 3 5 7"


@pytest.mark.parametrize(("old_hosts", "new_hosts"), [(None, None), (None, 4), (4, 2), (3, None)])
def test_a_new_key_and_plan_keep_the_order_of_slices(folder, old_hosts, new_hosts):
    folder.fill(grouped_by("/event/@two"), 9, old_hosts)
    with folder.open(grouped_by("/event/@three"), new_hosts) as app:
        assert [slice_of(app, key) for key in range(3)] == ["0 3 6", "1 4 7", "2 5 8"]


def test_a_key_follows_the_value_of_an_external_variable(folder):
    source = "declare variable $by external;" + grouped_by("/event/@*[name() = $by]")
    folder.fill(source, variables={"by": "two"})
    with folder.open(source, variables={"by": "three"}) as app:
        assert slice_of(app, 2) == "2 5"


def test_seqnos_of_different_tasks_may_meet_in_one(folder):
    app_file, plan = folder.files(grouped_by("/event/@n"), 4)
    with closing(open_embedded(app_file, folder.data, plan=plan, clock=lambda: 1000)) as runtime:
        runtime.submit(
            runtime.context.validator.receive("events", b'<event n="%d" one="1"/>' % n, 0) for n in range(40)
        )
        runtime.drain()
        before = runtime.messages("events")
    assert len({message.seqno for message in before}) < 40
    app_file, _ = folder.files(grouped_by("/event/@one"))
    with closing(open_embedded(app_file, folder.data, clock=lambda: 1000)) as runtime:
        runtime.submit([runtime.context.validator.receive("events", b'<event n="40" one="1"/>', 0)])
        runtime.drain()
        *after, newest = runtime.slice("group", "1")
    assert sorted((m.time, m.id) for m in before) == sorted((m.time, m.id) for m in after)
    assert [m.time for m in after] == sorted(m.time for m in after)
    assert newest.body.startswith(b'<event n="40"')


def test_a_new_require_shortens_the_old_slices(folder):
    folder.fill(grouped_by("/event/@two"), 8)
    with folder.open(grouped_by("/event/@two", "count(qs:history()) eq 2"), drop=["events"]) as app:
        assert (slice_of(app, 0), numbers(app, "events")) == ("4 6", [4, 5, 6, 7])


@pytest.mark.parametrize("require", ["false()", "1 idiv (count(qs:history()) - 1) eq 1"])
def test_a_new_require_that_never_holds_or_fails_leaves_them_whole(folder, require):
    folder.fill(QUEUES)
    with folder.open(grouped_by("/event/@two", require)) as app:
        assert slice_of(app, 0) == "0 2 4"


def test_a_message_stays_out_of_a_slice_that_it_left_unless_its_key_changes(folder):
    keeper = "create slicing keeper queue events value /event/@n;"
    folder.fill(grouped_by("/event/@two", "count(qs:history()) eq 1") + keeper)
    with folder.open(grouped_by("string(/event/@two)") + keeper, 2) as app:
        assert (slice_of(app, 0), len(app.messages("events"))) == ("4", 6)
    with folder.open(grouped_by("'all'") + keeper) as app:
        assert slice_of(app, "all") == "0 1 2 3 4 5"


def test_a_message_whose_last_slicing_goes_leaves_only_if_it_had_fallen_out_of_another(folder):
    latest = grouped_by("/event/@two[. = 0]", "count(qs:history()) eq 1")
    folder.fill(latest + "create slicing keeper queue events value /event/@n;")
    with folder.open(latest, drop=["keeper"]) as app:
        assert numbers(app, "events") == [1, 3, 4, 5]


def test_a_failing_key_keeps_a_stored_message_and_makes_an_error_of_a_waiting_one(folder, caplog):
    folder.fill(QUEUES, 2)
    folder.fill(QUEUES, 2, drain=False)
    with folder.open(grouped_by("1 idiv /event/@n")) as app:
        assert (slice_of(app, 1), numbers(app, "events")) == ("1 1", [0, 1, 1])
        (error,) = app.messages("errors")
        assert 'code="FOAR0001"' in error.xml and '<event n="0"' in error.xml
    assert "the key of group fails with FOAR0001 for 1 of events" in caplog.text


def test_unprocessed_messages_keep_their_order_and_meet_the_new_rules(folder):
    folder.fill(grouped_by("/event/@n"), 12, 4, drain=False)
    with folder.open(grouped_by("/event/@three"), 2) as app:
        assert slice_of(app, 1) == "1 4 7 10"


def test_work_that_a_task_has_begun_goes_on(folder, monkeypatch):
    fan = """create queue parts kind basic mode persistent;
    create rule fan for events for $n in 1 to 50 return enqueue message <part n="{$n}"/> into parts;"""
    monkeypatch.setattr("workers.embedded.runtime.TRANSACTION_BYTES", 200)
    with closing(open_embedded(folder.files(QUEUES + fan)[0], folder.data)) as runtime:
        runtime.submit([runtime.context.validator.receive("events", b"<event/>", 0)])
        runtime.step()
        assert 0 < runtime.backlog <= 50 and runtime.messages("events")
    with folder.open(QUEUES + fan + "create slicing all queue parts value 1;") as app:
        app.drain()
        assert numbers(app, "parts") == list(range(1, 51))


def test_timers_fire_once_in_order_and_the_clock_stays_advanced(folder):
    folder.fill(grouped_by("/event/@two") + TIMERS, hosts=3)
    with folder.open(grouped_by("/event/@two") + TIMERS, 2) as app:
        app.advance(3000)
    with folder.open(grouped_by("/event/@three") + TIMERS) as app:
        app.drain()
        assert numbers(app, "rings") == []
        app.advance(700)
        assert numbers(app, "rings") == list(range(6))


def test_dynamic_queues_stay_even_when_empty(folder):
    source = f"""{QUEUES} create class boxes mode persistent;
    create rule make for events create queue {{"box" || /event/@three}} class boxes;
    create rule put for asks enqueue message . into {{"box" || /ask/@key}};"""
    folder.fill(source)
    for hosts in (4, 2):
        with folder.open(source + "create slicing s queue events value 1;", hosts) as app:
            for key in range(4):
                app.send("asks", f'<ask key="{key}"/>')
            app.drain()
    with folder.open(source) as app:
        assert [numbers(app, f"box{key}") for key in range(4)] == [[0, 0], [1, 1], [2, 2], []]
        assert len(app.messages("errors")) == 2


def test_a_repetition_is_still_known_on_any_task(folder):
    for key, hosts in (("/event/@n", None), ("/event/@m", 4)):
        app_file, plan = folder.files(grouped_by(key), hosts)
        with closing(open_embedded(app_file, folder.data, plan=plan)) as runtime:
            for n in range(8):
                checked = runtime.context.validator.receive("events", b'<event n="1" m="%d"/>' % n, 0, id=f"{n:032x}")
                runtime.submit([checked.idempotent()])
            runtime.drain()
            assert len(runtime.messages("events")) == 8


OUTGOING = """create queue calls kind outgoing mode transient interface "file" folder "out";
create rule call for events enqueue message . into calls;"""


def test_outboxes_stay(folder):
    folder.fill(QUEUES + OUTGOING)
    with closing(open_embedded(folder.files(grouped_by("1") + OUTGOING)[0], folder.data)) as runtime:
        assert len(runtime.outbox("calls")) == 6


@pytest.mark.parametrize(
    ("old", "new", "drain", "queue", "lost"),
    [
        (QUEUES, QUEUES.replace("events", "facts"), True, "events", "6 stored messages of events"),
        (QUEUES, QUEUES.replace("persistent", "transient"), True, "events", "6 stored messages of events"),
        (QUEUES, QUEUES.replace("events", "facts"), False, "events", "6 unprocessed messages of events"),
        (QUEUES + TIMERS, QUEUES, True, "alarms", "6 timers of alarms"),
        (QUEUES + TIMERS, QUEUES + "create queue alarms kind basic mode transient;", True, "alarms", "6 timers"),
        (QUEUES + OUTGOING, QUEUES, True, "calls", "6 undelivered messages of calls"),
    ],
    ids=["removed", "transient", "inbox", "timers", "no-echo", "outbox"],
)
def test_discarding_messages_takes_the_name_of_their_queue(folder, old, new, drain, queue, lost):
    folder.fill(old, drain=drain)
    for drop in ([], ["answers"]):
        with pytest.raises(demaq.Error, match=f"{lost}.*--drop {queue}"):
            folder.open(new, drop=drop)
        folder.open(old).close()
    folder.open(new, drop=[queue]).close()
    folder.open(old).close()
    folder.open(new).close()


def test_an_empty_queue_goes_without_a_word_and_a_transient_history_with_one(folder):
    reading = grouped_by("/event/@two").replace("incoming mode persistent", "incoming mode transient")
    assert len(folder.fill(reading + "create queue spare kind basic mode persistent;")) == 6
    folder.open(reading).close()
    with pytest.raises(demaq.Error, match="6 stored messages of events"):
        folder.open(reading.replace(ANSWER, ""))
    folder.open(reading.replace(ANSWER, ""), drop=["events"]).close()
    with folder.open(reading) as app:
        assert app.messages("events") == []


def test_a_crash_at_any_write_leaves_the_old_or_the_new(tmp_path, monkeypatch):
    monkeypatch.setattr(generations, "TRANSACTION_BYTES", 3000)
    commit = Database.commit

    def crashing(database, *arguments, **options):
        if not next(allowed):
            raise KeyboardInterrupt
        commit(database, *arguments, **options)

    for limit in range(100):
        (tmp_path / str(limit)).mkdir()
        folder = Folder(tmp_path / str(limit))
        folder.fill(grouped_by("/event/@two") + TIMERS)
        allowed = iter([True] * limit + [False])
        with monkeypatch.context() as patch:
            patch.setattr(Database, "commit", crashing)
            try:
                folder.open(grouped_by("/event/@three") + TIMERS).close()
                break
            except KeyboardInterrupt:
                pass
        with folder.open(grouped_by("/event/@n idiv 3" if limit % 2 else "/event/@two") + TIMERS) as app:
            app.advance(3600)
            assert (slice_of(app, 0), numbers(app, "rings")) == ("0 1 2" if limit % 2 else "0 2 4", list(range(6)))
    assert limit > 5


@pytest.mark.parametrize("seed", range(3))
def test_changing_the_plan_at_any_moment_changes_no_result(tmp_path, seed):
    source = f"""{QUEUES}
    create queue totals kind basic mode persistent;
    create slicing latest queue totals value /total/@key require count(qs:history()) eq 1;
    create rule add for events
      let $sum := sum((qs:slice(/event/@key, "latest")/total/@sum, 0)[1] * 3 mod 1009 + /event/@n)
      return enqueue message <total key="{{/event/@key}}" sum="{{$sum}}"/> into totals;"""
    folder, chance, expected = Folder(tmp_path), random.Random(seed), {}
    for _ in range(6):
        with folder.open(source, chance.choice([None, 2, 3, 5])) as app:
            for _ in range(30):
                key, n = chance.randrange(7), chance.randrange(100)
                app.send("events", f'<event key="{key}" n="{n}"/>')
                expected[key] = expected.get(key, 0) * 3 % 1009 + n
                if chance.random() < 0.1:
                    app.drain()
    with folder.open(source) as app:
        app.drain()
        assert sorted(m.xml for m in app.messages("totals")) == [
            f'<total key="{key}" sum="{total}"/>' for key, total in sorted(expected.items())
        ]


@pytest.mark.parametrize("name", SITES)
def test_a_rewrite_can_be_taken_up_and_given_up(tmp_path, name):
    app_file, ticks = FIXTURES / f"{name}.dq", itertools.count(10**15)
    inputs = inputs_for(app_file, seed=1, count=80)
    write_plan(app_file, tmp_path / "3", hosts=3, rewrites=SITES[name])
    write_plan(app_file, tmp_path / "4", hosts=4, rewrites=SITES[name])

    def results(data, plans):
        for part, plan in enumerate(plans):
            with closing(open_embedded(app_file, data, plan=plan, clock=ticks.__next__)) as app:
                for number in range(20 * part, 20 * part + 20):
                    app.submit([app.context.validator.receive(*inputs[number], app.now(), id=derived_id(str(number)))])
                    app.drain()
                    app.advance(1)
                queues = load_application(app_file).queues
                found = {queue: sorted((m.id, m.body) for m in app.messages(queue)) for queue in queues}
        return found

    changing = results(tmp_path / "changing", [None, tmp_path / "3", tmp_path / "4", None])
    assert changing == results(tmp_path / "steady", [None] * 4)


@pytest.mark.parametrize("name", ["chain", "pack", "ship"])
def test_work_under_way_in_a_generated_queue_goes_on_or_blocks_the_change(tmp_path, name):
    app_file, data = FIXTURES / f"{name}.dq", tmp_path / "data"
    inputs = inputs_for(app_file, seed=2, count=60)
    for hosts in (3, 4):
        write_plan(app_file, tmp_path / str(hosts), hosts=hosts, rewrites=SITES[name])
    with closing(open_embedded(app_file, data, plan=tmp_path / "3")) as app:
        app.submit(app.context.validator.receive(queue, body, app.now()) for queue, body in inputs)
        app.step()
    with pytest.raises(demaq.Error, match=r"unprocessed message.*finish its work"):
        open_embedded(app_file, data)
    with closing(open_embedded(app_file, data, plan=tmp_path / "4")) as app:
        app.drain()
        outcomes = sum(
            len(app.messages(q)) for q in ("answers", "failed", "errors") if q in app.context.application.queues
        )
    expected = histories(app_file, inputs)
    assert outcomes == sum(len(expected.get(queue, ())) for queue in ("answers", "failed", "errors"))
