"""Cells keep their values, sort as those do, and keep the spelling in which they are stored."""

import enum
import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dqlang.errors import XQueryError
from dqlang.tables.cells import EMPTY, NAN, converter
from dqlang.tables.schema import ColumnType
from dqlang.xdm.atomic import ATOMIC_TYPES, AnyURI, Untyped, lexical
from dqlang.xdm.casting import cast
from dqlang.xdm.temporal import Date

STRING, BOOLEAN, INTEGER, DECIMAL, DOUBLE, DATE, DATE_TIME, DURATION = ColumnType
INTEGERS = st.integers(-120, 120) | st.integers(-(10**40), 10**40)
ZONES = st.integers(-840, 840).map(lambda minutes: timezone(timedelta(minutes=minutes)))
VALUES = {
    STRING: st.text(st.sampled_from("\t\n\r") | st.characters(exclude_categories=["Cc", "Cs", "Cn"]), max_size=4),
    BOOLEAN: st.booleans(),
    INTEGER: INTEGERS,
    DECIMAL: st.builds(lambda digits, exponent: Decimal(f"{digits}E{exponent}"), INTEGERS, st.integers(-30, 3)),
    DOUBLE: st.floats(allow_nan=False),
    DATE: st.dates(),
    DATE_TIME: st.datetimes(datetime(1, 1, 2), datetime(9999, 12, 30), timezones=ZONES),
    DURATION: st.timedeltas(max_value=timedelta(timedelta.max.days)),
}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


@pytest.mark.parametrize("column_type", ColumnType)
@seeded
@given(data=st.data())
def test_cells_keep_their_values_and_sort_as_those_do(column_type, data):
    convert = converter(column_type, is_optional=True)
    values = sorted(data.draw(st.lists(VALUES[column_type], min_size=2, max_size=8)))
    cells = [convert.from_python(value) for value in values]
    assert [convert.to_python(cell) for cell in cells] == values
    assert len(set(cells)) == len(set(values))
    keys = [f"{cell}\0{EMPTY}".encode() for cell in (EMPTY, *cells)]
    assert keys == sorted(keys)
    for cell in cells:
        assert type(cell) is str and "\0" not in cell
        assert convert.from_atomic(convert.to_atomic(cell)) == convert.from_python(convert.to_text(cell)) == cell
        assert convert.to_text(cell) == lexical(convert.to_atomic(cell))


@pytest.mark.parametrize(
    ("column_type", "pattern"),
    [
        (DECIMAL, r" ?[+-]?[0-2]{0,3}\.?[0-2]{0,3}"),
        (DATE, r"(0000|2023|2024)-(00|02|04|12|13)-(00|28|29|30|31|32)(Z|\+14:00)?"),
        (DATE_TIME, r"(0000|2024)-(02|04)-(28|29|31)T(00|23|24):(00|59|60):(00|60)(\.[01]{0,11})?(Z|-01:00)?"),
    ],
)
@settings(seeded, max_examples=150)
@given(data=st.data())
def test_text_is_cast_as_xquery_casts_it(column_type, pattern, data):
    text, convert = data.draw(st.from_regex(pattern, fullmatch=True)), converter(column_type)
    try:
        expected = convert.from_atomic(cast(text, ATOMIC_TYPES[column_type.removeprefix("xs:")]))
    except XQueryError as error:
        with pytest.raises(XQueryError, match=error.code):
            convert.from_python(text)
    else:
        assert convert.from_python(text) == convert.from_atomic(Untyped(text)) == expected


@pytest.mark.parametrize(
    ("column_type", "text", "cell"),
    [
        (STRING, "Zoë", "Zoë"),
        (STRING, "", "\x02"),
        (STRING, None, "\x01"),
        (BOOLEAN, "0", "false"),
        (BOOLEAN, "1", "true"),
        (INTEGER, "-0", "a0"),
        (INTEGER, "+0120", "c120"),
        (INTEGER, "-120", "X879~"),
        (INTEGER, "1" * 27, "{" + "1" * 27),
        (INTEGER, "-" + "1" * 27, "@49973" + "8" * 27 + "~"),
        (DECIMAL, "120.0", "c120"),
        (DECIMAL, ".050", "a0.05"),
        (DECIMAL, "-1.50", "Z8.4~"),
        (DOUBLE, "1.5", "p3ff8000000000000"),
        (DOUBLE, "-1.5", "nc007ffffffffffff"),
        (DOUBLE, "-0", "p0000000000000000"),
        (DOUBLE, "NaN", "\x03"),
        (DATE, "0900-01-31+14:00", "0900-01-31"),
        (DATE_TIME, "2030-01-31T00:30:00+01:00", "2030-01-30T23:30:00"),
        (DATE_TIME, "2030-01-31T12:00:00.000000010", "2030-01-31T12:00:00.00000001"),
        (DURATION, "PT1S", "j1000000000"),
        (DURATION, "-PT0.000000001S", "Z8~"),
    ],
)
def test_the_stored_spelling_stays(column_type, text, cell):
    assert converter(column_type, is_optional=True).from_python(text) == cell


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    ("column_type", "value", "expected"),
    [
        (STRING, Colour.RED, "red"),
        (INTEGER, 2.0, 2),
        (INTEGER, Decimal("2E+1"), 20),
        (INTEGER, numpy.int64(7), 7),
        (DECIMAL, 0.1, Decimal("0.1")),
        (DECIMAL, numpy.float64(0.1), Decimal("0.1")),
        (DECIMAL, Decimal("1E+2"), Decimal("100")),
        (DECIMAL, Decimal("-0E-999999999"), Decimal("0")),
        (DECIMAL, "0." + "123456789" * 9, Decimal("0." + "123456789" * 9)),
        (DOUBLE, 3, 3.0),
        (DOUBLE, Decimal("0.1"), 0.1),
        (DATE_TIME, datetime(2030, 1, 31, 12), datetime(2030, 1, 31, 12, tzinfo=UTC)),
        (DATE_TIME, "2030-01-31T12:00:00.123456789", datetime(2030, 1, 31, 12, 0, 0, 123456, tzinfo=UTC)),
        (DURATION, "-PT0.0000019S", timedelta(microseconds=-1)),
    ],
)
def test_python_values_come_back_in_their_columns_type(column_type, value, expected):
    convert = converter(column_type)
    assert repr(convert.to_python(convert.from_python(value))) == repr(expected)


@pytest.mark.parametrize(
    ("column_type", "value", "message"),
    [
        (STRING, None, "expected an xs:string, but found no value"),
        (STRING, 7, "expected an xs:string, but found the int 7"),
        (STRING, b"7", "a value of type bytes"),
        (STRING, "a\0b", "U[+]0000"),
        (STRING, "\x01", "U[+]0001"),
        (STRING, "\ud800", "U[+]D800"),
        (BOOLEAN, 1, "expected an xs:boolean"),
        (INTEGER, True, "expected an xs:integer, but found the bool True"),
        (INTEGER, 1.5, "expected an xs:integer, but found the float 1.5"),
        (INTEGER, "1.0", "not a valid xs:integer"),
        (DECIMAL, math.inf, "expected an xs:decimal"),
        (DECIMAL, Decimal("NaN"), "expected an xs:decimal"),
        (DECIMAL, "1,5", "not a valid xs:decimal"),
        (DECIMAL, Decimal("1E+999999999"), "more than 50000 digits"),
        (DOUBLE, False, "expected an xs:double"),
        (DATE, datetime(2030, 1, 1), "expected an xs:date, but found the datetime"),
        (DATE, "10000-01-01", "a year from 1 to 9999"),
        (DATE_TIME, date(2030, 1, 1), "expected an xs:dateTime"),
        (DATE_TIME, "9999-12-31T23:00:00-02:00", "a year from 1 to 9999"),
        (DATE_TIME, datetime.min.replace(tzinfo=timezone(timedelta(hours=1))), "a year from 1 to 9999"),
        (DURATION, 60, "expected an xs:dayTimeDuration"),
        (DURATION, "P1000000000D", "at most 999,999,999 days"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(column_type, value, message):
    with pytest.raises(XQueryError, match=message):
        converter(column_type).from_python(value)


def test_xdm_values_are_cast():
    assert converter(INTEGER).from_atomic(Decimal("1.9")) == converter(DECIMAL).from_atomic(True) == "a1"
    assert converter(STRING).from_atomic(Decimal("1.50")) == "1.5"
    assert type(converter(STRING).from_atomic(Untyped("a"))) is type(converter(DATE).from_atomic(Untyped("2030-01-01")))
    assert converter(DATE_TIME).from_atomic(Date.parse("2030-01-01+01:00")) == "2029-12-31T23:00:00"
    with pytest.raises(XQueryError, match="XPTY0004"):
        converter(DECIMAL).from_atomic(AnyURI("1"))


def test_the_longest_numbers_and_nan_have_their_places():
    convert, numbers = converter(INTEGER), [-(10**5000), -(10**4999), -1, 10**4999, 10**5000]
    cells = [convert.from_python(number) for number in numbers]
    assert cells == sorted(cells) and [convert.to_python(cell) for cell in cells] == numbers
    assert EMPTY < NAN < converter(DOUBLE).from_python(-math.inf)
    assert math.isnan(converter(DOUBLE).to_python(NAN))
