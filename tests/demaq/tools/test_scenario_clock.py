import pytest

import demaq
from demaq.tools.scenarios import run_scenario
from dqlang.errors import Error
from planner.planning import write_plan
from topology.kafka.connection import Cluster

CHAIN = """
    create queue in kind incoming mode transient;
    create queue out kind outgoing mode persistent;
    create queue timer kind echo mode transient response in;
    create rule again for in (
      enqueue message <seen what="{name(*)}" at="{current-dateTime()}"/> into out,
      enqueue message /chain into timer with delay value xs:dayTimeDuration("PT10H"));
"""
SCHEDULE = 'create schedule evening cron "0 18 * * *" zone "Europe/Berlin" into in;'
START = '<send queue="in"><chain/></send>'


@pytest.fixture
def scenario(tmp_path):
    def write(steps, now=None, app=CHAIN):
        (tmp_path / "app.dq").write_text(app)
        attribute = f' now="{now}"' if now else ""
        (tmp_path / "s.xml").write_text(f'<scenario app="app.dq"{attribute}>\n{steps}</scenario>')
        return tmp_path / "s.xml"

    return write


@pytest.mark.parametrize(
    ("now", "time"),
    [
        ("2001-02-03T04:05:06+01:00", "2001-02-03T03:05:06Z"),
        ("2001-02-03T04:05:06.5", "2001-02-03T04:05:06.5Z"),
        (" 2101-02-03 04:05z", "2101-02-03T04:05:00Z"),
        ("2001-02-03", "2001-02-03T00:00:00Z"),
        ("2001-02-03+01:00", "2001-02-02T23:00:00Z"),
    ],
)
def test_rules_and_tests_see_exactly_the_time_of_now(scenario, now, time):
    steps = f"""<send queue="in"><a/></send>
        <expect queue="out" test="string(current-dateTime()) eq '{time}'"><seen what="a" at="{time}"/></expect>"""
    assert run_scenario(scenario(steps, now)) == []


@pytest.mark.parametrize("hosts", [None, 3])
@pytest.mark.parametrize("advance", ['to="2030-01-02T17:00:00+01:00"', 'seconds="144000"'])
def test_timers_and_ticks_come_in_order_each_at_its_time(scenario, tmp_path, advance, hosts):
    order = "chain 01T00, chain 01T10, tick 01T17, chain 01T20, chain 02T06, chain 02T16"
    seen = "string-join($messages/seen/concat(@what, ' ', substring(@at, 9, 5)), ', ')"
    steps = f"""{START}<advance {advance}/>
        <expect queue="out" test="{seen} eq '{order}'"/>
        <advance to="2030-01-02T16:59:59.999Z"/><expect queue="out"/>
        <advance to="2030-01-02T17:00:00Z"/>
        <expect queue="out"><seen what="tick" at="2030-01-02T17:00:00Z"/></expect>"""
    path = scenario(steps, "2030-01-01", CHAIN + SCHEDULE)
    if hosts:
        write_plan(tmp_path / "app.dq", tmp_path / "plan", hosts=hosts)
    assert run_scenario(path, hosts and tmp_path / "plan") == []


def test_all_timers_that_are_due_at_the_end_fire(scenario):
    steps = f'{START * 3}<advance to="2030-01-01T10:00:00"/><expect queue="out" test="count($messages) eq 6"/>'
    steps += '<advance to="2030-01-01T10:00:00"/><advance seconds="36000"/>'
    steps += '<expect queue="out" test="count($messages) eq 3"/>'
    assert run_scenario(scenario(steps, "2030-01-01")) == []


@pytest.mark.parametrize(
    ("now", "app", "count"), [(None, CHAIN, 2), ("2030-01-01", CHAIN, 4), (None, CHAIN + SCHEDULE, 4)]
)
def test_the_clock_jumps_only_without_times_and_schedules(scenario, tmp_path, now, app, count):
    steps = f"""{START}<advance seconds="{35 * 3600}"/>
        <expect queue="out" test="count($messages/seen[@what = 'chain']) eq {count}"/>"""
    assert run_scenario(scenario(steps, now, app)) == []


@pytest.mark.parametrize(("app", "count"), [(CHAIN, 2), (CHAIN + SCHEDULE, 4)])
def test_the_api_steps_through_time_where_there_is_a_schedule(tmp_path, app, count):
    (tmp_path / "app.dq").write_text(app)
    with demaq.open(tmp_path / "app.dq") as running:
        running.send("in", "<chain/>")
        running.advance(35 * 3600)
        assert sum('"chain"' in message.xml for message in running.messages("out")) == count


def test_the_clock_does_not_go_back(scenario):
    steps = '<advance to="2020-01-01T01:00+01:00"/>'
    assert run_scenario(scenario(steps, "2020-01-01")) == []
    (failure,) = run_scenario(scenario(steps, "2020-01-02"))
    assert failure.endswith(
        "2: <advance> cannot go back to 2020-01-01T00:00:00Z, since the clock is at 2020-01-02T00:00:00Z"
    )
    (failure,) = run_scenario(scenario(steps))
    assert "it starts at the real time" in failure


@pytest.mark.parametrize(
    ("now", "steps", "problem"),
    [
        ("2030-01-01", "", "1: now cannot set"),
        (None, '<advance to="2030-01-01"/>', "2: <advance> cannot move"),
        (None, '<advance seconds="1"/>', "2: <advance> cannot move"),
    ],
)
def test_a_deployment_keeps_its_clock_and_is_sent_nothing(scenario, tmp_path, bootstrap, now, steps, problem):
    with pytest.raises(Error, match=f"{problem} the clock of a deployment"):
        run_scenario(scenario(START + steps, now), tmp_path / "plan", cluster=Cluster(bootstrap, None, "app"))
