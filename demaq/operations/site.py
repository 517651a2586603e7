"""What the operations need of a place where an application runs."""

from collections.abc import Callable, Collection, Generator, Iterable
from typing import Protocol

from topology.fingerprints.catalog import Catalog
from topology.formats.plan import Address
from topology.formats.records import Message, Progress
from topology.messages.validator import Checked
from topology.model.application import Application
from workers.engine.context import TaskContext

Condition = Callable[[Message], bool]

FOLLOW_SECONDS = 0.25


class Site(Protocol):
    is_migrating: bool

    @property
    def catalog(self) -> Catalog:
        """What is stored. The operations that only look go by this."""

    @property
    def application(self) -> Application:
        """The source as it is now, which may differ from the one that stored the messages."""

    @property
    def intake(self) -> TaskContext:
        """The same, compiled with its variables."""

    def now(self) -> int: ...

    def submit(self, messages: Iterable[Checked]) -> None: ...

    def select(self, queue: str, condition: Condition) -> list[Message]:
        """The messages in a queue's history that meet the condition, oldest first."""

    def slice(self, slicing: str, key: str) -> list[Message]: ...

    def follow(self, queues: Collection[str]) -> Generator[list[Message], None, None]:
        """An empty batch once it listens, and then what arrives, at least every `FOLLOW_SECONDS`."""

    def retried(self, error_ids: Collection[str]) -> set[str]:
        """Those of the errors whose retry has run."""

    def orphaned_marks(self) -> set[str]:
        """The errors that still have a retry mark, but have left the history without a task noticing."""

    def progress(self) -> dict[Address, tuple[Progress, int]]:
        """What each task last committed, and how many records wait in its inputs."""

    def workers(self, group: str) -> int:
        """How many processes work for the group."""

    def undelivered(self) -> dict[str, int]:
        """How many messages wait in each outbox."""
