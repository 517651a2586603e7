"""A data folder on which nothing runs, as the operations see it. No rule runs here, and nothing is migrated."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path

from demaq.operations.site import Condition
from dqlang.errors import Error
from topology.formats.records import Message, ordered
from topology.formats.versions import FormatMismatch
from topology.messages.validator import Checked
from topology.model.application import Application
from topology.model.checking import load_application
from topology.units import wall_clock
from workers.embedded.data_folder import FolderChange, Setup
from workers.embedded.folder_reader import FolderReader
from workers.embedded.manifest import read_manifest
from workers.embedded.opening import set_up
from workers.engine.context import TaskContext
from workers.requests.ledger import FolderRows, Ledger
from workers.requests.tracking import retries_among
from workers.store.database import Database, Row


class StoppedSite:
    is_migrating = False

    def __init__(self, database: Database, app_file: Path, setup: Callable[[], Setup]) -> None:
        """`setup` is called only by operations that need the source and its variables."""
        manifest = read_manifest(database, app_file.stem)
        if manifest is None:
            raise Error(f"{database.folder} is no data folder of `demaq run`")
        self._database = database
        self._manifest = manifest
        self._app_file = app_file
        self._setup = setup
        self._folder = FolderReader(database, manifest, self.now())
        self.catalog = self._folder.catalog
        self.slice = self._folder.slice
        self.retried = self._folder.retried
        self.progress = self._folder.progress
        self.undelivered = self._folder.undelivered

    @cached_property
    def application(self) -> Application:
        return load_application(self._app_file)

    @property
    def intake(self) -> TaskContext:
        return self._setup().intake

    def now(self) -> int:
        return wall_clock() + self._manifest.clock_offset

    def require_own_layout(self) -> None:
        if not FolderChange(self._database, self._setup()).keeps_layout:
            raise FormatMismatch(
                f"{self._database.folder} has another layout than {self._app_file} with these variables; use the "
                "source and the --set that it ran with, or let `demaq run` migrate it first"
            )

    def submit(self, messages: Iterable[Checked]) -> None:
        stores = self._manifest.task_stores(self._database)
        ends = {task: progress.inbox + backlog for task, (progress, backlog) in self.progress().items()}
        own, messages = self._database.store(None), list(messages)
        Ledger(FolderRows(own)).record(retries_among(messages), self.now())
        for message, content in messages:
            task = self.intake.router.address(message, content)
            stores[task].overlay[Row.INBOX + ordered(ends[task])] = self.intake.codec.encode(message)
            ends[task] += 1
        self._database.commit([own, *stores.values()], sync=True)

    def select(self, queue: str, condition: Condition) -> list[Message]:
        return self._folder.messages(queue, condition)

    def follow(self, queues: Collection[str]) -> Generator[list[Message], None, None]:
        raise Error("there is nothing to follow, since no `demaq run` uses that data folder")

    def orphaned_marks(self) -> set[str]:
        return set()  # The tasks have every history at hand, and notice.

    def workers(self, group: str) -> int:
        return 0


@contextmanager
def stopped_site(app_file: Path, data: Path, variables: Mapping[str, object], *, writes: bool) -> Iterator[StoppedSite]:
    """One that `writes` refuses a folder of another layout. Any other, and a refusal, changes no file."""
    if not Database.exists_in(data):
        raise Error(f"{data} is no data folder of `demaq run`")
    setup = cache(partial(set_up, app_file, variables))
    with closing(Database(data, read_only=True)) as database:
        site = StoppedSite(database, app_file, setup)
        if not writes:
            yield site
            return
        site.require_own_layout()
    with closing(Database(data)) as database:
        site = StoppedSite(database, app_file, setup)
        site.require_own_layout()  # Only the lock keeps it from changing.
        yield site
