"""Holds what readers have seen of books.dq against what was sent, and recomputes its views."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from lxml import etree

from tests.ledger.books import EDITIONS, Known
from tests.ledger.checker import Violation
from topology.formats.tables import Version

TABLES = ("Postings", "Limits", "Owns", "Applied", "Funds", "Large", "Breaches", "Controls", "Unowned")
FEEDS = {"largeChanges": ("Large", "account", "funds"), "controlChanges": ("Controls", "parent", "child")}
"""The view and its columns, by the queue that gets its changes."""
_NOTHING = Known()


class Sighting(NamedTuple):
    """A sighting is what has to be remembered of one read, to compare it with the others."""

    version: Version
    batches: int
    moves: frozenset
    limited: frozenset


class Audit:
    """Each check raises `Violation`. A read is a version, with the rows of `TABLES` as sets of tuples."""

    def __init__(self, books):
        self.sightings = defaultdict(list)
        """By reader."""
        self._books = books

    def check_read(self, reader, version, tables, known=_NOTHING):
        """`known` is what a fresh read must show."""
        self._check_steps(tables)
        _check_views(tables, EDITIONS)
        [(batches, _)] = tables["Applied"]
        moves, limited = (frozenset(row[0] for row in tables[name]) for name in ("Postings", "Limits"))
        if batches < known.batch or known.moved - self._books.voids - moves or known.voided & moves:
            raise Violation("fresh read", f"{reader} sees {batches} batches and {sorted(moves)} after {known}")
        earlier, sighting = self.sightings[reader], Sighting(version, batches, moves, limited)
        if earlier and not version.covers(earlier[-1].version):
            raise Violation("time", f"{reader} goes back from {earlier[-1]} to {sighting}")
        if not earlier or earlier[-1] != sighting:
            earlier.append(sighting)

    def check_one_order(self):
        """All readers together have seen one sequence of states."""
        gone = set()
        for before, after in pairwise(sorted(sighting for seen in self.sightings.values() for sighting in seen)):
            gone |= before.moves - after.moves
            goes_on = after.batches >= before.batches and after.limited >= before.limited and not gone & after.moves
            is_ordered = after.version.covers(before.version) and (after.version != before.version or after == before)
            if not (goes_on and is_ordered and gone <= self._books.voids):
                raise Violation("one order", f"{after} cannot follow {before}")

    def check_end(self, tables, edition, notices, limits):
        """`tables` were read after a drain. `limits` are the bodies in that queue's history."""
        books, known = self._books, self._books.known(notices)
        _expect("exactly once", "the number of notices", len(notices), len(books.legs) + len(known.voided))
        postings = _postings(books, books.legs.keys() - known.voided, edition["scale"])
        _expect("exactly once", "Postings", tables["Postings"], postings)
        latest = {(limit.get("account"), int(limit.get("amount"))) for limit in map(etree.fromstring, limits)}
        _expect("exactly once", "Limits", tables["Limits"], latest)
        _expect("exactly once", "Owns", tables["Owns"], set(books.owns[-1]))
        _check_views(tables, [edition])

    def check_changes(self, queue, changes, tables):
        """`changes` are the bodies in the history of one of the `FEEDS`, oldest first."""
        (view, *columns), rows = FEEDS[queue], set()
        for change in map(etree.fromstring, changes):
            row = tuple(map(change.get, columns))
            if (row in rows) != (change.tag == "removed"):
                raise Violation("changes", f"{view} cannot have {change.tag} {row} when it held {sorted(rows)}")
            rows ^= {row}
        _expect("changes", f"the sum of the changes of {view}", rows, {tuple(map(str, row)) for row in tables[view]})

    def check_answers(self, answers):
        """A rule's look-ups see its trigger, the batches before it, and no half of a batch."""
        books, parsed = self._books, [etree.fromstring(answer) for answer in answers]
        _expect("exactly once", "the answers", sorted(answer.get("id") for answer in parsed), sorted(books.questions))
        asked = sorted(int(answer.get("asked")) for answer in parsed)
        _expect("look-up", "the questions that the answers saw", asked, list(range(1, len(parsed) + 1)))
        for answer in parsed:
            (parent, acknowledged), batches = books.questions[answer.get("id")], int(answer.get("batches"))
            if batches < acknowledged:
                raise Violation("look-up", f"{answer.get('id')} saw {batches} of {acknowledged} earlier batches")
            children = sorted(child for above, child in _closure(books.owns[batches]) if above == parent)
            _expect("look-up", f"the answer to {answer.get('id')}", (answer.text or "").split(), children)

    def _check_steps(self, tables):
        books, moves = self._books, {move for move, *_ in tables["Postings"]}
        if all(tables["Postings"] != _postings(books, moves, edition["scale"]) for edition in EDITIONS):
            raise Violation("whole steps", f"a debit and its credit show apart in {sorted(tables['Postings'])}")
        if len(dict(tables["Limits"])) != len(tables["Limits"]):
            raise Violation("whole steps", f"a limit shows beside its successor in {sorted(tables['Limits'])}")
        _expect("whole steps", "the number of rows in Applied", len(tables["Applied"]), 1)
        [(batches, total)] = tables["Applied"]
        _expect("whole steps", f"the sum of {batches} stamps", total, sum(range(batches + 1)))
        _expect("whole steps", f"Owns after {batches} batches", tables["Owns"], set(books.owns[batches]))


def _check_views(tables, editions):
    funds, controls = Counter(), _closure(tables["Owns"])
    for _, account, amount in tables["Postings"]:
        funds[account] += amount
    recomputed = {
        "Funds": set(funds.items()),
        "Breaches": {(account,) for account, limit in tables["Limits"] if account in funds and funds[account] > limit},
        "Controls": controls,
        "Unowned": {(account,) for account in funds.keys() - {child for _, child in controls}},
    }
    for name, rows in recomputed.items():
        _expect("view", name, tables[name], rows)
    large = [{row for row in funds.items() if row[1] > edition["large"]} for edition in editions]
    if tables["Large"] not in large:
        raise Violation("view", f"Large: expected one of {large}, but found {tables['Large']}")


def _postings(books, moves, scale):
    return {(move, account, scale * amount) for move in moves for account, amount in books.legs[move]}


def _closure(edges):
    paths = set(edges)
    while longer := {(first, last) for first, end in paths for start, last in edges if end == start} - paths:
        paths |= longer
    return paths


def _expect(guarantee, what, found, expected):
    if found != expected:
        raise Violation(guarantee, f"{what}: expected {expected}, but found {found}")
