"""The keys and values of the rows in a store. Those that hold messages or a task's state are encoded by the codec."""

from msgspec import Struct, msgpack

from dqlang.runtime.summaries import Memo
from dqlang.tables.schema import Row


class RowKind:
    """A row's kind is the first byte of its key. The comments say what follows."""

    CHECKPOINT = b"c"  # nothing
    MESSAGE = b"m"  # seqno
    INDEX = b"x"  # see IndexRow
    STATE = b"s"  # a key of the task's state; see StateKind
    INBOX = b"i"  # embedded only: position
    OUTBOX = b"o"  # embedded only: queue, NUL, number
    NOTE = b"n"  # embedded only: a key that a gateway chose
    TABLE = b"t"  # a table's id, and a NUL before each cell of a row
    TABLE_INDEX = b"u"  # a table's id, and a NUL before the index's number, each leading cell and each cell of a row
    TABLE_HEAD = b"v"  # a table's id; see TableHead


class IndexRow:
    """The rows of a list of seqnos. The comments say what follows the prefix, and the value. Seqnos take 8 bytes."""

    HEAD = RowKind.INDEX + b"h"  # the list's name: IndexHead
    DIRECTORY = RowKind.INDEX + b"d"  # the list's name: the highest seqno that each page may hold
    PAGE = RowKind.INDEX + b"p"  # that bound and the list's name: seqnos


IndexHead = tuple[int, bytes, dict[int, Memo]]
"""The size of a list, its newest seqnos, and the memos of its summaries by their digests."""

encode_index_head = msgpack.Encoder().encode
decode_index_head = msgpack.Decoder(IndexHead).decode


RowChange = tuple[bytes, bytes | None]
"""The key of a row, which is its table's id and a NUL before each cell, and its value as MessagePack or `None`."""


def row_key(table_id: str, row: Row) -> bytes:
    return "\0".join((table_id, *row)).encode()


def split_row_key(key: bytes) -> tuple[str, Row]:
    table_id, *cells = key.decode().split("\0")
    return table_id, tuple(cells)


class StoredIndex(Struct, array_like=True):
    """A stored index holds a table's rows again, sorted first by the cells of its leading columns."""

    number: int
    leading: tuple[int, ...]
    is_on_demand: bool
    """Whether a look-up asked for it, and not compiled code."""
    unbuilt_from: bytes | None
    """The key of the table's row at which its build goes on, or `None` if it is built."""


class TableHead(Struct, array_like=True):
    """A table's head holds what a store knows of it beside its rows. Like the indexes, it is in no changelog."""

    size: int = 0
    indexes: list[StoredIndex] = []
    retired: dict[int, bytes] = {}
    """For the number of each index that is being deleted: the key at which that goes on."""


decode_table_head = msgpack.Decoder(TableHead).decode


class LedgerRow:
    """The rows of the ledger of requests. The comments say what follows the first byte, and the value."""

    NOTE_PREFIX = RowKind.NOTE + b"requests\0"
    """Stands before each key in a data folder."""

    START = b"b"  # nothing: the time at which the ledger began
    CLAIM = b"c"  # key: Claim
    OUTCOME = b"o"  # request: Outcome
    REPLY = b"r"  # request and queue: the first reply, or its offset in Kafka
    EXPIRY = b"e"  # time and another row's key: nothing
