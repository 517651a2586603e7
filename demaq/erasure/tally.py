"""Counts, over all rounds of an erasure, what it removes, what it spares, and what has left Demaq before."""

import sqlite3
from collections.abc import Iterator

from demaq.erasure.facts import Role
from demaq.erasure.report import ErasureEntry, Reason
from dqlang.ast import QueueKind
from topology.model.application import Application, Queue
from topology.model.graph import affected_queues

_TABLES = """
CREATE TABLE removed (queue TEXT, place TEXT, id TEXT, reason TEXT, PRIMARY KEY (queue, place, id)) WITHOUT ROWID;
CREATE TABLE outgoing (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE sent (queue TEXT, id TEXT, PRIMARY KEY (queue, id)) WITHOUT ROWID;
CREATE TABLE ancestors (id TEXT PRIMARY KEY) WITHOUT ROWID;
"""
_ROUND = """
INSERT OR IGNORE INTO removed
    SELECT queue, place, id, reason FROM to_remove WHERE place != 'sent'
    UNION ALL SELECT queue, place, id, reason FROM to_redact
    UNION ALL SELECT queue, place, id, reason FROM to_forget
    UNION ALL SELECT queue, place, id, reason FROM to_destroy;
INSERT OR IGNORE INTO sent SELECT queue, id FROM held
    WHERE place IN ('history', 'sent', 'reply') AND queue IN outgoing AND id IN descendants
        AND id NOT IN (SELECT id FROM held WHERE place = 'outbox');
WITH RECURSIVE above (id) AS (
    SELECT cause FROM sources UNION SELECT parent FROM facts WHERE id IN roots
    UNION SELECT facts.parent FROM above JOIN facts USING (id)
)
INSERT OR IGNORE INTO ancestors SELECT id FROM above;
"""
_REMOVED = "SELECT queue, place, reason, count(*) FROM removed GROUP BY 1, 2, 3"
_SPARED = f"""
SELECT queue, place, CASE
    WHEN role = {Role.NOTICE} THEN 'notice'
    WHEN id IN descendants THEN CASE
        WHEN id IN kept THEN 'kept'
        WHEN id IN others THEN 'derived-in-other-slice'
        WHEN could_return THEN 'could-return'
        ELSE 'derived' END
    WHEN holds_key AND could_return AND place = 'waiting' THEN 'unprocessed'
    WHEN id IN ancestors THEN 'origin'
    WHEN id IN undecided THEN 'undecided'
    WHEN holds_key OR role = {Role.DYNAMIC_QUEUE} THEN 'holds-key' END AS why, count(DISTINCT id)
FROM facts
WHERE role IN ({Role.HELD}, {Role.NOTICE}, {Role.DYNAMIC_QUEUE}) AND place != 'sent' AND why IS NOT NULL
    AND (role = {Role.NOTICE} OR NOT EXISTS (
        SELECT 1 FROM removed WHERE (removed.queue, removed.place, removed.id) = (facts.queue, facts.place, facts.id)))
GROUP BY 1, 2, 3
"""


class Tally:
    """A tally counts each message once for each kind of place, however many tasks or rounds have met it there."""

    def __init__(self, scratch: sqlite3.Connection, application: Application) -> None:
        self._scratch = scratch
        self._application = application
        self._outgoing = [queue for queue in application.queues.values() if queue.kind is QueueKind.OUTGOING]
        scratch.executescript(_TABLES)
        scratch.executemany("INSERT INTO outgoing VALUES (?)", [(queue.name,) for queue in self._outgoing])

    def count_round(self) -> None:
        """Counts the verdicts on the latest census."""
        self._scratch.executescript(_ROUND)

    def removed(self) -> list[ErasureEntry]:
        return [ErasureEntry(*row) for row in self._scratch.execute(_REMOVED)]

    def spared(self) -> list[ErasureEntry]:
        """The messages of the latest census that stay, but have to do with the slice."""
        return [ErasureEntry(*row) for row in self._scratch.execute(_SPARED)]

    def left(self) -> Iterator[ErasureEntry]:
        """An outgoing queue without a history has no count, and is listed if the slice can have led to it."""
        counts = dict(self._scratch.execute("SELECT queue, count(*) FROM sent GROUP BY queue"))
        sources = [queue for (queue,) in self._scratch.execute("SELECT DISTINCT queue FROM sources")]
        affected = affected_queues(self._application, sources)
        for queue in self._outgoing:
            if queue.name in counts if queue.keeps_history else queue.name in affected:
                count = counts[queue.name] if queue.keeps_history else None
                yield ErasureEntry(queue.name, "sent", self._way_out(queue), count)

    def _way_out(self, queue: Queue) -> Reason:
        if queue.has_outbox:
            return "delivery"
        return "reply" if queue.name in self._application.reply_queues else "output-topic"
