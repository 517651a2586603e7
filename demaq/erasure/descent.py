"""Finds what stems from a slice, also through messages that are in no history."""

import sqlite3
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
INSERT OR IGNORE INTO sources SELECT cause, queue FROM facts WHERE cause NOT IN ('', '{ERASURE}') AND id IN descendants;
"""
_ORPHANS = """
SELECT cause, id, parent, source, visited, holds_key FROM facts AS orphan
WHERE cause IN (SELECT cause FROM sources) AND cause NOT IN descendants AND id NOT IN descendants
    AND parent NOT IN ('', cause) AND NOT EXISTS (SELECT 1 FROM facts WHERE id = orphan.parent)
    AND NOT EXISTS (SELECT 1 FROM links WHERE id = orphan.parent)
ORDER BY cause
"""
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
    """

    def __init__(self, scratch: sqlite3.Connection, application: Application) -> None:
        self._scratch = scratch
        self._application = application
        self._affected = cache(partial(affected_queues, application))
        self._responses = {queue.response for queue in application.queues.values()}
        scratch.executescript(_TABLES)

    def follow(self) -> None:
        """Brings the descendants up to date with the latest census."""
        scratch = self._scratch
        scratch.executescript(f"DELETE FROM undecided; {_FOLLOW}")
        changes = scratch.total_changes
        for cause, rows in groupby(scratch.execute(_ORPHANS), itemgetter(0)):
            sources = frozenset(row[0] for row in scratch.execute("SELECT queue FROM sources WHERE cause = ?", [cause]))
            if orphans := [orphan for row in rows if self._may_descend(orphan := _Orphan(*row[1:]), sources)]:
                self._place(cause, orphans)
        if scratch.total_changes != changes:
            scratch.executescript(_FOLLOW)

    def _may_descend(self, orphan: _Orphan, sources: frozenset[str]) -> bool:
        """Whether its way can have led through one of these queues. A timer and an answer hide the way before them."""
        visited = orphan.visited.split()
        is_whole_way = bool(visited) and visited[0] not in self._responses
        return orphan.source in self._affected(sources) and not (is_whole_way and sources.isdisjoint(visited))

    def _place(self, cause: str, orphans: list[_Orphan]) -> None:
        """Links the parent of each orphan to its nearest known ancestor, in the table `links`."""
        query = "SELECT id, queue, visited, has_other_key FROM facts WHERE cause = ? ORDER BY sent"
        relatives = self._scratch.execute(query, (cause,)).fetchall()
        wanted = {orphan.parent: orphan.source for orphan in orphans}
        known = {cause: next((visited.partition(" ")[0] for _, _, visited, _ in relatives if visited), "")}
        known |= {id: queue for id, queue, _, _ in relatives} | wanted
        limit = _GUESSES + _GUESSES_FOR_EACH_MESSAGE * len(known)
        found = find_parents(self._application, known, wanted, self._leading_to(frozenset(wanted.values())), limit)
        links = ((id, _first(guess).id) for id, guess in found.items())
        self._scratch.executemany("INSERT OR IGNORE INTO links VALUES (?, ?)", links)
        is_shared = any(has_other_key for *_, has_other_key in relatives)
        for orphan in orphans:
            if orphan.parent not in found:
                table = "undecided" if is_shared and not orphan.holds_key else "descendants"
                self._scratch.execute(f"INSERT OR IGNORE INTO {table} VALUES (?)", (orphan.id,))

    def _leading_to(self, queues: frozenset[str]) -> list[str]:
        return [name for name in self._application.queues if queues & self._affected(frozenset([name]))]


def _first(guess: Guess) -> Guess:
    while guess.parent:
        guess = guess.parent
    return guess
