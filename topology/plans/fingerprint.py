"""Assembles the fingerprint that a data folder or a deployment stores, with the names of its input topics."""

from collections.abc import Callable, Container, Mapping
from functools import partial
from itertools import count

from dqlang.ast import QueueKind
from dqlang.errors import Diagnostics, XQueryError
from topology.fingerprints.digests import Digester, queue_fingerprints, table_fingerprints
from topology.formats.fingerprint import ApplicationFingerprint, RenameRecord, StoredSettings
from topology.interfaces.description import Resource
from topology.model.application import ERRORS, Application, Queue
from topology.model.compiled import CompiledApplication
from topology.plans.topics import Topics

_UNSET_VARIABLE = "XPDY0002"


def fingerprint_of(
    compiled: CompiledApplication, previous: ApplicationFingerprint | None = None, topics: Container[str] | None = None
) -> ApplicationFingerprint:
    """A topic or a folder that only waits for an external variable stays as the `previous` settings have it.

    So does an error queue for as long as it keeps a history, since its errors can still be retried.
    `previous` uses the present names. `topics` are those that exist, if that is known.
    """
    application = compiled.application
    digests = Digester(application, compiled.configuration).digests()
    slicings = tuple(sorted(application.slicings))
    queues, tables = queue_fingerprints(application), table_fingerprints(application)
    settings = _settings(compiled, previous.settings if previous else None)
    renames = _renames(application, previous or ApplicationFingerprint(), topics)
    return ApplicationFingerprint(queues, slicings, digests, settings, tables, renames)


def _renames(application: Application, previous: ApplicationFingerprint, topics: Container[str] | None) -> RenameRecord:
    """Forgets a former name once it is declared again, or its successor is removed."""
    record, declared = previous.renames, {*application.queues, *application.classes}
    successors = {old: new for old, new in record.successors.items() if new in declared and old not in declared}
    inputs = {
        old: record.inputs.get(old) or Topics(application.name).default_input(old)
        for old, new in application.former_names.items()
        if new in application.queues and application.queues[new].kind is QueueKind.INCOMING
    }
    existing = {old: topic for old, topic in inputs.items() if topics is None or topic in topics}
    merged = {old: name for old, name in record.merged_id_names.items() if old in application.former_names}
    return RenameRecord(successors | application.former_names, _id_names(application, previous), existing, merged)


def _id_names(application: Application, previous: ApplicationFingerprint) -> dict[str, str]:
    """A new queue that takes the first name of a renamed one must not share that queue's idempotency keys."""
    names = {queue: previous.renames.id_name(queue) for queue in application.queues if queue in previous.queues}
    taken = set(names.values())
    for queue in sorted(taken & application.queues.keys() - names.keys()):
        names[queue] = next(name for number in count(2) if (name := f"{queue}#{number}") not in taken)
    return {queue: name for queue, name in names.items() if name != queue}


def _settings(compiled: CompiledApplication, previous: StoredSettings | None) -> StoredSettings:
    application = compiled.application
    queues, topics = application.queues.values(), Topics(application.name)
    incoming = [queue for queue in queues if queue.kind is QueueKind.INCOMING]
    outgoing = [queue for queue in queues if queue.kind is QueueKind.OUTGOING]
    chosen = [queue.declaration.errorqueue for queue in queues]
    chosen += [rule.declaration.errorqueue for rule in application.rules.values()]
    former = [queue for queue in queues if previous and queue.name in previous.error_queues and queue.keeps_history]
    return StoredSettings(
        retentions=dict(compiled.retentions),
        classes=tuple(sorted(application.classes)),
        error_queues=tuple(sorted({ERRORS, *(queue.name for queue in (*chosen, *former) if queue)})),
        inputs=_resources(
            [queue for queue in incoming if queue.has_plain_topic],
            lambda queue: compiled.resource(queue, Resource.TOPIC) or topics.default_input(queue.name),
            previous.inputs if previous else {},
        ),
        outputs=tuple(sorted(queue.name for queue in outgoing if queue.has_plain_topic)),
        folders=_resources(incoming, partial(_folder, compiled), previous.folders if previous else {}),
    )


def _folder(compiled: CompiledApplication, queue: Queue) -> str | None:
    """Raises the error of a bad address, which may hold a password and so must not be stored."""
    if folder := compiled.resource(queue, Resource.FOLDER):
        compiled.option_reader(diagnostics := Diagnostics()).read_only(queue.declaration, ["folder"])
        diagnostics.raise_errors()
    return folder


def _resources(
    queues: list[Queue], resource_of: Callable[[Queue], str | None], known: Mapping[str, str]
) -> dict[str, str]:
    resources = {}
    for queue in queues:
        try:
            resource = resource_of(queue)
        except XQueryError as error:
            if error.code != _UNSET_VARIABLE:
                raise
            resource = known.get(queue.name)
        if resource:
            resources[queue.name] = resource
    return resources
