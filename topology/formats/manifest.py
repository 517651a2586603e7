"""The manifest, by which the data folder of an embedded application says what it holds."""

import msgspec

from topology.formats.fingerprint import ApplicationFingerprint
from topology.formats.plan import Address


class FolderLayout(msgspec.Struct, frozen=True):
    """A folder's layout is all that the rows of its tasks depend on."""

    epoch: str
    tasks: list[Address]
    histories: list[str]
    """The queues that keep a history."""
    fingerprint: ApplicationFingerprint
    home: Address | None = None
    """The task that holds the relations and views, if there are any."""


class Manifest(msgspec.Struct):
    """The manifest names a folder's application and layout, and holds the counters that belong to no task."""

    version: int
    application: str
    layout: FolderLayout
    generation: int = 0
    """Sets the rows of the layout apart from those of the next, while that is being written. Versions count it too."""
    unfinished: list[Address] = []
    """The tasks of the next generation that may have rows."""
    outbox_number: int = 0
    clock_offset: int = 0
    """How far `advance` has moved the clock, which never goes back."""
    inputs: dict[str, str] | None = None
    """Once the folder has been connected to Kafka: the topics that it then read, each with its queue."""
    outbox_renames: dict[str, str] = {}
    """The new name of each queue that the last migration has renamed, until the outboxes have been rewritten."""
