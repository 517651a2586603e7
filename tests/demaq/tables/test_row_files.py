"""A file gives the rows of its clean form, or a message that names the cause."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demaq.cli.output.rows import RowsFormat, printer_for
from demaq.client.row_files.opening import open_row_file
from demaq.client.row_files.options import DateOrder, DecimalMark, FileOptions
from demaq.client.tables.batches import RowConverter
from demaq.client.tables.csv_text import CsvWriter
from demaq.client.tables.values import python_rows
from demaq.operations.protocol import RowsPortion
from dqlang.errors import Error
from dqlang.tables.schema import Column, ColumnType

ITEMS = (
    Column("id", ColumnType.STRING),
    Column("price", ColumnType.DECIMAL),
    Column("sold", ColumnType.BOOLEAN),
    Column("day", ColumnType.DATE),
    Column("note", ColumnType.STRING, is_optional=True),
)
CLEAN = 'id,price,sold,day,note\n007,1234.50,true,2026-01-02,\n8,-19.99,false,2026-03-25,"café, €"\n'
ROWS = [
    {"id": "007", "price": Decimal("1234.5"), "sold": True, "day": date(2026, 1, 2), "note": None},
    {"id": "8", "price": Decimal("-19.99"), "sold": False, "day": date(2026, 3, 25), "note": "café, €"},
]
JSON_LINES = (
    '{"id": "007", "price": 1234.50, "sold": true, "day": "2026-01-02"}\n'
    '{"ID": "8", "price": "-19.99", "sold": false, "day": "2026-03-25", "note": "café, €"}\n'
)


def cells(content, columns=ITEMS, name="items", **options):
    content = content if isinstance(content, bytes) else content.encode()
    file = open_row_file(name, content, "Items", columns, FileOptions(**options))
    return [RowConverter("Items", columns).row(values, file.place) for values in file]


def read(content, columns=ITEMS, **options):
    return list(python_rows(columns, cells(content, columns, **options)))


def column_of(type, *texts, delimiter=",", **options):
    content = "".join(f'k{delimiter}"{text}"\n' for text in texts)
    columns = (Column("key", ColumnType.STRING), Column("v", ColumnType(f"xs:{type}")))
    return [row["v"] for row in read(f"key{delimiter}v\n{content}", columns, **options)]


SAME_ROWS = {
    "clean": CLEAN,
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n,,,,\n" + CLEAN.replace("\n", "\n  \n,,,,\n"),
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "blank cells behind the rows": CLEAN.replace('€"', '€",,'),
    "title": "Items,,,,\nExported,2026-04-01\n\n" + CLEAN,
    "header": CLEAN.replace("id,price,sold", " ID ,Price,  SOLD"),
    "spaces": 'id, price, sold, day, note\n007 , 1234.50, true, 2026-01-02, \n8, -19.99, no, 2026-03-25, "café, €"\n',
    "all quoted": '"id","price","sold","day","note"\n"007","1234.50","true","2026-01-02",""\n"","","","",""\n'
    + CLEAN.splitlines()[2],
    "german": "sep=;\nid;price;sold;day;note\n007;1.234,50;WAHR;02.01.2026;\n8;-19,99;FALSCH;25.03.2026;café, €\n",
    "american": 'note\tday\tsold\tprice\tid\n\t1/2/2026\tTRUE\t1,234.50\t007\n"café, €"\t3/25/2026\tFALSE\t(19.99)\t8',
    "json lines": JSON_LINES,
    "json lines from windows": (JSON_LINES + "\n").replace("\n", "\r\n").encode("utf-16"),
    "json array": "[\n" + JSON_LINES.replace("}\n{", "},\n{\n") + "]\n",
}


@pytest.mark.parametrize("form", SAME_ROWS)
def test_a_file_gives_the_rows_of_its_clean_form(form):
    assert read(SAME_ROWS[form]) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "items, line 3, byte 31: the text is not UTF-8; .* --encoding windows-1252"),
        (b"PK\x03\x04", "is a workbook"),
        (CLEAN.replace("note", "notes"), "line 1: Items has no column notes; did you mean note"),
        (CLEAN.replace("note", "ID"), "line 1, column id: it is named twice"),
        (CLEAN.partition("\n")[2], "has no header that names the columns of Items: id, price"),
        ("1,2,true,2026-01-01,\n" + CLEAN, "line 1: this may be a row, but it stands above the header in line 2"),
        (CLEAN.replace("1234.50", "1234,50"), "line 2, column price: .* if 1234,50 is one number, quote it"),
        (CLEAN.replace('"', ""), "line 3, column 6: the header has no name for it"),
        (CLEAN.replace("02,\n", "02\n"), "line 2, column note: the row ends before this column"),
        (CLEAN.replace('€"', "€"), "line 3: a quote is not closed"),
        (CLEAN.replace("1234.50", ""), "line 2, column price: it has no value"),
        (CLEAN.replace("007", '"0\n7"').replace("-19.99", "#N/A"), "line 4, column price: .*#N/A"),
        (CLEAN.replace("007", "0\x1b"), "line 2, column id: "),
        (JSON_LINES + '{"id": "9",}', "line 3, character 12: this is not JSON"),
        (JSON_LINES + '{"id": "9", "id": "10"}', "line 3, column id: it is named twice"),
        (JSON_LINES + '{"id": ["9"]}', "line 3, column id: a value cannot be an object or an array"),
        (JSON_LINES + '{"\\ud800": 1}', "line 3: Items has no column \ufffd"),
        (JSON_LINES.replace("1234.50", "1e999999999"), "line 1, column price"),
        (JSON_LINES + "7", "line 3: a row is an object"),
        (JSON_LINES + "[" * 100_000, "line 3: a value is nested too deeply"),
        ("[" + JSON_LINES, "does not end with its ]"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_line_and_column(content, message):
    with pytest.raises(Error, match=message):
        read(content)


def test_options_name_an_encoding_and_leave_out_columns():
    assert read(CLEAN.encode("cp1252"), encoding="windows-1252") == ROWS
    assert read("".join(f"{line},x\n" for line in CLEAN.splitlines()), ignored_columns=("X",)) == ROWS
    with pytest.raises(Error, match="zlib is no encoding"):
        read(CLEAN, encoding="zlib")


def test_an_empty_file_has_no_rows_unless_it_should_have_a_header():
    assert read("") == read("id,price\n") == []
    with pytest.raises(Error, match="has no header"):
        read("", name="items.CSV")


@pytest.mark.parametrize(
    ("type", "texts", "values"),
    [
        ("decimal", ["1.234"], ["1.234"]),
        ("decimal", ["1,234", "0,5"], ["1.234", "0.5"]),
        ("decimal", ["1,234", "0.5"], ["1234", "0.5"]),
        ("decimal", ["1.234", "12,50"], ["1234", "12.5"]),
        ("decimal", ["1\u00a0234,5", "1'234.5", "12,34,567.5"], ["1234.5", "1234.5", "1234567.5"]),
        ("decimal", ["\u22121.5", "1.5-", "(1.5)", "+.5", "1.5E-3"], ["-1.5", "-1.5", "-1.5", "0.5", "0.0015"]),
        ("decimal", ["0.12345678901234567890123456789012"], ["0.12345678901234567890123456789012"]),
        ("integer", ["12.0", "1,234,567", "1e3"], ["12", "1234567", "1000"]),
        ("double", ["1,5e300", "-inf"], [1.5e300, float("-inf")]),
        ("date", ["01/02/2026", "13/02/2026"], [date(2026, 2, 1), date(2026, 2, 13)]),
        ("date", ["01/02/2026", "02/13/2026"], [date(2026, 1, 2), date(2026, 2, 13)]),
        ("date", ["1.2.2026", "2026/2/1", "20260201", "1-Feb-2026", "February 1, 2026"], [date(2026, 2, 1)] * 5),
        ("date", ["02/02/2026", "2026-02-02 00:00:00"], [date(2026, 2, 2)] * 2),
        (
            "dateTime",
            ["2026-02-13 12:30", "2/13/2026 12:30:00 PM", "2026-02-13T18:00:00+0530", "13.02.2026 12:30 UTC"],
            [datetime(2026, 2, 13, 12, 30, tzinfo=UTC)] * 4,
        ),
        ("dateTime", ["2026-02-13", "2/13/2026 12:00 AM"], [datetime(2026, 2, 13, tzinfo=UTC)] * 2),
    ],
)
def test_a_value_has_its_one_reading_or_that_of_the_other_values(type, texts, values):
    assert column_of(type, *texts) == [Decimal(value) if isinstance(value, str) else value for value in values]


@pytest.mark.parametrize(
    ("type", "texts", "message"),
    [
        ("decimal", ["1,234"], "'1,234' is ambiguous: it may be 1234 or 1.234; .* --decimal-mark"),
        ("decimal", ["1.234", "0,5", "0.5"], "ambiguous"),
        ("decimal", ["1,23,4"], "1,23,4"),
        ("decimal", ["12 kg"], "12 kg"),
        ("decimal", ["(-1)"], r"\(-1\)"),
        ("integer", ["12.5"], "12.5"),
        ("integer", ["1.23457E+11"], "may have been rounded by a spreadsheet"),
        ("date", ["01/02/2026"], "'01/02/2026' is ambiguous: .* --date-order"),
        ("date", ["01/02/2026", "13/02/2026", "02/13/2026"], "ambiguous"),
        ("date", ["13/02/26"], "write the year with four digits"),
        ("date", ["46023"], "a spreadsheet's number for a date"),
        ("date", ["1 Mai 2026"], "no English month"),
        ("date", ["2026-02-01 10:00"], "has a time of day"),
        ("date", ["30.02.2026"], "2026-02-30"),
    ],
)
def test_an_ambiguous_or_wrong_value_is_refused(type, texts, message):
    with pytest.raises(Error, match=f"line 2, column v: .*{message}"):
        column_of(type, *texts)


def test_options_decide_what_is_ambiguous():
    with pytest.raises(Error, match="ambiguous"):
        column_of("decimal", "1.234", delimiter=";")
    assert column_of("decimal", "1.234", delimiter=";", decimal_mark=DecimalMark.COMMA) == [1234]
    assert column_of("date", "01/02/2026", date_order=DateOrder.MONTH_FIRST) == [date(2026, 1, 2)]
    with pytest.raises(Error, match="no number with a decimal comma"):
        column_of("decimal", "1.5", decimal_mark=DecimalMark.COMMA)


def test_a_formula_stays_text_and_a_negative_number_stays_a_number():
    columns = (Column("text", ColumnType.STRING), Column("number", ColumnType.DECIMAL))
    texts = ["=1+1", " @x", "+1", "-x", "\tx", "a;=1", "it's"]
    rows = [RowConverter("T", columns).row({"text": text, "number": "-1.50"}, str) for text in texts]
    written = ["'=1+1", "' @x", "'+1", "'-x", '"\'\tx"', '"a;=1"', "it's"]
    assert CsvWriter(columns).lines(rows) == "".join(f"{text},-1.5\r\n" for text in written)


VALUES = {
    ColumnType.STRING: st.text("'\"=-@ ,;|\t\r\n\x85\u00a0\u2028\ufeffa1é", max_size=4),
    ColumnType.BOOLEAN: st.booleans(),
    ColumnType.INTEGER: st.integers(),
    ColumnType.DECIMAL: st.decimals(-(10**20), 10**20, places=3) | st.decimals(-999, 999, places=3),
    ColumnType.DOUBLE: st.floats(),
    ColumnType.DATE: st.dates(),
    ColumnType.DATE_TIME: st.datetimes(),
    ColumnType.DURATION: st.timedeltas(),
}


@st.composite
def tables(draw):
    types = st.sampled_from([*ColumnType, *[ColumnType.STRING] * 4])
    kinds = draw(st.lists(st.tuples(types, st.booleans()), min_size=1, max_size=3))
    columns = tuple(Column(name, *kind) for name, kind in zip("aAb", kinds, strict=False))
    values = {name: st.none() | VALUES[type] if is_optional else VALUES[type] for name, type, is_optional in columns}
    rows = draw(st.lists(st.fixed_dictionaries(values), max_size=4))
    return columns, [RowConverter("T", columns).row(row, str) for row in rows]


@pytest.mark.parametrize("format", [RowsFormat.CSV, RowsFormat.JSON])
def test_what_is_printed_is_read_back(format, capsysbinary):
    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(tables())
    def check(table):
        columns, rows = table
        printer_for(format, columns, marks_changes=False).print(RowsPortion(rows))
        assert cells(capsysbinary.readouterr().out, columns) == rows

    check()
