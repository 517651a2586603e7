"""The checkpoint that a worker keeps in each task's store, and the record that ends a transaction in the rows topic."""

import msgspec

ROWS_COMMIT_KEY = b"commit"
"""The key of each `RowsCommit`. It has no NUL, so it is no row's key."""


class Checkpoint(msgspec.Struct):
    """A checkpoint says how much of its changelog a store holds. It is written in one batch with the rows."""

    version: int
    incarnation: str
    """The incarnation of the deployment, whose topics the offsets refer to."""
    offsets: dict[str, int]
    """The next offset to read in each changelog topic."""
    time: int
    """The store holds all that was committed before this time."""
    origin: str = ""
    """The first incarnation of the deployment."""


class RowsCommit(msgspec.Struct, array_like=True, frozen=True):
    """A rows commit ends a transaction in the rows topic, and lets a replica tell whether it has read all of it."""

    previous: int
    """The offset behind the commit record before it."""
    rows: int
    """The number of records that the transaction has written before this one."""
    end: int
    """The end of the topic that the transaction's progress states. A migration says 0."""
    generation: int
    """That of the deployment, in case its record is lost."""
