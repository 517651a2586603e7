"""The client of a data folder on which nothing runs. No rule runs here, and nothing is migrated."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NoReturn

from demaq.client.embedded.erasure import FolderStorage
from demaq.client.embedded.folder import FolderClient
from demaq.client.embedded.shared_runtime import SharedRuntime
from demaq.client.embedded.stopped_tables import StoppedTableReader
from demaq.client.tables.versions import UnknownVersion
from dqlang.errors import Error
from topology.formats.codec import Codec
from topology.formats.commands import ChangeRows, Dismiss
from topology.formats.rows import RowKind
from topology.formats.state import ordered
from topology.formats.tables import Version
from topology.formats.versions import FORMAT_VERSION, FormatMismatch
from topology.messages import dismissals
from topology.messages.validator import Submission
from topology.model.application import Application
from topology.model.checking import load_application
from topology.units import wall_clock
from workers.embedded.data_folder import FolderChange, Setup
from workers.embedded.folder_reader import FolderReader
from workers.embedded.manifest import read_manifest, save_manifest, task_stores
from workers.embedded.opening import set_up
from workers.embedded.runtime import Embedded
from workers.requests.ledger import FolderRows, Ledger
from workers.requests.tracking import retries_among
from workers.store.database import Database

_log = logging.getLogger("demaq")


class StoppedClient(FolderClient):
    """A client that reads a data folder, and leaves messages in its inboxes for the next `demaq run`."""

    _WORKERS = 0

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
        super().__init__(self._folder.catalog, lambda: setup().context)

    @cached_property
    def application(self) -> Application:
        return load_application(self._app_file)

    def close(self) -> None:
        self._database.close()

    def now(self) -> int:
        return wall_clock() + self._manifest.clock_offset

    def require_own_layout(self) -> None:
        if not FolderChange(self._database, self._setup()).keeps_layout:
            raise FormatMismatch(
                f"{self._database.folder} has another layout than {self._app_file} with these variables; use the "
                "source and the --set that it ran with, or let `demaq run` migrate it first"
            )

    def submit(self, messages: Iterable[Submission]) -> None:
        stores = task_stores(self._database, self._manifest)
        ends = {task: progress.inbox + backlog for task, (progress, backlog) in self._folder.progress().items()}
        own, messages = self._database.store(None), list(messages)
        Ledger(FolderRows(own)).record(retries_among(messages), self.now())
        codec = Codec(self._manifest.layout.epoch)  # In a folder of an earlier format, it is not the plan's.
        save_manifest(self._manifest, own)
        for task, command in map(self._context.router.route, messages):
            if isinstance(command, Dismiss):  # It runs no rule, so it need not wait.
                for key in dismissals.state_keys(command):
                    stores[task].overlay[RowKind.STATE + key] = codec.encode(self.now())
            else:
                stores[task].overlay[RowKind.INBOX + ordered(ends[task])] = codec.encode(command)
                ends[task] += 1
        self._database.commit([own, *stores.values()], sync=True)

    def change(self, batch: ChangeRows) -> Version:
        """Applies the batch ahead of the messages that wait. Those that it leads to wait for the next run too."""
        with self._runtime() as runtime:
            if batch.observed is not None and batch.observed > runtime.home_progress.end:
                raise UnknownVersion.ahead(self.catalog.application)
            version = runtime.post_batch(batch)
            while not runtime.home_progress.version.covers(version) or runtime.home_progress.is_filling:
                runtime.step_tables(version.position)
        return version

    @contextmanager
    def open_storage(self) -> Iterator[FolderStorage]:
        with self._runtime() as runtime:
            yield FolderStorage(SharedRuntime(runtime), runs_rules=False)

    def erase_replies(self, ids: Collection[str]) -> int:
        own = self._database.store(None)
        count = Ledger(FolderRows(own)).erase_replies(ids, self.now())
        self._database.commit([own], sync=True)
        return count

    def purge(self) -> None:
        self._database.purge()

    def open_tables(self, names: Collection[str] | None = None) -> StoppedTableReader:
        with suppress(Error):  # Reading needs no variables, but comparing does.
            for name in self._redefined_tables():
                if names is None or name in names:
                    _log.warning("the rows are those of another definition of %s, or of other variables", name)
        return StoppedTableReader(self._folder, self._database.folder)

    def _runtime(self) -> closing[Embedded]:
        """The tasks on the folder, provided that it holds this very application."""
        setup, folder = self._setup(), self._database.folder
        if self._manifest.version < FORMAT_VERSION:
            raise FormatMismatch(
                f"{folder} is in the format of an earlier release; start `demaq run {self._app_file} --data {folder}`, "
                "which converts it, and then repeat this command"
            )
        if (names := self._redefined_tables()) or not FolderChange(self._database, setup).fits:
            subject = names[0] if names else "the application"
            raise FormatMismatch(
                f"{folder} holds another definition of {subject} than {self._app_file} with these variables; use "
                "the source and the --set that it ran with, or let `demaq run` bring it up to date first"
            )
        return closing(Embedded(setup, folder, lent=self._database))

    def _redefined_tables(self) -> list[str]:
        digests = self.compiled.table_digests
        with self._folder.tables() as stored:
            return [name for name, entry in stored.catalog().items() if entry.digest != digests.get(name)]

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Error(f"no `demaq run` uses {self._database.folder}")

    drain = heartbeat = open_outbox = open_requests = _refuse

    def subscribe(self, queues: object, *, may_skip: bool = False) -> NoReturn:
        raise Error("there is nothing to follow, since no `demaq run` uses that data folder")

    def _reading(self) -> nullcontext[FolderReader]:
        return nullcontext(self._folder)


def open_stopped(app_file: Path, data: Path, variables: Mapping[str, object], *, writes: bool) -> StoppedClient:
    """A client that `writes` refuses a folder of another layout. Any other client, and a refusal, changes no file."""
    if not Database.exists_in(data):
        raise Error(f"{data} is no data folder of `demaq run`")
    setup = cache(partial(set_up, app_file, variables))

    def opened(*, read_only: bool) -> StoppedClient:
        with ExitStack() as undo:
            client = StoppedClient(undo.enter_context(closing(Database(data, read_only=read_only))), app_file, setup)
            if writes:
                client.require_own_layout()
            undo.pop_all()
        return client

    if writes:
        opened(read_only=True).close()  # Opening for writing changes files, so a refusal must come first.
    return opened(read_only=not writes)  # It checks again, since only the lock keeps the layout from changing.
