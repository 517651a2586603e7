"""Decides, from a census, what an erasure removes next."""

import sqlite3
from collections.abc import Iterator
from itertools import chain, islice

from demaq.erasure.census import Census
from demaq.erasure.descent import Descent
from demaq.erasure.facts import Role
from demaq.erasure.report import EraseRequest
from topology.erasure.holdings import Removal
from topology.erasure.notices import erasure_cause
from topology.model.application import Application

_AT_ONCE = 1000
"""The number of messages in a removal."""

_TABLES = f"""
CREATE TABLE kept_queues (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE roots (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE kept (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE erased (id TEXT PRIMARY KEY, reason TEXT) WITHOUT ROWID;
CREATE TABLE marked (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE closed (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE emptied (name TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE VIEW held AS SELECT * FROM facts WHERE role = {Role.HELD};
CREATE VIEW to_remove AS SELECT held.*, reason FROM held JOIN erased USING (id) WHERE place != 'reply';
CREATE VIEW to_redact AS SELECT facts.*, reason FROM facts JOIN erased USING (id)
    WHERE role = {Role.PACKED} AND holding NOT IN (
        SELECT holding FROM facts WHERE role IN ({Role.HELD}, {Role.NOTICE})
            AND (id IN marked OR id IN kept OR place IN ('outbox', 'sent', 'reply')));
CREATE VIEW to_forget AS SELECT held.*, coalesce(reason, 'derived') AS reason FROM held LEFT JOIN erased USING (id)
    WHERE place = 'reply' AND id NOT IN kept AND (reason IS NOT NULL OR request IN descendants
        OR (request IN (SELECT cause FROM sources) AND (holds_key OR id IN descendants)));
CREATE VIEW to_close AS SELECT DISTINCT id FROM held
    WHERE is_error AND id IN kept AND id IN descendants AND id NOT IN closed AND about NOT IN kept
        AND (has_key OR (shows_key AND id NOT IN others) OR about IN (SELECT id FROM erased));
CREATE VIEW to_destroy AS SELECT *, 'derived' AS reason FROM facts
    WHERE role = {Role.DYNAMIC_QUEUE} AND queue IN emptied AND queue NOT IN kept_queues AND queue NOT IN (
        SELECT queue FROM facts WHERE role IN ({Role.HELD}, {Role.NOTICE}) AND id NOT IN (SELECT id FROM erased));
"""
_ROOTS = f"""
INSERT OR IGNORE INTO roots SELECT id FROM facts AS found
WHERE has_key AND (:until IS NULL OR sent <= :until OR cause IN (SELECT cause FROM sources))
    AND (role != {Role.PACKED} OR NOT EXISTS (SELECT 1 FROM held WHERE id = found.id))
"""
"""A package is text in a body, so it is not believed about a message that is stored itself."""
_KEPT = f"INSERT OR IGNORE INTO kept SELECT id FROM facts WHERE queue IN kept_queues OR role = {Role.NOTICE}"
_ERASED = """
WITH RECURSIVE doomed (id, reason) AS (
    SELECT id, reason FROM erased
    UNION SELECT id, CASE
        WHEN id IN others AND id NOT IN roots THEN 'derived-in-other-slice'
        WHEN is_error THEN 'error'
        WHEN id IN roots THEN 'in-slice'
        WHEN NOT :derived THEN 'could-return'
        ELSE 'derived' END
    FROM facts WHERE id IN descendants AND id NOT IN kept
        AND (id IN roots OR :derived OR (could_return AND shows_key AND id NOT IN others))
    UNION SELECT facts.id, iif(is_error, 'error', doomed.reason) FROM doomed JOIN facts ON facts.about = doomed.id
    WHERE facts.id NOT IN kept
)
INSERT OR IGNORE INTO erased SELECT id, reason FROM doomed
"""
_EMPTIED = """
INSERT OR IGNORE INTO emptied
SELECT :key WHERE :derived UNION SELECT queue FROM facts WHERE :derived AND id IN (SELECT id FROM erased)
"""
_REMOVALS = """
SELECT erased.id, erased.id NOT IN marked, holding FROM descendants JOIN erased USING (id)
    LEFT JOIN facts ON facts.id = erased.id AND role = :held AND place != 'reply'
WHERE (:takes_roots OR erased.id NOT IN roots) AND (holding IS NOT NULL OR erased.id NOT IN marked)
ORDER BY descendants.rowid DESC
"""


class Verdicts:
    """Verdicts are kept by id, which a message shares with its copies and mirrors, and last from round to round.

    The *roots* are the messages that have the key. All else is found through them, so they are removed last, when a
    census shows nothing else to remove. An erasure that was interrupted can therefore be run again.
    """

    def __init__(
        self, scratch: sqlite3.Connection, census: Census, application: Application, request: EraseRequest
    ) -> None:
        self._scratch = scratch
        self._census = census
        self._request = request
        self._descent = Descent(scratch, application)
        scratch.executescript(_TABLES)
        scratch.executemany("INSERT OR IGNORE INTO kept_queues VALUES (?)", zip(request.keep))

    def judge(self, until: int | None) -> None:
        """Judges the latest census. A message that was sent after `until` is new, unless it has a known cause."""
        scratch, parameters = self._scratch, {"derived": self._request.derived, "key": self._request.key}
        scratch.execute(_ROOTS, {"until": until})
        scratch.execute(_KEPT)
        self._descent.follow()
        scratch.execute(_ERASED, parameters)
        scratch.execute(_EMPTIED, parameters)

    def is_erased(self, id: str) -> bool:
        return self._exists("erased WHERE id = ?", id)

    @property
    def has_work(self) -> bool:
        views = ("to_remove", "to_redact", "to_forget", "to_close", "to_destroy", "erased WHERE id NOT IN marked")
        return any(map(self._exists, views))

    def awaits_rules(self, sent_by: int) -> bool:
        """Whether a notice waits, or a message that was sent by that time and whose rules may yet add to the slice."""
        is_awaited = f"role = {Role.NOTICE} OR (role = {Role.HELD} AND could_return AND sent <= ?)"
        return self._exists(f"facts WHERE place = 'waiting' AND ({is_awaited})", sent_by)

    def replies(self) -> Iterator[list[str]]:
        """The ids of the kept replies to forget. They are only a cache, so they go even where their message stays."""
        return self._portions("SELECT DISTINCT id FROM to_forget")

    def removals(self) -> Iterator[Removal]:
        """The removals of this round, the youngest generation first. They count as done once all have been taken."""
        scratch, locations = self._scratch, self._census.locations
        takes_roots = not self._exists("to_remove WHERE id NOT IN roots")
        rows = scratch.execute(_REMOVALS, {"held": Role.HELD, "takes_roots": takes_roots})
        while portion := rows.fetchmany(_AT_ONCE):
            ids = dict.fromkeys(id for id, is_new, _ in portion if is_new)
            removed = [*locations(holding for *_, holding in portion if holding is not None)]
            yield Removal([*ids], removed, cause=erasure_cause(self._request.slicing, self._request.key))
        scratch.execute("INSERT OR IGNORE INTO marked SELECT id FROM erased WHERE ? OR id NOT IN roots", [takes_roots])
        holdings = chain.from_iterable(scratch.execute("SELECT DISTINCT holding FROM to_redact WHERE id IN marked"))
        while redacted := [*locations(islice(holdings, _AT_ONCE))]:
            yield Removal(redacted=redacted)
        yield from (Removal(closed=ids) for ids in self._portions("SELECT id FROM to_close"))
        scratch.execute("INSERT INTO closed SELECT id FROM to_close")
        rows = scratch.execute("SELECT id, holding FROM to_destroy")
        while portion := rows.fetchmany(_AT_ONCE):
            digests, holders = zip(*portion, strict=True)
            yield Removal(removed=[*locations(holders)], dynamic_queues=digests)

    def _portions(self, query: str) -> Iterator[list[str]]:
        rows = self._scratch.execute(query)
        while portion := rows.fetchmany(_AT_ONCE):
            yield [id for (id,) in portion]

    def _exists(self, rows: str, *parameters: object) -> bool:
        return self._scratch.execute(f"SELECT 1 FROM {rows} LIMIT 1", parameters).fetchone() is not None
