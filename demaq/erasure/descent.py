"""Finds what stems from a slice, also through messages that are in no history."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from topology.erasure.notices import ERASURE
from topology.messages.lineage import Guess, find_parents
from topology.model.application import Application
from topology.model.graph import affected_queues

_TABLES = """
CREATE TABLE descendants (id TEXT UNIQUE);
CREATE TABLE sources (cause TEXT, queue TEXT, PRIMARY KEY (cause, queue)) WITHOUT ROWID;
CREATE TABLE links (id TEXT PRIMARY KEY, ancestor TEXT) WITHOUT ROWID;
CREATE INDEX links_by_ancestor ON links (ancestor);
CREATE TABLE undecided (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE others (id TEXT PRIMARY KEY) WITHOUT ROWID;
"""
_FOLLOW = f"""
WITH RECURSIVE reached (id) AS (
    SELECT id FROM roots UNION SELECT id FROM descendants
    UNION SELECT facts.id FROM reached JOIN facts ON facts.parent = reached.id
    UNION SELECT facts.id FROM reached JOIN facts ON facts.about = reached.id
    UNION SELECT facts.id FROM reached JOIN facts ON facts.cause = reached.id
    UNION SELECT links.id FROM reached JOIN links ON links.ancestor = reached.id
)
INSERT OR IGNORE INTO descendants SELECT id FROM reached;
INSERT OR IGNORE INTO sources SELECT cause, queue FROM facts
WHERE cause != '' AND cause NOT LIKE '{ERASURE}%' AND id IN descendants;
"""
_OTHERS = """
WITH RECURSIVE theirs (id) AS (
    SELECT id FROM others
    UNION SELECT id FROM facts WHERE has_other_key AND id IN descendants AND id NOT IN roots
    UNION SELECT facts.id FROM theirs JOIN facts ON facts.parent = theirs.id WHERE facts.id NOT IN roots
    UNION SELECT facts.id FROM theirs JOIN facts ON facts.about = theirs.id WHERE facts.id NOT IN roots
    UNION SELECT links.id FROM theirs JOIN links ON links.ancestor = theirs.id WHERE links.id NOT IN roots
)
INSERT OR IGNORE INTO others SELECT id FROM theirs
"""
_ORPHANS = """
SELECT cause, id, parent, source, visited, holds_key FROM facts AS orphan
WHERE ({}) AND parent NOT IN ('', cause) AND NOT EXISTS (SELECT 1 FROM facts WHERE id = orphan.parent)
    AND NOT EXISTS (SELECT 1 FROM links WHERE id = orphan.parent)
ORDER BY cause
"""
_MAY_DESCEND = "cause IN (SELECT cause FROM sources) AND cause NOT IN descendants AND id NOT IN descendants"
_MAY_BE_OTHERS = """
cause IN (SELECT cause FROM facts WHERE id IN others) AND id IN descendants AND id NOT IN others AND id NOT IN roots
"""
_QUEUES_OF_DESCENDANTS = "SELECT queue FROM sources WHERE cause = ?"
_QUEUES_OF_OTHERS = "SELECT DISTINCT queue FROM facts WHERE cause = ? AND +id IN others"
_GUESSES, _GUESSES_FOR_EACH_MESSAGE = 2000, 100
"""The limit for one cause, which keeps the cost linear in the history."""


class _Orphan(NamedTuple):
    id: str
    parent: str
    source: str
    visited: str
    holds_key: bool


class Descent:
    """A descent fills the table `descendants` from the table `roots`, each message after its ancestors.

    An *orphan* is a message whose parent is not stored. If its cause has led to the slice without being in it, the
    orphan may be a descendant or a sibling, and its parent's id is looked for among the ids that the known messages
    can have led to. If that fails, it counts as a descendant if it holds the key, or if its cause has led to no other
    slice of the slicing. Any other is listed in the table `undecided`.

    One customer's message can set off work for another, as when a cancellation promotes the next on a waiting list.
    The table `others` lists the descendants with another key, and what stems or may stem from them.
    """

    def __init__(self, scratch: sqlite3.Connection, application: Application) -> None:
        self._scratch = scratch
        self._application = application
        self._affected = cache(partial(affected_queues, application))
        self._responses = {queue.response for queue in application.queues.values()}
        scratch.executescript(_TABLES)

    def follow(self) -> None:
        """Brings the descendants and the others up to date with the latest census."""
        scratch = self._scratch
        scratch.executescript(f"DELETE FROM undecided; {_FOLLOW}")
        changes = scratch.total_changes
        for cause, orphans in self._untraced(_MAY_DESCEND, _QUEUES_OF_DESCENDANTS):
            is_shared = scratch.execute("SELECT 1 FROM facts WHERE cause = ? AND has_other_key", [cause]).fetchone()
            for orphan in orphans:
                table = "undecided" if is_shared and not orphan.holds_key else "descendants"
                scratch.execute(f"INSERT OR IGNORE INTO {table} VALUES (?)", [orphan.id])
        if scratch.total_changes != changes:
            scratch.executescript(_FOLLOW)
        scratch.execute(_OTHERS)
        for _, orphans in self._untraced(_MAY_BE_OTHERS, _QUEUES_OF_OTHERS):
            scratch.executemany("INSERT OR IGNORE INTO others VALUES (?)", [(orphan.id,) for orphan in orphans])
        scratch.execute(_OTHERS)

    def _untraced(self, condition: str, queues_of_cause: str) -> Iterator[tuple[str, list[_Orphan]]]:
        """Traces the orphans whose way can have led through the queues, and gives the rest of those, by cause."""
        for cause, rows in groupby(self._scratch.execute(_ORPHANS.format(condition)), itemgetter(0)):
            sources = frozenset(queue for (queue,) in self._scratch.execute(queues_of_cause, [cause]))
            if orphans := [orphan for row in rows if self._may_descend(orphan := _Orphan(*row[1:]), sources)]:
                links = self._links(cause, {orphan.parent: orphan.source for orphan in orphans})
                self._scratch.executemany("INSERT OR IGNORE INTO links VALUES (?, ?)", links.items())
                yield cause, [orphan for orphan in orphans if orphan.parent not in links]

    def _may_descend(self, orphan: _Orphan, sources: frozenset[str]) -> bool:
        """Whether its way can have led through one of these queues. A timer and an answer hide the way before them."""
        visited = orphan.visited.split()
        is_whole_way = bool(visited) and visited[0] not in self._responses
        return orphan.source in self._affected(sources) and not (is_whole_way and sources.isdisjoint(visited))

    def _links(self, cause: str, wanted: dict[str, str]) -> dict[str, str]:
        """The nearest known ancestor of each wanted id that has one. `wanted` gives their queues."""
        query = "SELECT id, queue, visited FROM facts WHERE cause = ? ORDER BY sent"
        relatives = self._scratch.execute(query, (cause,)).fetchall()
        known = {cause: next((visited.partition(" ")[0] for _, _, visited in relatives if visited), "")}
        known |= {id: queue for id, queue, _ in relatives} | wanted
        limit = _GUESSES + _GUESSES_FOR_EACH_MESSAGE * len(known)
        found = find_parents(self._application, known, wanted, self._leading_to(frozenset(wanted.values())), limit)
        return _grounded({id: _first(guess).id for id, guess in found.items()}, wanted.keys() - found.keys())

    def _leading_to(self, queues: frozenset[str]) -> list[str]:
        return [name for name in self._application.queues if queues & self._affected(frozenset([name]))]


def _grounded(ancestors: dict[str, str], untraced: Iterable[str]) -> dict[str, str]:
    """The links without those that lead up to an untraced parent, since they tell nothing."""
    children = defaultdict(list)
    for id, ancestor in ancestors.items():
        children[ancestor].append(id)
    lost = [*untraced]
    for id in lost:
        lost += children[id]
    return {id: ancestors[id] for id in ancestors.keys() - lost}


def _first(guess: Guess) -> Guess:
    while guess.parent:
        guess = guess.parent
    return guess
