"""An application that runs in this process, as the operations see it."""

import threading
from collections import deque
from collections.abc import Collection, Generator

from demaq.operations.site import FOLLOW_SECONDS, Condition
from dqlang.errors import Error
from topology.formats.plan import Address
from topology.formats.records import Message
from workers.embedded.runtime import Embedded
from workers.engine.task import Effects

_MAX_UNREAD_COMMITS = 10_000


class _Follower:
    def __init__(self, queues: Collection[str]) -> None:
        self.queues = queues
        self.unread: deque[list[Message]] = deque(maxlen=_MAX_UNREAD_COMMITS)
        self.arrived = threading.Event()


class EmbeddedSite:
    is_migrating = False

    def __init__(self, runtime: Embedded) -> None:
        self.intake = runtime.intake
        self.application = runtime.intake.application
        self.catalog = runtime.catalog
        self.now = runtime.now
        self.submit = runtime.submit
        self.slice = runtime.slice
        self.progress = runtime.progress
        self._runtime = runtime
        self._followers: set[_Follower] = set()
        runtime.observers.append(self._tell_followers)

    def select(self, queue: str, condition: Condition) -> list[Message]:
        return self._runtime.messages(queue, condition)

    def retried(self, error_ids: Collection[str]) -> set[str]:
        with self._runtime.reading() as folder:
            return folder.retried(error_ids)

    def follow(self, queues: Collection[str]) -> Generator[list[Message], None, None]:
        follower = _Follower(queues)
        self._followers.add(follower)
        try:
            while True:
                if len(follower.unread) == _MAX_UNREAD_COMMITS:
                    raise Error("messages arrive faster than they are read")
                yield follower.unread.popleft() if follower.unread else []
                if not follower.unread:
                    follower.arrived.wait(FOLLOW_SECONDS)
                    follower.arrived.clear()
        finally:
            self._followers.remove(follower)

    def orphaned_marks(self) -> set[str]:
        return set()  # Every history is at hand, so the tasks notice.

    def workers(self, group: str) -> int:
        return 1

    def undelivered(self) -> dict[str, int]:
        with self._runtime.reading() as folder:
            return folder.undelivered()

    def _tell_followers(self, _: Address, effects: Effects) -> None:
        for follower in list(self._followers):
            if batch := [message for message in effects.admitted if message.shown_queue in follower.queues]:
                follower.unread.append(batch)
                follower.arrived.set()
