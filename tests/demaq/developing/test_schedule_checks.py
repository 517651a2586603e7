"""What `demaq check` and the planner make of schedules."""

import pytest

from dqlang import syntax
from dqlang.errors import Diagnostics, XQueryError
from dqlang.printer import print_module
from planner.output.explanation import explanation
from planner.output.picture import drawing
from planner.planning import plan_application
from topology.model.checking import diagnose

QUEUES = """
    create queue days kind basic mode persistent;
    create queue later kind echo mode transient response days;
    create queue copies kind basic mode transient copy of days;
    create queue orders kind incoming mode persistent schema "order.xsd";
    create rule wait for orders enqueue message . into later with delay value "PT1H";
"""
SCHEMA = '<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="order"/></schema>'


@pytest.fixture
def written(tmp_path):
    def write(source):
        (tmp_path / "order.xsd").write_text(SCHEMA)
        (tmp_path / "app.dq").write_text(source)
        return tmp_path / "app.dq"

    return write


def reports(file, **variables):
    diagnose(file, diagnostics := Diagnostics(), variables)
    return [str(found) for found in diagnostics]


@pytest.mark.parametrize(
    ("clauses", "problem"),
    [
        ('cron "0 18 * *" into days', "needs five fields"),
        ('cron "" into days', "needs five fields"),
        ('cron "@dayly" into days', "did you mean @daily?"),
        ('cron "60 * * * *" into days', '"60" is no minute'),
        ('cron "61 0 * * * *" into days', '"61" is no second'),
        ('cron "0 24 * * *" into days', '"24" is no hour'),
        ('cron "0 0 0 * *" into days', '"0" is no day of the month'),
        ('cron "0 0 1 MAI *" into days', '"MAI" is no month'),
        ('cron "0 0 * * FRI-MON" into days', '"FRI-MON" is no day of the week'),
        ('cron "0 0 18 ? * MON" into days', "write * for any"),
        ('cron "*/90 * * * *" into days', "a step counts within its field"),
        ('cron "0 0 30 2 *" into days', "never occurs"),
        ('cron "0 0 */15 2 1#5" into days', "never occurs"),
        (f'cron "{"1," * 300}1 * * * *" into days', "at most 500 characters"),
        ('cron "@daily" zone "Europe/Berln" into days', "did you mean Europe/Berlin?"),
        ('cron "@daily" zone "europe/berlin" into days', "did you mean Europe/Berlin?"),
        ('cron "@daily" zone "New York" into days', "did you mean America/New_York?"),
        ('cron "@daily" zone "+01:00" into days', "a name such as Europe/Berlin"),
        ('cron "@daily" zone "localtime" into days', 'there is no time zone "localtime"'),
        ('cron "@daily" into dayz', "did you mean days?"),
        ('cron "@daily" into later', "the echo queue later cannot be the queue of a schedule"),
        ('cron "@daily" into copies', "copies takes only copies"),
        ('cron "@daily" into orders', 'orders refuses a tick such as <tick schedule="s" due="'),
        ('cron "@daily" timezone "UTC" into days', "`zone` or `into`"),
        ("cron (qs:id()) into days", "cannot be used in a schedule's setting"),
        ('cron "@daily" into days; create schedule s cron "@hourly" into days', "already a schedule named s"),
    ],
)
def test_a_bad_schedule_is_one_error(written, clauses, problem):
    [report] = reports(written(f"create schedule s {clauses};{QUEUES}"))
    assert problem in report and "app.dq:1:" in report


def test_all_errors_come_in_one_run(written):
    assert len(reports(written(f'create schedule s cron "x" zone "y" into z;{QUEUES}'))) == 3


def test_a_setting_is_checked_once_its_variable_has_a_value(written):
    file = written(
        "declare variable $when external; create queue days kind basic mode persistent;"
        "create schedule days cron $when into days;"
    )
    assert reports(file) == reports(file, when="@daily") == []
    assert "needs five fields" in reports(file, when="daily")[0]


@pytest.mark.parametrize("clauses", ['cron "0 18 * * 1-5" into q', 'cron $when zone ("Europe/" || $city) into q'])
def test_it_is_printed_as_it_is_written(clauses):
    source = f"create schedule s {clauses};"
    assert print_module(syntax.parse_module(source, "app.dq")).split() == source.split()


def test_the_planner_shows_a_schedule_and_counts_its_load(written):
    file = written(
        'create queue days kind basic mode persistent; create schedule close cron "0 18 * * *" into days;'
        "create queue sums kind outgoing mode transient;"
        'create rule sum for days enqueue message <n>{count(qs:queue("days"))}</n> into sums;'
    )
    planned = plan_application(file, hosts=2)
    assert planned.profile.queues["days"].count
    assert "schedule close" in drawing(planned).source and "0 18 * * *" in drawing(planned).source
    assert "close" in explanation(planned)


def test_the_planner_refuses_a_bad_setting_unless_it_waits_for_a_variable(written):
    source = f'declare variable $when external; create schedule s cron $when zone "UTC" into days;{QUEUES}'
    assert "s" in plan_application(written(source)).application.schedules
    with pytest.raises(XQueryError, match='"61" is no minute'):
        plan_application(written(source.replace("cron $when", 'cron "61 * * * *"')))
    with pytest.raises(XQueryError, match="did you mean Europe/Berlin"):
        plan_application(written(source.replace("UTC", "Berlin")))
