"""Erases a slice in rounds of finding and removing, until a round finds nothing."""

from collections.abc import Iterator
from itertools import chain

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
from topology.erasure.holdings import Holding, Location, Place
from topology.erasure.redaction import Redaction
from topology.migration.scratch import scratch_database
from topology.model.application import Application
from topology.units import SECOND, as_datetime, wall_clock

MAX_ROUNDS = 50
_ROUNDS_FOR_ALL = 2
"""These rounds take every message with the key. Later ones leave what has been sent since, so that the rounds end."""


def erase(client: ApplicationClient, request: EraseRequest) -> Erasure:
    """Raises an `Error` unless all that it has found is removed. After an error, running it again finishes the job."""
    application = client.application
    _check(request, application)
    key = SliceKey(client.compiled, request.slicing, request.key)
    with client.open_storage() as storage, scratch_database() as scratch:
        census = Census(scratch, Inspector(application, key, frozenset(request.keep)))
        verdicts, tally = Verdicts(scratch, census, application, request), Tally(scratch, application)

        def survey(holdings: Iterator[Holding], until: int | None) -> None:
            census.take(chain(_kept_replies(client), holdings))
            verdicts.judge(until)
            tally.count_round()

        survey(_checking_kept_queues(storage.holdings(), request, application), None)
        if not request.dry_run:
            _require_workers(storage)
            try:
                until = None
                for number in range(1, MAX_ROUNDS + 1):
                    _remove(client, storage, verdicts)
                    until = client.now() if number == _ROUNDS_FOR_ALL else until
                    survey(storage.holdings(), until)
                    if not verdicts.has_work:
                        break
                else:
                    raise Error(f"rules still make messages of the slice after {MAX_ROUNDS} rounds")
            except Error as error:
                raise Error(f"{error}; the erasure is not complete, so run it again") from None
        removed, spared, left = tally.removed(), tally.spared(), list(tally.left())
    spared += spared_rows(client, request.key, is_done=not request.dry_run)
    if request.dry_run:
        return Erasure(removed, spared, left, dry_run=True, gone_by=None)
    client.purge()
    gone_by = wall_clock() + round(storage.purge_seconds * SECOND)
    return Erasure(removed, spared, left, dry_run=False, gone_by=as_datetime(gone_by))


def _remove(client: ApplicationClient, storage: Storage, verdicts: Verdicts) -> None:
    for ids in verdicts.replies():
        client.erase_replies(ids)
    for removal in verdicts.removals():
        storage.remove(removal, Redaction(verdicts.is_erased))
    storage.settle()


def _require_workers(storage: Storage) -> None:
    try:
        storage.require_workers()
    except Error as error:
        raise Error(f"{error}, so nothing has been erased; start the workers, and run this again") from None


def _kept_replies(client: ApplicationClient) -> Iterator[Holding]:
    return ((Location(Place.REPLIES, None, reply.queue, reply.id.encode()), reply) for reply in client.kept_replies())


def _check(request: EraseRequest, application: Application) -> None:
    name, slicings = request.slicing, application.slicings
    if name in application.queues:
        own = " or ".join(application.queues[name].slicings + application.queues[name].copy_slicings)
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


def _checking_kept_queues(
    holdings: Iterator[Holding], request: EraseRequest, application: Application
) -> Iterator[Holding]:
    """A name that is not declared has to be that of a dynamic queue, which only the holdings can tell."""
    unknown = set(request.keep) - application.queues.keys()
    for location, item in holdings:
        if isinstance(item, str):
            unknown.discard(item)
        yield location, item
    for name in sorted(unknown):
        application.queue(name)
