"""The records of the rows topic, which is the home task's changelog for tables and the feed of the replicas.

A record holds one row, or is its tombstone. The rows of each transaction are followed by a `RowsCommit`.
"""

from collections.abc import Iterable, Iterator

import msgspec

from topology.formats.checkpoints import ROWS_COMMIT_KEY, RowsCommit
from topology.formats.codec import Codec
from topology.formats.records import Record
from topology.formats.rows import RowChange
from topology.kafka.reading import Fetched, Reader

_decode_commit = msgspec.msgpack.Decoder(RowsCommit).decode


def row_records(topic: str, codec: Codec, rows: Iterable[RowChange]) -> list[Record]:
    header = codec.header
    return [Record(topic, 0, key, None if value is None else header + value) for key, value in rows]


def commit_record(topic: str, codec: Codec, commit: RowsCommit) -> Record:
    return Record(topic, 0, ROWS_COMMIT_KEY, codec.encode(commit))


def copied_rows(topic: str, codec: Codec, rows: Iterable[RowChange], generation: int) -> Iterator[Record]:
    """The records by which a migration fills a new topic. It may write them in any number of transactions."""
    count = 0
    for row in rows:
        yield from row_records(topic, codec, (row,))
        count += 1
    yield commit_record(topic, codec, RowsCommit(previous=0, rows=count, end=0, generation=generation))


def row_in(record: Fetched, codec: Codec) -> RowChange | None:
    """Gives `None` for a commit record and for a stray."""
    key, value = record.key, record.value
    if key is None or b"\0" not in key:
        return None
    if value is None:
        return (key, None) if key.decode(errors="replace").encode() == key else None
    payload = codec.payload(value)
    return (key, payload) if payload else None


def commit_in(record: Fetched, codec: Codec) -> RowsCommit | None:
    """Gives `None` for a row and for a stray."""
    if record.key != ROWS_COMMIT_KEY or not (payload := codec.payload(record.value or b"")):
        return None
    try:
        return _decode_commit(payload)
    except msgspec.DecodeError:
        return None


def last_commit(reader: Reader, codec: Codec, topic: str, end: int) -> RowsCommit | None:
    """The last commit record below `end`."""
    record = reader.last((topic, 0), end, lambda record: commit_in(record, codec) is not None)
    return commit_in(record, codec) if record else None
