"""CSV as spreadsheets save it gives the message of a clean file, or a refusal that names the cause."""

import pytest
from lxml import etree

from tests.support.payloads import encoded, refusal
from topology.model.limits import Limits
from topology.payloads.csv import CsvPayloads

CSV = CsvPayloads()
CLEAN = 'sku,name,price\nA-1,"Müller, ""Söhne""",1.50\nB-2,"two\nlines",-3\n'
SEMICOLONS = 'sku;name;price\nA-1;"Müller, ""Söhne""";1.50\nB-2;"two\nlines";-3\n'


def rows_of(format, data):
    body = format.decode(data.encode() if isinstance(data, str) else data).body
    return [[(cell.get("name"), cell.text or "") for cell in row] for row in etree.fromstring(body)]


def table(*rows):
    cells = ("".join(f'<cell name="{name}">{text}</cell>' for name, text in row) for row in rows)
    return f"<csv>{''.join(f'<row>{row}</row>' for row in cells)}</csv>"


def test_a_clean_file_gives_its_rows_and_comes_back():
    body = CSV.decode(CLEAN.encode()).body
    assert body.decode() == table(
        [("sku", "A-1"), ("name", 'Müller, "Söhne"'), ("price", "1.50")],
        [("sku", "B-2"), ("name", "two\nlines"), ("price", "-3")],
    )
    sent = 'sku,name,price\r\nA-1,"Müller, ""Söhne""",1.50\r\nB-2,"two\nlines",-3\r\n'
    assert encoded(CSV, body) == (sent.encode(), "text/csv; charset=utf-8")


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.rstrip().encode(),
        SEMICOLONS.encode(),
        SEMICOLONS.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
        SEMICOLONS.replace(";", "|").encode("utf-16-le"),
        f"sep=;\r\n{SEMICOLONS}".encode("utf-8-sig"),
        f"\n;;\n{SEMICOLONS};;\n\n".replace("\nB", "\n ; ;\nB").encode(),
        f"Prices, March;;\n;;\n{SEMICOLONS}".encode(),
        f"Prices\n{CLEAN}".encode(),
        f"{CLEAN}\x1a".encode(),
        f"#TYPE Selected.System.Tuple`2[[System.String, mscorlib, Version=4.0.0.0]]\r\n{CLEAN}".encode("utf-16"),
        f"Prices, March\nExported today\n\n{SEMICOLONS}".encode(),
        ';sku;name;price;;\n;A-1;"Müller, ""Söhne""";1.50;;\n;B-2;"two\nlines";-3\n'.encode(),
        'sku, "name", price\nA-1, "Müller, ""Söhne""", 1.50\nB-2, "two\nlines", -3\n'.encode(),
    ],
)
def test_a_saved_file_gives_the_same_message(data):
    assert CSV.decode(data) == CSV.decode(CLEAN.encode())


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a;b\n1,5;2,5\n", [[("a", "1,5"), ("b", "2,5")]]),
        ("a;b,c\n1;2\n3;4\n", [[("a", "1"), ("b,c", "2")], [("a", "3"), ("b,c", "4")]]),
        ("a,b\n x ,'=1\n", [[("a", " x "), ("b", "'=1")]]),
        ("a,a\n1,2\n", [[("a", "1"), ("a", "2")]]),
        ('name\n"Doe, Jane"\nRoe\n', [[("name", "Doe, Jane")], [("name", "Roe")]]),
        ("name;;\nDoe;;\n", [[("name", "Doe")]]),
        ("a,b\n", []),
        ("Prices;\na;b\n", []),
        ('#TYPE System.IO.FileInfo\n"name"\n"Doe"\n', [[("name", "Doe")]]),
        ('#TYPE System.IO.FileInfo\n"a","b"\n"x","y"\n', [[("a", "x"), ("b", "y")]]),
        ("Prices, March\nsku;price\nA;1,5\n", [[("sku", "A"), ("price", "1,5")]]),
    ],
)
def test_values_stay_as_they_are(text, rows):
    assert rows_of(CSV, text) == rows


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "line 1: there is no header"),
        (b'a,b\n1,2\n3,"4\n5,6\n', "line 3: a quote is not closed"),
        (b'a,b\n1,"2"3\n', "line 2: a quote is not closed, or is followed by more text"),
        (b'a,b\n"1\n1",2\n3,4,5\n', "line 4: the row has more cells than the header in line 1"),
        (b"a,b\n1,2,3\n4,5,6\n", "line 2: the row has more cells than the header in line 1"),
        (b"a,b,c\n1,2,3\n4\n", "line 3: the row has 1 cell, but the header in line 1 has 3"),
        (b"sku;price;name\nA;1,5;x\nB;2,5\n", "line 3: the row has 2 cells, but the header in line 1 has 3"),
        (b'sku;price;name\nA;1,5;x\nB;2,5;"y\nC;3,5;z"z\n', "line 3: a quote is not closed"),
        (b"a,b;c\n1,2;3\n", "line 1: the separator may be ',' or ';'"),
        (b'a;b\n1,5;"x\n', "line 2: a quote is not closed"),
        (b"name;\nAnn;\nBob;call him\nCy;\n", "line 3: the row has more cells than line 1"),
        (b"amount\n1,5\n2,5\n", "line 2: the row has more cells than line 1"),
        (b"name\nDoe, Jane\nRoe, Ann\n", "line 2: the row has more cells than line 1"),
        (
            b"a,b\n1,\xfc\n",
            "line 2 has bytes that are not UTF-8; name the charset in the queue's options, as in encoding \"",
        ),
        (b"a,b\n1,\x00\n1,2\n", "line 2 has the character U+0000"),
        pytest.param(b"a," * 60_000, "line 1: the row has more than 50,000 cells", id="wide"),
        (b"PK\x03\x04\x14\x00", "a workbook"),
    ],
)
def test_broken_or_ambiguous_csv_is_refused_with_its_line_and_cause(data, problem):
    found = refusal(CSV.decode, data)
    assert found.startswith("DQMS0001") and problem in found


@pytest.mark.parametrize(
    ("options", "data", "rows"),
    [
        ('separator ";"', b"a,b;c\n1,2;3\n", [[("a,b", "1,2"), ("c", "3")]]),
        ('separator ";"', b"amount\n1,5\n", [[("amount", "1,5")]]),
        ('separator "tab"', b"a\tb\n1\t2\n", [[("a", "1"), ("b", "2")]]),
        ('encoding "windows-1252"', b"a\n\x80\n", [[("a", "€")]]),
        ('encoding "windows-1252"', "a\n€\n".encode("utf-8-sig"), [[("a", "€")]]),
        ('encoding "windows-1252"', "a\n€\n".encode(), [[("a", "€")]]),
        ('header "3"', b"Account;17;\nFrom;May;\na;b;c\n1;2;3\n", [[("a", "1"), ("b", "2"), ("c", "3")]]),
        (
            'header "no"',
            b"H;1;;\n;;;\nD;;2;\n",
            [[(None, "H"), (None, "1"), (None, "")], [(None, "D"), (None, ""), (None, "2")]],
        ),
    ],
)
def test_an_option_settles_it(format_with, options, data, rows):
    assert rows_of(format_with(f'format "csv" {options}'), data) == rows


def test_the_limit_counts_the_tree():
    assert "DQMS0002: as XML" in refusal(CsvPayloads(limits=Limits(max_message_bytes=1000)).decode, b"a\n" * 100)
    assert "DQMS0002: the CSV has more than" in refusal(CSV.decode, b"\n" * 3_000_000)


def test_rows_line_up_by_name():
    body = table([("a", 1), ("b", 2)], [("c", 3), ("a", 4)], [("b", 5), ("b", 6)])
    assert encoded(CSV, body).data == b"a,b,c,b\r\n1,2,,\r\n4,,3,\r\n,5,,6\r\n"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\uff1d1", "-1e"])
def test_no_cell_becomes_a_formula(text):
    assert encoded(CSV, table([(text.replace("\t", "&#9;"), text)])).data.decode() == f"'{text}\r\n" * 2


@pytest.mark.parametrize("text", ["-12.50", "-1.234,56", "+49301234", "-1e-3", "-.5", "a=b"])
def test_a_signed_number_stays_one(format_with, text):
    assert (
        encoded(format_with('format "csv" separator ";" header "no"'), table([("a", text)])).data.decode()
        == text + "\r\n"
    )


def test_the_encoding_shapes_the_bytes(format_with):
    assert encoded(format_with('format "csv" encoding "utf-8-sig"'), table([("a", "€")])).data == "a\r\n€\r\n".encode(
        "utf-8-sig"
    )
    legacy = format_with('format "csv" encoding "cp1252"')
    assert encoded(legacy, table([("a", "€")])) == (b"a\r\n\x80\r\n", "text/csv; charset=windows-1252")
    assert "windows-1252 has no 'Ł' (U+0141), which is in line 2" in refusal(encoded, legacy, table([("a", "Łódź")]))


@pytest.mark.parametrize(
    "body",
    [
        "<order/>",
        "<csv>a,b</csv>",
        "<csv><row><sku>1</sku></row></csv>",
        '<csv><row><cell name="a"><b/></cell></row></csv>',
        '<csv><row><cell name="a"/><cell/></row></csv>',
    ],
)
def test_another_shape_is_refused(body):
    assert refusal(encoded, CSV, body).startswith("DQMS0009")
