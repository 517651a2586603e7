"""An incoming `feed` queue: each entry of an RSS or Atom feed becomes one message.

A gateway stores nothing. It offers the entries that it has not offered yet, and a task drops those that it has ever
taken, from this gateway or from another; see `EnqueueEntry`.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.ingress import Ingress
from demaq.gateways.core.telemetry import count_received, log
from demaq.gateways.feed.documents import FeedError, SourceEntry, entries_in
from demaq.gateways.feed.entries import Entry, converted, oldest_first
from demaq.gateways.feed.fetching import FeedFetcher
from dqlang.errors import Error
from topology.formats.commands import EnqueueEntry
from topology.formats.messages import derived_id
from topology.messages.validator import from_outside
from topology.portions import portions

_ENTRIES_AT_ONCE = 200
_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_AFTER_SECONDS = 3600
_BACKPRESSURE_SECONDS = 0.25


class FeedWatcher:
    """A feed watcher polls a feed, and offers its new entries, oldest first."""

    def __init__(self, queue: str, fetcher: FeedFetcher, every: float, ingress: Ingress) -> None:
        self.idle_at = -math.inf
        self._queue = queue
        self._fetcher = fetcher
        self._every = every
        self._ingress = ingress
        self._id_name = ingress.client.catalog.fingerprint.renames.id_name(queue)
        self._offered: set[str] = set()
        """The identities in the last document. They are durable, and its `_conditions` hold."""
        self._conditions: Mapping[str, str] = {}

    async def run(self) -> None:
        trouble, retry_seconds = "", _FIRST_RETRY_SECONDS
        try:
            while True:
                try:
                    await self._poll()
                    if trouble:
                        log.info("%s reads its feed again", self._queue)
                    trouble, retry_seconds, pause = "", _FIRST_RETRY_SECONDS, self._every
                except Error as error:  # Of the feed, or of the write to the application.
                    if (reason := self._fetcher.redaction.excerpt(str(error).encode(errors="replace"))) != trouble:
                        log.warning("%s cannot take entries from %s: %s", self._queue, self._fetcher.origin, reason)
                    trouble, pause = reason, min(retry_seconds, self._every)
                    retry_seconds = 2 * pause
                    if isinstance(error, FeedError):
                        pause = max(pause, min(error.seconds, _LONGEST_RETRY_AFTER_SECONDS))
                self.idle_at = math.inf  # A run that ends when it is idle polls once.
                await asyncio.sleep(pause)
        finally:
            await self._fetcher.close()

    async def _poll(self) -> None:
        if (document := await self._fetcher.fetch(self._conditions)) is None:
            return
        present = await in_thread(entries_in, document.data, document.charset)
        new: list[Entry] = []
        for sources in portions([each for each in present if each.identity not in self._offered], _ENTRIES_AT_ONCE):
            new += await in_thread(self._converted, sources, document.base)
        for entries in portions(oldest_first(new), _ENTRIES_AT_ONCE):
            while self._ingress.obstacle:
                await asyncio.sleep(_BACKPRESSURE_SECONDS)
            await in_thread(self._offer, entries)
        self._offered, self._conditions = {each.identity for each in present}, document.conditions

    def _converted(self, sources: Sequence[SourceEntry], base: str) -> list[Entry]:
        entries = (converted(source, base) for source in sources)
        return [entry._replace(body=self._fetcher.redaction.of_document(entry.body)) for entry in entries]

    def _offer(self, entries: Sequence[Entry]) -> None:
        self._ingress.client.submit([self._command(entry) for entry in entries])
        for _ in entries:
            count_received(self._queue, "accepted")

    def _command(self, entry: Entry) -> EnqueueEntry:
        id, size = derived_id(f"feed {self._id_name} {entry.identity}"), len(entry.body)
        is_too_large = size > self._ingress.client.validator.max_bytes
        message = from_outside(self._queue, b"<entry/>" if is_too_large else entry.body, self._ingress.now(), None, id)
        return EnqueueEntry(message, size if is_too_large else 0)
