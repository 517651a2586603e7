"""The checkpoint that a worker keeps in each task's store."""

import msgspec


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
