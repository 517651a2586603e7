"""The idempotency keys of the last seven days, each with the digest of its body and the outcome of its request."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Protocol

from msgspec import msgpack, structs

from topology.analysis.answering import KEY_SECONDS
from topology.formats.codec import decode_ledger_reply
from topology.formats.messages import Message
from topology.formats.requests import Claim, Outcome, RequestReport
from topology.formats.rows import LedgerRow
from topology.formats.state import ordered, unordered
from topology.units import SECOND
from workers.requests.events import RequestEvent, erasure_report, request_of
from workers.requests.ids import KEYED, marked_id
from workers.store.database import Store

LIFETIME = KEY_SECONDS * SECOND
_FORGOTTEN_AT_ONCE = 1000


def digest_of(message: Message) -> bytes:
    """Covers all that the caller has sent. A SOAP header may be what tells two callers apart."""
    labels = sorted(item for item in message.properties.items() if item[0] != "correlation")
    digest = hashlib.blake2b(msgpack.encode(labels), digest_size=16)
    digest.update(message.body)
    return digest.digest()


def seeded_digest(message: Message) -> bytes:
    """The digest for a key that is recovered from its stored message, which may be from before queries were kept."""
    return digest_of(without_properties(message, "header.", "query.")) + b"seeded"


def without_properties(message: Message, *prefixes: str) -> Message:
    kept = {name: value for name, value in message.properties.items() if not name.startswith(prefixes)}
    return structs.replace(message, properties=kept)


def _reply_row(request: str, queue: str) -> bytes:
    return LedgerRow.REPLY + f"{request} {queue}".encode()


class Rows(Protocol):
    """The key-value store that holds a ledger."""

    def get(self, key: bytes) -> bytes | None: ...

    def set(self, key: bytes, value: bytes | None) -> None: ...

    def keys(self, prefix: bytes, start: bytes) -> Iterator[bytes]:
        """Those under `prefix` from `prefix + start` on, in order, with the prefix cut off."""


class FolderRows:
    """The ledger's rows in a data folder."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, key: bytes) -> bytes | None:
        return self._store.get(LedgerRow.NOTE_PREFIX + key)

    def set(self, key: bytes, value: bytes | None) -> None:
        self._store.overlay[LedgerRow.NOTE_PREFIX + key] = value

    def keys(self, prefix: bytes, start: bytes) -> Iterator[bytes]:
        return (key for key, _ in self._store.scan(LedgerRow.NOTE_PREFIX + prefix, start))


class Ledger:
    """A ledger binds idempotency keys to requests, and keeps their outcomes and replies.

    It holds nothing in memory. One thread at a time may use it.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._forgotten_until = 0

    @property
    def start(self) -> int | None:
        stored = self._rows.get(LedgerRow.START)
        return unordered(stored) if stored else None

    def holder(self, key: str, now: int) -> Claim | None:
        claim = self._claim(key)
        return claim if claim and now < claim.time + LIFETIME else None

    def propose(self, key: str, digest: bytes, now: int) -> Claim:
        """A claim for a key that nobody holds.

        Tasks may know a key from before the ledger's start, and they know it as a message's id. Once those keys have
        expired, each claim gets a new id, so that a key's next use is never taken for its last.
        """
        return Claim(key, digest, key if now < (self.start or 0) + LIFETIME else marked_id(KEYED), now)

    def enter(self, claim: Claim) -> None:
        if not claim.key:
            if self.start is None:
                self._rows.set(LedgerRow.START, ordered(claim.time))
            return
        row = LedgerRow.CLAIM + claim.key.encode()
        if earlier := self._claim(claim.key):
            if claim.time < earlier.time + LIFETIME:
                return
            self._rows.set(LedgerRow.EXPIRY + ordered(earlier.time) + row, None)
        self._add(row, claim, claim.time)

    def record(self, events: Iterable[RequestEvent], now: int, offset: int | None = None) -> None:
        """Keeps what concerns requests with keys. A reply that Kafka holds at `offset` is not copied."""
        for each in events:
            if not (request := request_of(each)).endswith(KEYED):
                continue
            if isinstance(each, RequestReport):
                self._sum_up(each, now)
                for queue in each.erased:
                    self._rows.set(_reply_row(request, queue), None)
            elif self.reply(request, each.queue) is None and each.queue not in self.outcome(request).erased:
                self._add(_reply_row(request, each.queue), each if offset is None else offset, now)

    def outcome(self, request: str) -> Outcome:
        stored = self._rows.get(LedgerRow.OUTCOME + request.encode())
        return msgpack.decode(stored, type=Outcome) if stored else Outcome()

    def reply(self, request: str, queue: str) -> Message | int | None:
        stored = self._rows.get(_reply_row(request, queue))
        return decode_ledger_reply(stored) if stored else None

    def replies(self) -> Iterator[Message]:
        """The replies that it holds itself, as the ledger of a data folder does."""
        for key in self._rows.keys(LedgerRow.REPLY, b""):
            if isinstance(reply := self.reply(*key.decode().split(" ", 1)), Message):
                yield reply

    def erase_replies(self, ids: Collection[str], now: int) -> int:
        """Replaces those of its `replies` by the fact that they were erased, and counts them. Their keys stay."""
        wanted = set(ids)
        reports = [erasure_report(reply) for reply in self.replies() if reply.id in wanted]
        self.record(reports, now)
        return len(reports)

    def forget(self, now: int) -> bool:
        """Removes some of the rows that have expired, and tells whether there were any."""
        # Starting at the last row that was removed skips the tombstones of all that went before.
        expired = list(islice(self._expired(now), _FORGOTTEN_AT_ONCE))
        for key in expired:
            self._rows.set(LedgerRow.EXPIRY + key, None)
            self._rows.set(key[8:], None)
            self._forgotten_until = unordered(key)
        return bool(expired)

    def _expired(self, now: int) -> Iterator[bytes]:
        for key in self._rows.keys(LedgerRow.EXPIRY, ordered(self._forgotten_until)):
            if now < unordered(key) + LIFETIME:
                return
            yield key

    def _claim(self, key: str) -> Claim | None:
        stored = self._rows.get(LedgerRow.CLAIM + key.encode())
        return msgpack.decode(stored, type=Claim) if stored else None

    def _sum_up(self, report: RequestReport, now: int) -> None:
        row, outcome = LedgerRow.OUTCOME + report.request.encode(), self.outcome(report.request)
        outcome.add(report)
        if self._rows.get(row) is None:
            self._add(row, outcome, now)
        else:
            self._rows.set(row, msgpack.encode(outcome))

    def _add(self, row: bytes, value: object, now: int) -> None:
        self._rows.set(row, msgpack.encode(value))
        self._rows.set(LedgerRow.EXPIRY + ordered(now) + row, b"")
        self._forgotten_until = min(self._forgotten_until, now)
