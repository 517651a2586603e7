"""The steps of a scenario that change and expect rows."""

import pytest

from demaq.tools.scenarios import run_scenario
from dqlang.errors import Error
from planner.planning import write_plan
from tests.support.deployments import Deployed

STEPS = """
    <expect view="Highest"/>
    <add relation="Items"><row id="7" name="Lamp"/><row id="8" name="Desk" price="19.50"/></add>
    <send queue="bids"><bid item="7" amount="2"/><bid item="8" amount="1.5"/></send>
    <expect view="Highest"><row item="8" amount="1.50"/><row amount="2.0" item="7"/></expect>
    <remove relation="Items"><row name="Desk"/></remove>
    <expect view="Items"><row id="7" name="Lamp"/></expect>
"""


@pytest.fixture
def write(auction_file):
    def write(steps):
        (scenario := auction_file.with_name("s.xml")).write_text(f'<scenario app="auction.dq">\n{steps}</scenario>')
        return scenario

    return write


def test_rows_are_compared_by_value_in_any_order(write, auction_file, tmp_path):
    write_plan(auction_file, tmp_path / "plan", partitions_per_host=2)
    assert run_scenario(write(STEPS)) == run_scenario(write(STEPS), tmp_path / "plan") == []


def test_they_run_on_kafka(write, auction_file, tmp_path_factory, bootstrap):
    with Deployed(auction_file, tmp_path_factory.mktemp("deployed"), bootstrap) as deployed:
        deployed.start_workers()
        assert deployed.play(write(STEPS)) == []


def test_a_failure_shows_the_rows_that_differ(write):
    add = '<add relation="Items"><row id="7" name="Lamp "/><row id="8" name="Desk" price="1"/></add>\n'
    scenario = write(add + '<expect view="Items"><row id="7" name="Lamp"/></expect>')
    assert run_scenario(scenario)[0].splitlines() == [
        f"{scenario}:3: Items has 2 rows, expected 1 (- expected, + actual)",
        '  - <row id="7" name="Lamp"/>',
        '  + <row id="7" name="Lamp "/>',
        '  + <row id="8" name="Desk" price="1"/>',
    ]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('<add relation="Items">\n<row id="7" name="" price="x"/></add>', "row 1 of Items (line 3), column price"),
        ('<expect view="Highest"><row item="7" amont="1"/></expect>', "did you mean amount?"),
        ('<expect view="Higest"/>', "did you mean Highest?"),
        ('<remove relation="Named"/>', "Named is a view"),
    ],
)
def test_a_bad_row_or_name_fails_its_step(write, step, message):
    [failure] = run_scenario(write(step))
    assert "s.xml:2: " in failure and message in failure


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('<add relation="Items"><row><id>7</id></row></add>', "holds only <row/> elements"),
        ('<expect view="Items" queue="bids"/>', "either a queue or a view"),
    ],
)
def test_a_malformed_step_is_refused(write, step, message):
    with pytest.raises(Error, match=f"s.xml:2: .*{message}"):
        run_scenario(write(step))
