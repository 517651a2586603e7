"""Views under random changes, fills and restarts, against their definitions in plain Python."""

import math
import random
from collections import Counter, defaultdict
from decimal import Decimal
from fractions import Fraction
from itertools import product
from types import SimpleNamespace

import pytest

from tests.dqlang.views.harness import opened

RELATIONS = """
create queue in kind incoming mode persistent;
create relation A(x as xs:integer, y as xs:integer);
create relation B(x as xs:integer, y as xs:integer);
create relation H(x as xs:integer := /a/@x, y as xs:integer := /a/@y) from in;
create relation O(x as xs:integer?, y as xs:decimal?);
create relation D(x as xs:integer, y as xs:double?);
"""
SMALL, THIRD = range(4), Decimal("0.333333333333333333")
DOMAINS = {
    "A": (SMALL, SMALL),
    "B": (SMALL, SMALL),
    "H": (range(3), range(3)),
    "O": ([None, 0, 1], [None, 1, Decimal("1.5"), THIRD, THIRD + Decimal("1e-19")]),
    "D": (range(2), [None, 1.0, 1.5, 1 / 3, 1e16, -1e16, math.inf]),
}
FAILS = object()


def eq(left, right):
    if left is None or right is None:
        return False
    return float(left) == float(right) if float in (type(left), type(right)) else left == right


def grouped(matches, *functions):
    groups = defaultdict(list)
    for *key, value in matches:
        groups[tuple(key)] += [value]
    present = {key: [value for value in values if value is not None] for key, values in groups.items()}
    return [(*key, *(f(groups[key] if f is len else present[key]) for f in functions)) for key in groups]


def least(values):
    return min(values, default=None)


def greatest(values):
    return max(values, default=None)


def exact(values):
    return math.inf if math.inf in values else float(sum(map(Fraction, values)))


def fixpoint(rule):
    rows = set()
    while (derived := {row for row in rule(rows) if row[0] is not FAILS}) != rows:
        rows = derived
    return rule(rows)


def parity(r):
    def rule(known):
        longer = [(1 - odd, x, z) for odd, x, y in known for w, z in r.A if w == y and (z, z) not in r.B]
        return [(1, x, y) for x, y in r.A] + longer

    return [(x, y) for odd, x, y in fixpoint(rule) if not odd]


# The last view is V. A failed match is `FAILS` with its rows.
CASES = {
    "V($x, $z) :- A($x, $y), A($y, $z), B($z, _)": lambda r: [
        (x, z) for (x, y), (w, z), (v, _) in product(r.A, r.A, r.B) if y == w and v == z
    ],
    "V($x) :- A($x, $x); V($x) :- B($x, $y), A($y, $x) where $x ne $y; V(x := 7) :- H(1, _)": lambda r: (
        [(x,) for x, y in r.A if x == y]
        + [(x,) for x, y in r.B if (y, x) in r.A and x != y]
        + [(7,) for x, _ in r.H if x == 1]
    ),
    "V($x, $y) :- A($x, $y), not B($x, _), not H($y, $x), not A($y + 1, 0)": lambda r: [
        (x, y) for x, y in r.A if all(x != v for v, _ in r.B) and (y, x) not in r.H and (y + 1, 0) not in r.A
    ],
    "V(n := 1) :- not A(0, 0), not H(1, _); V(n := 2) :- not O(_, _)": lambda r: (
        [(1,)] * ((0, 0) not in r.A and all(x != 1 for x, _ in r.H)) + [(2,)] * (not r.O)
    ),
    "V($x, $z) :- A($x, $y), B(3 - $x, $z), A(2 * $z, $w) where $w - 1 eq $y": lambda r: [
        (x, z) for (x, y), (u, z), (v, w) in product(r.A, r.B, r.A) if u == 3 - x and v == 2 * z and w - 1 == y
    ],
    "V($x, $y) :- O($x, $y), not O($y, _), not A($x, $x)": lambda r: [
        (x, y) for x, y in r.O if not any(eq(y, v) for v, _ in r.O) and (x, x) not in r.A
    ],
    "V($x, n := $v + 1) :- O($x, $v), A($v, _), O(_, $v)": lambda r: [
        (x, v + 1) for x, v in r.O if any(eq(v, a) for a, _ in r.A)
    ],
    "V($x, $v) :- O(_, $v), D($x, $v)": lambda r: [(x, v) for (_, v), (x, d) in product(r.O, r.D) if eq(v, d)],
    "V($x, $d) :- D($x, $d), not O(_, $d)": lambda r: [(x, d) for x, d in r.D if not any(eq(v, d) for _, v in r.O)],
    "V($v) :- O($x, $v), not D($x, $v)": lambda r: [
        (v,) for x, v in r.O if not any(eq(x, w) and eq(v, d) for w, d in r.D)
    ],
    "V($v, $d) :- O($x, $v), D($w, $d) where $v = $d where not($x ge $w) or empty($v)": lambda r: [
        (v, d) for (x, v), (w, d) in product(r.O, r.D) if eq(v, d) and (x is None or x < w)
    ],
    "V($q) :- A($x, $y), H($y, $z) where $x ne 1 let $q := $x idiv $z where $q lt 3": lambda r: [
        (x // z,) if z else (FAILS, x, y)
        for (x, y), (w, z) in product(r.A, r.H)
        if y == w and x != 1 and (not z or x // z < 3)
    ],
    "V($x, $z) :- A($x, $y), B(3 idiv $x, $z), B($y, $z) where $z ne 2": lambda r: [
        (x, z) if x else (FAILS, y, v, z)
        for (x, y), (v, z) in product(r.A, r.B)
        if (y, z) in r.B and z != 2 and (not x or v == 3 // x)
    ],
    "V($x) :- A($x, $y), not B($y, 3 idiv $x)": lambda r: [
        (x,) if x else (FAILS, y) for x, y in r.A if not x or (y, 3 // x) not in r.B
    ],
    "V($x, n := count(), s := sum($z), m := max($z), l := min($z + 1)) :- H($x, $y), H($y, $z)": lambda r: grouped(
        [(x, z) for (x, y), (w, z) in product(r.H, r.H) if y == w], len, sum, max, lambda values: min(values) + 1
    ),
    "V($x, m := max($y), l := min($y)) :- O($x, $y)": lambda r: grouped(r.O, greatest, least),
    """T($x, $y, $z) :- A($x, $y), B($y, $z); Top($z, $x, m := max($y)) :- T($x, $y, $z);
    V($z, $x, $y) :- Top($z, $x, $y), T($x, $y, $z)""": lambda r: grouped(
        [(z, x, y) for (x, y), (w, z) in product(r.A, r.B) if y == w], max
    ),
    "V(m := min($x), $y) :- H($x, $y)": lambda r: [row[::-1] for row in grouped([row[::-1] for row in r.H], min)],
    "V($x, m := max($y), s := sum($y), n := count()) :- D($x, $y)": lambda r: grouped(r.D, greatest, exact, len),
    "V(m := max($y)) :- O($x, $y) where exists($x)": lambda r: grouped([(y,) for x, y in r.O if eq(x, x)], greatest),
    "V(n := count(), s := sum($y)) :- A($y, $y), not B($y, _)": lambda r: (
        grouped([(y,) for x, y in r.A if x == y and all(y != v for v, _ in r.B)], len, sum) or [(0, 0)]
    ),
    "V($x, $y) :- A($x, $y); V($x, $z) :- V($x, $y), H($y, $z)": lambda r: fixpoint(
        lambda known: r.A + [(x, z) for x, y in known for w, z in r.H if y == w]
    ),
    "V($x, $y) :- A($x, $y), B(_, $y); V($x, $z) :- V($x, $y), V($y, $z)": lambda r: fixpoint(
        lambda known: (
            [(x, y) for x, y in r.A if any(y == v for _, v in r.B)]
            + [(x, z) for x, y in known for w, z in known if y == w]
        )
    ),
    """Odd($x, $y) :- A($x, $y); Odd($x, $z) :- V($x, $y), A($y, $z), not B($z, $z);
    V($x, $z) :- Odd($x, $y), A($y, $z), not B($z, $z)""": parity,
    "V($x) :- A($x, 0), B($x, _); V(x := $z idiv $y) :- V($x), V($z), H($x, $y), A($x, $z)": lambda r: fixpoint(
        lambda known: (
            [(x,) for x, _ in r.B if (x, 0) in r.A]
            + [
                (z // y,) if y else (FAILS, x, z)
                for (x,), (z,), (w, y) in product(known, known, r.H)
                if w == x and (x, z) in r.A
            ]
        )
    ),
}


class Run:
    """A run changes the relations at random, and knows what the view V should hold."""

    def __init__(self, views, definition, seed):
        self.views, self.definition, self.random = views, definition, random.Random(seed)
        self.held = {name: Counter() for name in DOMAINS if any(name in each.inputs for each in views.strata)}

    def expected(self):
        """The rows, and the failed matches."""
        matches = self.definition(SimpleNamespace(**{name: [*rows.elements()] for name, rows in self.held.items()}))
        return {row for row in matches if row[0] is not FAILS}, Counter(row for row in matches if row[0] is FAILS)

    def step(self):
        weights, adds = defaultdict(dict), self.random.choice([0.2, 0.5, 0.5, 0.8])
        for _ in range(self.random.choice([1, 1, 2, 5, 25])):
            name = self.random.choice(list(self.held))
            row = tuple(map(self.random.choice, DOMAINS[name]))
            wanted = self.random.randint(1, 3 if name == "H" else 1) if self.random.random() < adds else 0
            if row not in weights[name] and wanted != self.held[name][row]:
                weights[name][row], self.held[name][row] = wanted - self.held[name][row], wanted
        changes = self.views.step(weights)
        if self.random.random() < 0.1:
            self.views.restart()
        return changes.get("V", {})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("clauses", CASES)
def test_a_view_follows_its_definition(clauses, seed, tmp_path):
    source = RELATIONS + "".join(f"create view {clause};" for clause in clauses.split(";"))
    with opened(source, tmp_path, is_filled=False, optimize=bool(seed)) as views:
        run = Run(views, CASES[clauses], seed)
        for _ in range(8):
            run.step()
        assert not views.errors
        while not views.fill(run.random.randint(1, 2)):
            run.step()
        rows, failed = run.expected()
        assert views.rows("V") == rows and len(views.codes()) >= failed.total()
        for _ in range(80):
            changes, (old_rows, old_failed), (rows, failed) = run.step(), (rows, failed), run.expected()
            assert views.rows("V") == rows
            assert changes == dict.fromkeys(rows - old_rows, 1) | dict.fromkeys(old_rows - rows, -1)
            assert views.codes() == ["FOAR0001"] * (failed - old_failed).total()
