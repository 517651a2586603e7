"""`$filter` and `$orderby`, on the rows of `Values`."""

import random

import pytest

from demaq.gateways.odata.reading import scans
from tests.demaq.gateways.odata.calling import serving
from tests.support.waiting import eventually

ALL = [-5, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ("n eq 1", [1]),
        ("1.0 eq n", [1]),
        ("n eq 1.5", []),
        ("n ne 1", [-5, 2, 3, 4]),
        ("n gt -5 and n le 2", [1, 2]),
        ("n eq 1 or n eq 2 and flag", [1]),
        ("(n eq 1 or n eq 2) and not flag", [2]),
        ("n eq 1 and n eq 2", []),
        ("n EQ 1 OR text eq ''", [1, 3]),
        ("n in (4, 1, 1, 9)", [1, 4]),
        ("not (n in (4, 1))", [-5, 2, 3]),
        ("n in ()", []),
        ("n in (1, INF)", [1]),
        ("text in ('', null)", [3, 4]),
        ("length(text) in (0, 4)", [-5, 3]),
        ("true", ALL),
        ("null", []),
        ("text eq 'O''Neil + Co'", [1]),
        ("text eq '\x01' or text eq '\x02' or text eq '\x00'", []),
        ("text gt 'O'", [1]),
        ("text eq null", [4]),
        ("text ne null", [-5, 1, 2, 3]),
        ("amount ne 0.1", [-5, 1, 2, 4]),
        ("amount lt 1", [2, 3]),
        ("not (amount lt 1)", [-5, 1, 4]),
        ("amount ge null", [-5, 4]),
        ("amount gt null", []),
        ("not flag", [2]),
        ("flag or n eq 3", [1, 3]),
        ("not (flag and n eq 3)", [-5, 1, 2, 4]),
        ("not (flag or n eq 3)", [2]),
        ("flag gt false", [1]),
        ("amount eq 12345678901234567890.123456789", [1]),
        ("amount gt 12345678901234567890.123456788", [1]),
        ("amount add 0.2 eq 0.3", [3]),
        ("amount mul 10 eq 123456789012345678901.23456789", [1]),
        ("amount eq -25e-1", [2]),
        ("-amount eq 2.5", [2]),
        ("n add 1 mul 2 eq 5", [3]),
        ("n sub 1 sub 1 eq 0", [2]),
        ("n div 2 eq -2", [-5]),
        ("n divby 2 eq 1.5", [3]),
        ("n mod 3 eq -2", [-5]),
        ("n add null eq null", ALL),
        ("ratio eq 0.1", [-5]),
        ("ratio eq INF", [2]),
        ("ratio gt -INF", [-5, 1, 2]),
        ("ratio eq NaN or ratio eq ratio and n eq 3", []),
        ("ratio ne NaN", ALL),
        ("ratio div 0 eq INF", [-5, 1, 2]),
        ("ratio mod 1 eq 0.5", [1]),
        ("ratio gt n", [-5, 1, 2]),
        ("day eq 2030-01-31", [1]),
        ("day lt '2030-01-01'", [2]),
        ("day eq 2030-01-31T00:00:01Z", []),
        ("at eq 2030-02-01T02:00+02:00", [2]),
        ("at ge 2030-02-01", [2]),
        ("at gt 2030-01-31T23:30:15.123456788Z", [1, 2]),
        ("at eq 2030-01-31T23:30:15.123456789", [1]),
        ("at add duration'PT1H' gt 2030-02-01T00:45:00Z", [2]),
        ("2030-02-01 sub day eq duration'P1D'", [1]),
        ("day sub duration'PT1H' eq 2030-01-30", [1]),
        ("span eq duration'PT26H'", [1]),
        ("span mul 2 eq 'P2DT4H' or -span div 5 eq duration'PT0.1S'", [1, 2]),
        ("totalseconds(span) eq -0.5", [2]),
        ("year(day) eq 2029 and month(day) eq 12 and day(day) eq 31", [2]),
        ("hour(at) eq 23 and minute(at) eq 30 and second(at) eq 15 and fractionalseconds(at) eq 0.123456789", [1]),
        ("date(at) eq day and time(at) gt 23:30 and totaloffsetminutes(at) eq 0", [1]),
        ("at gt mindatetime() and now() gt 2020-01-01 and now() lt maxdatetime()", [1, 2]),
        ("contains(text, 'Neil') and startswith(text, 'O') and endswith(text, 'Co')", [1]),
        ("not contains(text, 'e')", [-5, 3]),
        ("toupper(trim(text)) eq 'ÄRGER' and indexof(tolower(text), 'ä') eq 1", [2]),
        ("concat(substring(text, 2, 4), substring(text, 9)) eq 'NeilCo'", [1]),
        ("round(amount) eq -3 and floor(amount) eq -3 and ceiling(amount) eq -2", [2]),
        ("round(ratio) eq 2", [1]),
        ("text eq '__import__(''os'') or 1=1 --'", []),
        (" or ".join(f"n eq {n}" for n in range(3, 300)), [3, 4]),
        ("(" * 60 + "n eq 1" + ")" * 60, [1]),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_filter_selects_rows(shop, condition, matches):
    assert shop.get("Values", filter=condition).column("n") == matches


@pytest.mark.parametrize(
    ("condition", "problem"),
    [
        ("", "ends where it needs a value"),
        ("n eq", "ends where it needs a value"),
        ("n eq 1 n", "at character 8"),
        ("n = 1", "at character 3"),
        ("n eq 1; drop table rows", "at character 7"),
        ("text eq 'open", "needs a value"),
        ("(n eq 1", "needs an operator or )"),
        ("txet eq ''", "did you mean text?"),
        ("__import__('os')", "there is no function"),
        ("n", "takes a condition, not an Edm.Int64"),
        ("n eq '1'", "cannot compare an Edm.Int64 with an Edm.String"),
        ("text in ('a', 1)", "cannot compare"),
        ("n in (amount)", "a list of literals"),
        ("not n eq 1", "not takes a condition"),
        ("text add 1 eq 2", "add cannot take"),
        ("-text eq ''", "has no sign"),
        ("contains(n, '1')", "takes an Edm.String"),
        ("substring(text) eq ''", "takes 2 or 3 arguments"),
        ("substring(text, 0, -1) eq ''", "no negative length"),
        ("day eq 2030-02-30", "not a valid Edm.Date"),
        ("span eq duration'P1Y'", "not a valid Edm.Duration"),
        ("n div 0 eq 1", "divides by zero"),
        ("n mod (n sub 4) eq 1", "divides by zero"),
        ("n eq 1e999999999", "more than 1,000 digits"),
        ("n mul 1e999 mul 1e999 eq 1", "out of range"),
        ("span mul INF eq span", "out of range"),
        ("(" * 1200 + "n eq 1" + ")" * 1200, "nested deeper than 64"),
        ("not " * 1200 + "flag", "nested deeper than 64"),
        ("-" * 4000 + "n eq 1", "nested deeper than 64"),
        ("trim(" * 500 + "text" + ")" * 500 + " eq ''", "nested deeper than 64"),
        ("n" + " add 1" * 700 + " eq 1", "nested deeper than 64"),
        ("flag or flag and flag eq n lt n add n mul (" * 65, "nested deeper than 64"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_filter_is_refused_with_its_cause(shop, condition, problem):
    answer = shop.get("Values", filter=condition)
    assert (answer.status, answer.json["error"]["code"]) == (400, "DQGW0016")
    assert problem in answer.problem


@pytest.mark.parametrize("condition", ["matchesPattern(text, 'a')", "cast(n, Edm.String) eq ''", "n has 1", "n in [1]"])
def test_an_unsupported_expression_gets_501(shop, condition):
    assert shop.get("Values", filter=condition).status == 501


@pytest.mark.parametrize(
    ("query", "matches"),
    [
        ("$filter=text+eq+'O''Neil+%2B+Co'", [1]),
        ("$filter=text%20eq%20'O''Neil%20+%20Co'", [1]),
        ("%24filter=at+eq+2030-02-01T02:00:00+02:00", [2]),
        ("Filter=n%20eq%20@n%20or%20text%20eq%20@unset&@n=2", [2, 4]),
    ],
)
def test_the_spellings_of_a_query_string(shop, query, matches):
    assert shop.get(f"Values?{query}").column("n") == matches


@pytest.mark.parametrize(
    ("order", "numbers"),
    [
        ("n", ALL),
        ("n desc", ALL[::-1]),
        ("amount", [-5, 4, 2, 3, 1]),
        ("amount desc, n desc", [1, 3, 2, 4, -5]),
        ("text asc", [4, 3, 2, -5, 1]),
        ("text desc", [1, -5, 2, 3, 4]),
        ("at desc", [2, 1, -5, 3, 4]),
        ("length(text) desc", [1, 2, -5, 3, 4]),
        ("trim(text)", [4, 3, -5, 1, 2]),
        ("-ratio", [4, 3, 2, 1, -5]),
    ],
)
def test_rows_are_sorted_by_value_with_null_first(shop, order, numbers):
    assert shop.get("Values", orderby=order).column("n") == numbers
    assert shop.get("Values", orderby=order, skip=1, top=3).column("n") == numbers[1:4]
    assert [n for page in shop.pages("Values", 2, orderby=order) for n in page.column("n")] == numbers


@pytest.mark.parametrize(
    ("condition", "count", "most"),
    [
        ("(n eq 7)", 1, 1),
        ("n in (7, 8) and parity eq 'odd'", 1, 2),
        ("n eq 7 or n eq 9", 2, 2),
        ("rest eq 3 and n lt 10", 1, 2),
        ("n ge 2000 and 2010 gt n and n gt 5", 10, 11),
        ("n gt 2490.5", 9, 9),
        ("rest in (1, 2) and n le 15", 5, 5),
        ("n eq 7 and startswith(parity, 'od')", 1, 1),
    ],
)
def test_an_equality_or_a_range_examines_only_its_rows(shop, monkeypatch, condition, count, most):
    def examined():
        seen, candidates = [], scans._candidates
        with monkeypatch.context() as patched:
            patched.setattr(
                scans, "_candidates", lambda *given: (seen.append(row) or row for row in candidates(*given))
            )
            assert len(shop.get("Numbers", filter=condition).column("n")) == count
        return len(seen)

    assert eventually(lambda: 0 < examined() <= most)


ORDERED = {
    "string": ["", "\t", "a", "a b", "ab", "abc", "b", "\U0010ffff", "\U0010ffffa"],
    "decimal": ["-100", "-1.55", "-1.5", "-1", "0", "1", "1.5", "1.55", "10", "1" + "0" * 30],
    "double": ["-INF", "-1.5", "0", "1e-3", "INF"],
    "date": ["2029-12-31", "2030-01-01", "2030-01-02"],
    "dateTime": ["2030-01-01T00:00:00Z", "2030-01-01T00:00:00.5Z", "2030-01-01T12:00:00Z", "2030-01-02T00:00:00Z"],
}


def test_a_range_of_the_first_column_has_the_rows_that_a_scan_finds(tmp_path):
    source = "".join(f"create relation {type}s(v as xs:{type}?);" for type in ORDERED)
    with serving(f"{source} create service shop read {'s, '.join(ORDERED)}s;", tmp_path) as shop:
        shop.app.change(add={f"{type}s": [{"v": v} for v in (None, *values)] for type, values in ORDERED.items()})
        shop.app.change(add={"doubles": [{"v": "NaN"}]})
        for type, values in (ORDERED | {"date": ORDERED["date"] + ORDERED["dateTime"]}).items():
            literals = [f"'{value}'" if type == "string" else value for value in values] + ["null"]
            forms = ["v lt {}", "v le {}", "v gt {}", "v ge {}", *["startswith(v, {})"] * (type == "string")]
            for condition in (form.format(literal) for form in forms for literal in literals):
                ranged = [v for page in shop.pages(f"{type}s", 4, filter=condition) for v in page.column("v")]
                assert ranged == shop.get(f"{type}s", filter=f"{condition} or false").column("v"), condition


def random_condition(chance, depth):
    """A filter for `Numbers`, and the set of the numbers that pass it."""
    if depth and chance.random() < 0.8:
        (left, some), (right, others) = (random_condition(chance, depth - 1) for _ in range(2))
        return chance.choice([(f"({left} and {right})", some & others), (f"({left} or {right})", some | others)])
    n, rest, parity = chance.randrange(30), chance.randrange(8), chance.randrange(2)
    text, numbers = chance.choice(
        [
            (f"n in ({n}, {rest})", {n, rest}),
            (f"n lt {n}", range(n)),
            (f"n ge {n}", range(n, 2500)),
            (f"rest eq {rest}", range(rest, 2500, 7) if rest < 7 else ()),
            (f"parity eq '{('even', 'odd')[parity]}'", range(parity, 2500, 2)),
        ]
    )
    return text, set(numbers)


def test_random_filters_give_the_same_rows_by_any_index_and_on_any_page(shop):
    chance = random.Random(1)
    for _ in range(25):
        condition, numbers = random_condition(chance, 2)
        order, key = chance.choice([("n", None), ("rest", lambda n: (n % 7, n)), ("n desc", lambda n: -n)])
        pages = shop.pages("Numbers", len(numbers) // 3 + 1, filter=condition, orderby=order, select="n")
        assert [n for page in pages for n in page.column("n")] == sorted(numbers, key=key), condition
