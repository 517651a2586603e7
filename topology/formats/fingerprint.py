"""The fingerprint of an application, which a data folder or a deployment stores beside its messages."""

import msgspec

from dqlang.tables.schema import Column, TableKind


class QueueFingerprint(msgspec.Struct, frozen=True, omit_defaults=True):
    """A queue's fingerprint holds the traits that decide what is stored for it. They are part of a plan's epoch."""

    persistent: bool = False
    has_timers: bool = False
    has_outbox: bool = False
    original: str | None = None
    """The queue that it is a copy of."""
    copy_rules: tuple[str, ...] = ()
    """The rules that a copy triggers in place of its original."""
    is_broadcast: bool = False
    unpacks: tuple[str, ...] = ()


class Digests(msgspec.Struct, frozen=True, tag="canonical"):
    """Digests identify the expressions that put messages into slices, with the values of the variables in them."""

    keys: dict[str, str] = {}
    """One for each slicing and each route."""
    cuts: dict[str, str] = {}
    """One for the `require` of each slicing that has one."""
    variables: dict[str, str] = {}
    """One for each value that a key, a `require` or a `retain` uses, and that is not its variable's default."""


class PrintedDigests(msgspec.Struct, frozen=True, tag="printed"):
    """The digests of format 1 hash printed source. Only an application can be compared with them, not its digests.

    They stay in an upgraded fingerprint until the folder is migrated or a plan is applied.
    """

    slicings: dict[str, str]
    """One for each slicing, over its keys and its `require` together. It misses signatures and prolog settings."""
    keys: dict[str, str] | None = None
    """Like the next two, as in `Digests`. The first release stored none of the three."""
    cuts: dict[str, str] = {}
    variables: dict[str, str] = {}


class StoredSettings(msgspec.Struct, frozen=True):
    """The stored settings tell how long an application keeps messages, and where it takes them from and sends them."""

    retentions: dict[str, tuple[int, int]]
    """The `retain` of each queue that has one, in months and microseconds."""
    classes: tuple[str, ...]
    error_queues: tuple[str, ...]
    inputs: dict[str, str]
    """The input topic of each incoming queue that has one."""
    outputs: tuple[str, ...]
    """The outgoing queues that have an output topic."""
    folders: dict[str, str]
    """The `folder` of each incoming queue that has one, as it is written."""


class TableFingerprint(msgspec.Struct, frozen=True):
    """A table's fingerprint describes a relation or a view. That of a client relation is part of a plan's epoch."""

    kind: TableKind
    columns: tuple[Column, ...]


class RenameRecord(msgspec.Struct, frozen=True):
    """The rename record holds what outlasts a rename, so that the `formerly` clause can be removed."""

    successors: dict[str, str] = {}
    """The present name for each former name of a queue or a class."""
    id_names: dict[str, str] = {}
    """See `id_name`. It leaves out the queues that go by their own names."""
    inputs: dict[str, str] = {}
    """By former name: the input topics that their successors go on reading, while the clause stands."""
    merged_id_names: dict[str, str] = {}
    """By former name, if its successor was stored beside it: the `id_name` for calls to the former path."""

    def id_name(self, queue: str) -> str:
        """The name that goes into the ids by which repetitions are known. It is the first that the queue had."""
        return self.id_names.get(queue, queue)

    def names_of(self, queue: str) -> list[str]:
        """The former names of a queue, and then its present one."""
        return [*(old for old, new in self.successors.items() if new == queue), queue]

    def input_queues(self) -> dict[str, str]:
        """The queue that each of the `inputs` feeds, by topic."""
        return {topic: self.successors[old] for old, topic in self.inputs.items()}


class ApplicationFingerprint(msgspec.Struct, frozen=True):
    """An application's fingerprint holds all that stored messages depend on, so that a change needs no old source."""

    queues: dict[str, QueueFingerprint] = {}
    slicings: tuple[str, ...] = ()
    digests: Digests | PrintedDigests = Digests()
    settings: StoredSettings | None = None
    """The first release did not store them."""
    tables: dict[str, TableFingerprint] = {}
    renames: RenameRecord = RenameRecord()

    @property
    def client_relations(self) -> dict[str, tuple[Column, ...]]:
        return {name: table.columns for name, table in self.tables.items() if table.kind is TableKind.CLIENT}
