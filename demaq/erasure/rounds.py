"""Erases a slice in rounds of finding and removing, until a round finds nothing."""

import sqlite3
from collections.abc import Iterator

from demaq.client.interface import ApplicationClient
from demaq.client.storage import Storage
from demaq.erasure.census import Census
from demaq.erasure.facts import Inspector
from demaq.erasure.keys import SliceKey
from demaq.erasure.report import EraseRequest, Erasure
from demaq.erasure.rows import spared_rows
from demaq.erasure.tally import Tally
from demaq.erasure.verdicts import Verdicts
from dqlang.errors import Error, suggestion
from topology.erasure.holdings import Holding, Location, StoreKind
from topology.erasure.redaction import Redactor
from topology.migration.scratch import scratch_database
from topology.model.application import Application
from topology.units import SECOND, as_datetime, wall_clock

MAX_ROUNDS = 50
_ROUNDS_FOR_ALL = 2
"""These rounds take every message with the key. Later ones leave what has been sent since, so that the rounds end."""
_ROUNDS_OF_WAITING = 10
"""In these rounds, the erasure waits for the messages that were sent before it, and for its notices."""


def erase(client: ApplicationClient, request: EraseRequest) -> Erasure:
    """Raises an `Error` unless all that it has found is removed. After an error, running it again finishes the job."""
    _check(request, client.application)
    with client.open_storage() as storage, scratch_database() as scratch:
        rounds = _Rounds(client, storage, scratch, request)
        rounds.survey()
        if not request.dry_run:
            rounds.run()
        removed, spared = rounds.tally.removed(), rounds.tally.spared()
        left = [entry for entry in rounds.tally.left() if storage.has_output_topics or entry.reason != "output-topic"]
    gone_by = None
    if not request.dry_run:
        client.purge()
        seconds = storage.purge_seconds
        if any(entry.reason == "notice" for entry in spared):  # They hold removed rows, which a later purge takes.
            seconds = max(seconds, client.application.limits.erase_seconds)
        gone_by = as_datetime(wall_clock() + round(seconds * SECOND))
    spared += spared_rows(client, request.key, is_done=not request.dry_run)
    return Erasure(removed, spared, left, request.dry_run, gone_by)


class _Rounds:
    def __init__(
        self, client: ApplicationClient, storage: Storage, scratch: sqlite3.Connection, request: EraseRequest
    ) -> None:
        application, key = client.application, SliceKey(client.compiled, request.slicing, request.key)
        self._client = client
        self._storage = storage
        self._began = client.now()
        self._census = Census(scratch, Inspector(application, key, frozenset(request.keep)), request.slicing)
        self._verdicts = Verdicts(scratch, self._census, application, request)
        self.tally = Tally(scratch, application)
        self._unknown_queues = set(request.keep) - application.queues.keys()
        """The names to keep that have yet to turn out to be those of dynamic queues."""

    def survey(self, until: int | None = None) -> None:
        self._census.take(self._holdings)
        for name in sorted(self._unknown_queues):
            self._client.application.queue(name)
        self._verdicts.judge(until)
        self.tally.count_round()

    def run(self) -> None:
        """Goes on from the first survey."""
        try:
            self._storage.require_workers()
        except Error as error:
            raise Error(f"{error}, so nothing has been erased; start the workers, and run this again") from None
        try:
            self._repeat()
        except Error as error:
            raise Error(f"{error}; the erasure is not complete, so run it again") from None

    def _repeat(self) -> None:
        storage, verdicts, until = self._storage, self._verdicts, None
        self._remove()
        for number in range(2, MAX_ROUNDS + 1):
            self.survey(until)
            if number == _ROUNDS_FOR_ALL:
                until = self._client.now()
            if verdicts.has_work:
                self._remove()
            elif not (number <= _ROUNDS_OF_WAITING and verdicts.awaits_rules(self._began) and storage.catch_up()):
                return
        raise Error(f"rules still make messages of the slice after {MAX_ROUNDS} rounds")

    def _remove(self) -> None:
        for ids in self._verdicts.replies():
            self._client.erase_replies(ids)
        for removal in self._verdicts.removals():
            self._storage.remove(removal, Redactor(self._verdicts.is_erased))
        self._storage.settle()

    def _holdings(self) -> Iterator[Holding]:
        """The kept replies come last, since a message that is seen under way may have become one by then."""
        for location, item in self._storage.holdings():
            if isinstance(item, str):
                self._unknown_queues.discard(item)
            yield location, item
        for reply in self._client.kept_replies():
            yield Location(StoreKind.REPLIES, None, reply.queue, reply.id.encode()), reply


def _check(request: EraseRequest, application: Application) -> None:
    name, slicings = request.slicing, application.slicings
    if queue := application.queues.get(name):
        own = " or ".join(queue.slicings + queue.copy_slicings)
        raise Error(f"{name} is a queue, which has no keys" + (f"; name its slicing {own}" if own else ""))
    if name not in slicings:
        raise Error(f"{application.name} has no slicing {name}{suggestion(name, slicings)}")
    if not request.key:
        raise Error("the key is empty, and no slice has that")
    if request.key != request.key.encode(errors="replace").decode():
        raise Error("the key is no UTF-8 text")
    for queue in map(application.holder_of, request.keep):
        if queue.original:
            raise Error(f"{queue.name} is a copy, which stays with its original; keep {queue.original} instead")
