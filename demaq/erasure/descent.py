"""Finds what stems from a slice, also through messages that are in no history."""

import sqlite3
from collections.abc import Iterator
from functools import cache, partial

from demaq.erasure.facts import Fact, Role
from topology.erasure.notices import ERASURE
from topology.messages.lineage import Guess, find_parents
from topology.model.application import Application
from topology.model.graph import affected_queues

_TABLES = """
CREATE TABLE descendants (id TEXT UNIQUE);
CREATE TABLE sources (cause TEXT, queue TEXT, PRIMARY KEY (cause, queue)) WITHOUT ROWID;
CREATE TABLE undecided (id TEXT PRIMARY KEY) WITHOUT ROWID;
"""
_FOLLOW = f"""
WITH RECURSIVE reached (id) AS (
    SELECT id FROM roots UNION SELECT id FROM descendants
    UNION SELECT facts.id FROM reached JOIN facts ON facts.parent = reached.id
    UNION SELECT facts.id FROM reached JOIN facts ON facts.about = reached.id
    UNION SELECT facts.id FROM reached JOIN facts ON facts.cause = reached.id
)
INSERT OR IGNORE INTO descendants SELECT id FROM reached;
INSERT OR IGNORE INTO sources SELECT cause, queue FROM facts WHERE cause NOT IN ('', '{ERASURE}') AND id IN descendants;
"""
_ORPHANS = """
SELECT id, parent, source, holds_key FROM facts AS orphan
WHERE cause = ? AND parent NOT IN ('', cause) AND id NOT IN descendants
    AND NOT EXISTS (SELECT 1 FROM facts WHERE id = orphan.parent)
"""
_GUESSES, _GUESSES_FOR_EACH_MESSAGE = 2000, 100
"""The limit for one cause, which keeps the cost linear in the history."""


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
        scratch.executescript(_TABLES)

    def follow(self) -> None:
        self._scratch.executescript(_FOLLOW)

    def find_links(self) -> Iterator[Fact]:
        """Gives a fact for each parent that is not stored, with its nearest known ancestor. Call `follow` next."""
        scratch = self._scratch
        scratch.execute("DELETE FROM undecided")
        for (cause,) in scratch.execute("SELECT DISTINCT cause FROM sources WHERE cause NOT IN descendants"):
            if orphans := scratch.execute(_ORPHANS, (cause,)).fetchall():
                sources = scratch.execute("SELECT queue FROM sources WHERE cause = ?", (cause,))
                affected = self._affected(frozenset(queue for (queue,) in sources))
                yield from self._links(cause, [orphan for orphan in orphans if orphan[2] in affected])

    def _links(self, cause: str, orphans: list[tuple[str, str, str, bool]]) -> Iterator[Fact]:
        if not orphans:
            return
        query = "SELECT id, queue, origin, has_other_key FROM facts WHERE cause = ? ORDER BY sent"
        relatives = self._scratch.execute(query, (cause,)).fetchall()
        wanted = {parent: source for _, parent, source, _ in orphans}
        known = {cause: next((origin for _, _, origin, _ in relatives if origin), "")}
        known |= {id: queue for id, queue, _, _ in relatives} | wanted
        sources = set(wanted.values())
        through = [queue for queue in self._application.queues if sources & self._affected(frozenset([queue]))]
        limit = _GUESSES + _GUESSES_FOR_EACH_MESSAGE * len(known)
        found = find_parents(self._application, known, wanted, through, limit)
        yield from (Fact(Role.NAMED, "history", id, guess.queue, _first(guess).id) for id, guess in found.items())
        is_shared = any(has_other_key for *_, has_other_key in relatives)
        for id, parent, _, holds_key in orphans:
            if parent not in found:
                table = "undecided" if is_shared and not holds_key else "descendants"
                self._scratch.execute(f"INSERT OR IGNORE INTO {table} VALUES (?)", (id,))


def _first(guess: Guess) -> Guess:
    while guess.parent:
        guess = guess.parent
    return guess
