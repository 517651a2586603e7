"""The reads that are the same whether or not an application runs on the data folder."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import ClassVar

from demaq.client.interface import ApplicationClient, ApplicationProgress, MessageFilter
from topology.formats.messages import Message
from topology.messages.renaming import Renaming
from workers.embedded.folder_reader import FolderReader


class FolderClient(ApplicationClient):
    """A client that reads from the data folder of the embedded log."""

    _WORKERS: ClassVar[int]
    """The number of processes that run the folder's tasks."""

    @abstractmethod
    def _reading(self) -> AbstractContextManager[FolderReader]:
        """A consistent view of the folder."""

    def messages(
        self, name: str, key: str | None = None, condition: MessageFilter | None = None, *, with_bodies: bool = True
    ) -> list[Message]:
        with self._reading() as folder:
            return folder.messages(name, key, condition, with_bodies=with_bodies)

    def retried(self, error_ids: Collection[str]) -> set[str]:
        with self._reading() as folder:
            return folder.retried(error_ids)

    def orphaned_marks(self) -> set[str]:
        return set()  # The tasks have every history at hand, so they notice.

    def kept_replies(self) -> Iterator[Message]:
        with self._reading() as folder:
            yield from map(Renaming.recorded_in(self.catalog.fingerprint).message, folder.kept_replies())

    def progress(self) -> ApplicationProgress:
        with self._reading() as folder:
            tasks = folder.progress()
            return ApplicationProgress(tasks, {task.group: self._WORKERS for task in tasks}, folder.undelivered())
