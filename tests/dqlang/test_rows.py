"""The compiled code that makes the rows of a history relation, and that reads rows with `qs:rows`."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
from lxml import etree

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.tables.cells import column_converter
from dqlang.tables.schema import MAX_ROW_CHARACTERS
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication

QUEUES = """
create queue q kind incoming mode persistent;
create queue out kind outgoing mode persistent;
create slicing byId queue q value /o/@id;
"""


def compiled(text, optimize=True):
    return CompiledApplication(load_application(Path("app.dq"), lambda _: text + QUEUES), optimize=optimize)


def evaluation(xml):
    fields = {"id": "m1", "queue": "q", "properties": {"p": "7"}, "keys": {"byId": "k"}, "time": 10**6, "seqno": 1}
    return Evaluation(SimpleNamespace(body=xml.encode(), **fields), None, 0)


@pytest.fixture(params=[True, False], ids=["optimized", "plain"])
def rows_of(request):
    """The values and the errors that a message gives the relation `R`."""

    def rows_of(text, xml):
        application = compiled(text, request.param)
        readers = [column_converter(column).to_python for column in application.application.tables["R"].columns]
        rows, errors = application.code.relations["R"](evaluation(xml))
        values = [tuple(read(cell) for read, cell in zip(readers, row, strict=True)) for row in rows]
        return values, [f"{error.position.line} {error.code} {error.description}" for error in errors]

    return rows_of


def test_values_are_cast_to_their_columns(rows_of):
    text = """create relation R(
        s as xs:string := 1.50, b as xs:boolean := /o/@b, i as xs:integer := /o/i, d as xs:decimal := /o/@d,
        f as xs:double := /o/@d * 2, day as xs:date := /o/@day, at as xs:dateTime := /o/@at,
        span as xs:dayTimeDuration := "PT1H", none as xs:date? := /o/@none, blank as xs:string? := /o/blank) from q;"""
    xml = '<o b="1" d=" 1.50 " day="2024-02-29" at="2024-01-01T01:00:00+01:00"><i> 07 </i><blank/></o>'
    times = date(2024, 2, 29), datetime(2024, 1, 1, tzinfo=UTC), timedelta(hours=1)
    assert rows_of(text, xml) == ([("1.5", True, 7, Decimal("1.5"), 3.0, *times, None, "")], [])


def test_a_column_sees_its_message(rows_of):
    text = """create relation R(
        id as xs:string := qs:id(), at as xs:dateTime := qs:timestamp(.), p as xs:integer := qs:property("p"),
        key as xs:string := qs:slicekey(), named as xs:string := qs:slicekey("byId")) from byId;"""
    assert rows_of(text, "<o/>") == ([("m1", datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), 7, "k", "k")], [])


LINES = """create relation R(
    n as xs:string := position() || "/" || last(),
    order as xs:string := /o/@id,
    amount as xs:decimal := amount) from q each /o/line;"""


def test_each_item_gives_a_row_or_one_error_that_names_the_column(rows_of):
    amounts = ["<amount>1</amount>", "<amount>x</amount>", "", "<amount>1</amount>" * 2, "<amount>5</amount>"]
    rows, errors = rows_of(LINES, f"<o id='7'>{''.join(f'<line>{amount}</line>' for amount in amounts)}</o>")
    assert rows == [("1/5", "7", 1), ("5/5", "7", 5)]
    assert [error.split(": ")[0] for error in errors] == [
        f"4 {code} the column amount of R cannot be made" for code in ("FORG0001", "XPTY0004", "XPTY0004")
    ]
    assert rows_of(LINES, "<o/>") == ([], [])


def test_equal_items_give_equal_rows(rows_of):
    assert rows_of("create relation R(a as xs:string := .) from q each tokenize(/o);", "<o>a a</o>")[0] == [("a",)] * 2


def test_a_row_that_is_too_long_is_left_out(rows_of):
    text = "create relation R(a as xs:string := 'a', b as xs:string := ., c as xs:string := 'c') from q each /o/*;"
    longest = "x" * (MAX_ROW_CHARACTERS - 2)
    rows, (error,) = rows_of(text, f"<o><b>{longest}x</b><b>{longest}</b></o>")
    assert rows == [("a", longest, "c")]
    assert error.startswith("1 DQLM0003 the column b of R cannot be made: its row would have more than 262,144")


def test_a_failing_each_gives_no_row(rows_of):
    text = "create relation R(a as xs:integer := .) from q each (1, 0) ! (1 idiv .);"
    rows, (error,) = rows_of(text, "<o/>")
    assert rows == []
    assert error.startswith("1 FOAR0001 the rows of R cannot be made")


def test_a_failing_variable_fails_each_row_with_its_own_error(rows_of):
    text = """declare variable $n := xs:integer(qs:message()/o);
        create relation R(a as xs:integer := $n) from q each (1, 2);"""
    assert [error.split()[1] for error in rows_of(text, "<o>x</o>")[1]] == ["FORG0001"] * 2


def test_the_rows_of_one_message_share_the_time_of_one_rule():
    text = """declare option qs:max-rule-seconds "1";
        create relation R(a as xs:integer := count((1 to 10000000000)[. lt 0])) from q each 1 to 1000;"""
    rows, errors = compiled(text).code.relations["R"](evaluation("<o/>"))
    assert (rows, [error.code for error in errors]) == ([], ["DQLM0001"])


def test_plain_columns_build_no_tree():
    text = "create relation R(a as xs:string := /o/@a, b as xs:decimal := /o/b) from q;"
    assert "ev.root()" not in compiled(text).code.source


TABLE = "create relation T(name as xs:string, n as xs:integer?, d as xs:decimal, f as xs:double, day as xs:date);"
BIG = 2**53
ROWS = [
    ("b", 10, "0.1", 0.5, "2024-01-02"),
    ("b", 9, "0.10000000000000000001", "NaN", "2024-01-01"),
    ("a", None, "2", 2.0, "2024-01-01"),
    ("", BIG + 1, "2.5", 0.1, "2024-01-01"),
]


class Tables:
    def __init__(self, columns):
        makers = [column_converter(column).from_python for column in columns]
        self._rows = [tuple(make(value) for make, value in zip(makers, row, strict=True)) for row in ROWS]
        self.asked = []

    def rows(self, name, columns, key):
        self.asked.append((name, columns))
        return (row for row in self._rows if tuple(row[place] for place in columns) == key)


def answer(expression, prolog=""):
    application = compiled(f"{TABLE}{prolog} create rule r for q enqueue message <a>{{{expression}}}</a> into out;")
    ev = evaluation('<o name="b" n="10.0" nan="NaN" column="n"/>')
    ev.tables = Tables(application.application.tables["T"].columns)
    (update,) = application.code.rules["r"](ev)
    return etree.fromstring(update.body).text or "", ev.tables.asked, application.code.lookups


def test_rows_are_maps_of_typed_values_sorted_by_their_columns():
    assert answer("qs:rows('T') ! (?name || ':' || ?n)")[0] == f":{BIG + 1} a: b:9 b:10"
    tests = "?n instance of xs:integer, ?d instance of xs:decimal, ?f instance of xs:double, ?day instance of xs:date"
    assert answer(f"qs:rows('T')[1] ! ({tests})")[0] == "true true true true"
    assert answer("qs:rows('T')[2] ! map:keys(.)")[0] == "name n d f day"


@pytest.mark.parametrize(
    ("entries", "count"),
    [
        ("", 4),
        ("'name': 'b'", 2),
        ("'name': ''", 1),
        ("'name': /o/@name, 'n': /o/@n", 1),
        ("/o/@column: 9.0", 1),
        ("'n': 9.5", 0),
        ("'n': 9e0", 1),
        (f"'n': {BIG}e0", 1),
        ("'n': xs:double('INF')", 0),
        ("'n': ()", 0),
        ("'name': 'a', 'n': /o/@none", 0),
        ("'d': 2", 1),
        ("'d': 0.10", 1),
        ("'d': 0.1e0", 2),
        ("'f': 2", 1),
        ("'f': 0.1", 1),
        ("'f': xs:double('NaN')", 0),
        ("'f': /o/@nan", 0),
        ("'day': xs:date('2024-01-01Z')", 3),
        ("'day': xs:date('12024-01-01')", 0),
    ],
)
def test_a_key_compares_as_by_eq(entries, count):
    assert answer(f"count(qs:rows('T', map {{{entries}}}))")[0] == str(count)


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("qs:rows('T', map {'n': '9'})", "XPTY0004", "the column n of T cannot be looked up"),
        ("qs:rows('T', map {'name': 9})", "XPTY0004", "xs:integer cannot be compared with a column of type xs:string"),
        ("qs:rows('T', map {'n': (9, 10)})", "XPTY0004", "the value for the column n"),
        ("qs:rows('T', map {'n': /o/@name})", "FORG0001", "b"),
        ("qs:rows('T', map:entry('nam', 1))", "DQST0001", "T has no column nam; did you mean name?"),
        ("qs:rows(lower-case('T'))", "DQST0001", "no relation or view t; did you mean T?"),
    ],
)
def test_a_bad_key_is_an_error(call, code, words):
    with pytest.raises(XQueryError) as raised:
        answer(f"count({call})")
    assert (raised.value.code, words in raised.value.description) == (code, True)


def test_the_look_ups_that_are_known_are_those_that_are_made():
    prolog = "declare function local:find($n) { qs:rows('T', map {'d': 2, 'name': $n}) };"
    _, asked, known = answer("count((local:find('a'), qs:rows('T', map {'n': 9})))", prolog)
    assert asked == known == [("T", (0, 2)), ("T", (1,))]


def test_rows_are_read_anew_for_each_trigger_and_in_each_round():
    text = """declare variable $all := count(qs:rows('T'));
        create rule r for q
          enqueue message <a>{$all, for $n in ('a', 'b') return count(qs:rows('T', map {'name': $n}))}</a> into out;
        create rule s for q if (sum(qs:queue('q')/o[count(qs:rows('T')) gt 1]/@n)) then () else ();"""
    application, bodies = compiled(TABLE + text), []
    for tables in (Tables(application.application.tables["T"].columns), SimpleNamespace(rows=lambda *_: [])):
        ev = evaluation("<o/>")
        ev.tables = tables
        bodies += [update.body for update in application.code.rules["r"](ev)]
    assert bodies == [b"<a>4 1 2</a>", b"<a>0 0 0</a>"]
    assert application.code.derived == []
