"""Sets up the `file` queues."""

from pathlib import Path

from demaq.gateways.context import GatewayContext
from demaq.gateways.file.sink import FileSink
from demaq.gateways.file.watcher import FolderWatcher
from topology.files.syncing import make_folder
from topology.interfaces.registry import FILE_IN, FILE_OUT
from topology.interfaces.validation import bad_option
from topology.model.application import Queue


def connect(context: GatewayContext) -> None:
    for queue, options in context.queues(FILE_IN):
        folder = _made(context.config.base / options.folder, queue)
        context.watchers.append(FolderWatcher(queue.name, folder, options.pattern, context.ingress))
    for queue, sending in context.queues(FILE_OUT):
        context.sinks[queue.name] = FileSink(_made(context.config.base / sending.folder, queue))


def _made(folder: Path, queue: Queue) -> Path:
    """Creates the folder if it is missing, and returns its real path."""
    try:
        make_folder(folder)
    except OSError as error:
        raise bad_option(queue.declaration, "folder", f"cannot be made at {folder}: {error.strerror}") from None
    return folder.resolve()
