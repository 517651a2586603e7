"""Sets up the `file` queues."""

from pathlib import Path

from demaq.gateways.context import GatewayContext
from demaq.gateways.file.contents import FileContents
from demaq.gateways.file.folders.base import Folder
from demaq.gateways.file.folders.local import LocalFolder
from demaq.gateways.file.sink import FileSink
from demaq.gateways.file.watcher import FolderWatcher
from topology.files.syncing import make_folder
from topology.interfaces.description import BadValue
from topology.interfaces.options.files import FileInOptions, FolderOptions
from topology.interfaces.options.sftp_addresses import SftpAddress
from topology.interfaces.registry import FILE_IN, FILE_OUT
from topology.interfaces.validation import bad_option
from topology.model.application import Queue
from topology.payloads.choice import formats_of


def connect(context: GatewayContext) -> None:
    compiled, base = context.client.compiled, context.config.base
    for queue, options in context.queues(FILE_IN):
        folder = _folder(queue, options, base)
        archive = _archive(queue, options, folder, base)
        contents = FileContents(queue.name, options, formats_of(compiled, queue).messages, context.ingress)
        context.watchers.append(FolderWatcher(queue.name, options, folder, archive, contents, context.ingress))
    for queue, sending in context.queues(FILE_OUT):
        format = formats_of(compiled, queue).messages
        context.sinks[queue.name] = FileSink(_folder(queue, sending, base), format, sending.pack)


def _folder(queue: Queue, options: FolderOptions, base: Path) -> Folder:
    if isinstance(options.folder, SftpAddress):
        return _remote_folder(queue, options, options.folder, base)
    return _local_folder(queue, "folder", base / options.folder)


def _archive(queue: Queue, options: FileInOptions, folder: Folder, base: Path) -> Folder | None:
    if (address := options.archive_address) is None:
        return None
    if isinstance(address, SftpAddress):
        from demaq.gateways.file.folders.sftp import SftpFolder

        assert isinstance(folder, SftpFolder)
        return folder.on_the_same_server(address)
    archive = _local_folder(queue, "archive", base / address)
    if isinstance(folder, LocalFolder) and archive.root.samefile(folder.root):
        raise bad_option(queue.declaration, "archive", "must differ from its folder")
    return archive


def _local_folder(queue: Queue, option: str, path: Path) -> LocalFolder:
    """Creates the folder if it is missing."""
    try:
        make_folder(path)
    except OSError as error:
        raise bad_option(queue.declaration, option, f"cannot be made at {path}: {error.strerror}") from None
    return LocalFolder(path.resolve())


def _remote_folder(queue: Queue, options: FolderOptions, address: SftpAddress, base: Path) -> Folder:
    """Checks the keys, but does not connect: a server that is down must not keep the gateway from starting."""
    try:
        from demaq.gateways.file.folders.sftp import SftpFolder
        from demaq.gateways.file.folders.sftp_connection import SftpConnection
        from demaq.gateways.file.folders.sftp_login import SftpLogin
    except ModuleNotFoundError:
        problem = "is on an SFTP server, which needs the extra `sftp`: pip install 'demaq[sftp]'"
        raise bad_option(queue.declaration, "folder", problem) from None
    assert options.known_hosts
    login = SftpLogin(address, options.known_hosts, options.key, options.password, base)
    for option, check in (("known-hosts", login.host_keys), ("key", login.credentials)):
        try:
            check()
        except BadValue as problem:
            raise bad_option(queue.declaration, option, str(problem)) from None
    return SftpFolder(address, SftpConnection(login))
