"""Finds the renames that a change makes, and applies them to the stored fingerprint.

A migration then compares two applications that use the same names, so nothing else in it knows of renames.
"""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec.structs import replace

from dqlang.errors import Error
from topology.fingerprints.digests import queue_fingerprints
from topology.formats.fingerprint import ApplicationFingerprint, QueueFingerprint, RenameRecord, StoredSettings
from topology.formats.messages import DYNAMIC
from topology.messages.renaming import Renaming
from topology.model.application import Application

_Value = TypeVar("_Value")


def find_renames(stored: ApplicationFingerprint, application: Application) -> Renaming:
    """The `formerly` clauses whose names are stored. The copies of a renamed queue follow it."""
    clauses = application.former_names.items()
    queues = {old: new for old, new in clauses if new in application.queues and old in stored.queues}
    classes = {old: new for old, new in clauses if new in application.classes and _may_have_class(stored, old)}
    return Renaming(queues | dict(_renamed_copies(stored, application, Renaming(queues))), classes)


def _may_have_class(stored: ApplicationFingerprint, name: str) -> bool:
    return name in stored.settings.classes if stored.settings else DYNAMIC in stored.queues


def _renamed_copies(
    stored: ApplicationFingerprint, application: Application, declared: Renaming
) -> Iterator[tuple[str, str]]:
    """A rewrite names a copy after its original. Its successor is the new copy that triggers the same rules."""
    taken = {*stored.queues, *declared.queues.values()}
    added = {name: traits for name, traits in queue_fingerprints(application).items() if name not in taken}
    for name, traits in stored.queues.items():
        if traits.original in declared.queues and name not in application.queues and name not in declared.queues:
            wanted = _renamed_traits(traits, declared)
            if successor := _closest(name, [each for each in added if added[each] == wanted]):
                del added[successor]
                yield name, successor


def merged_names(stored: ApplicationFingerprint, renaming: Renaming) -> dict[str, list[str]]:
    """The queues and classes that are stored under several of their names, each with these names."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for old, new in (*renaming.queues.items(), *renaming.classes.items()):
        names[new].append(old)
    for new, found in names.items():
        if new in stored.queues if new in renaming.queues.values() else _may_have_class(stored, new):
            found.append(new)
    return {new: found for new, found in names.items() if len(found) > 1}


def refuse_merging(merged: Mapping[str, list[str]], holders: Collection[str]) -> None:
    """Raises unless at most one of the names of each queue or class is among those that hold something."""
    for new, names in merged.items():
        if len(found := [name for name in names if name in holders]) > 1:
            raise Error(
                f"{found[0]} cannot be renamed to {new}, since both {found[0]} and {found[1]} hold stored data; "
                f"choose another name, or first remove one of the two with --drop"
            )


def renamed_fingerprint(stored: ApplicationFingerprint, renaming: Renaming) -> ApplicationFingerprint:
    """The fingerprint as it would be if the stored application had used the new names. Its digests stay."""
    if not renaming:
        return stored
    queues = {name: _renamed_traits(traits, renaming) for name, traits in _by_new_name(stored.queues, renaming).items()}
    settings = stored.settings and _renamed_settings(stored.settings, renaming, merged_names(stored, renaming))
    return replace(stored, queues=queues, settings=settings, renames=_extended_record(stored, renaming))


def _renamed_traits(traits: QueueFingerprint, renaming: Renaming) -> QueueFingerprint:
    return replace(traits, original=traits.original and renaming.queue(traits.original))


def _renamed_settings(settings: StoredSettings, renaming: Renaming, merged: Collection[str]) -> StoredSettings:
    """Of two queues that become one, either may hold the messages, so neither's `retain` is taken for known."""
    retentions = _by_new_name(settings.retentions, renaming)
    return replace(
        settings,
        retentions={queue: period for queue, period in retentions.items() if queue not in merged},
        classes=_sorted(map(renaming.queue_class, settings.classes)),
        error_queues=_sorted(map(renaming.queue, settings.error_queues)),
        inputs=_by_new_name(settings.inputs, renaming),
        outputs=_sorted(map(renaming.queue, settings.outputs)),
        folders=_by_new_name(settings.folders, renaming),
    )


def _extended_record(stored: ApplicationFingerprint, renaming: Renaming) -> RenameRecord:
    record, names = stored.renames, {**renaming.queues, **renaming.classes}
    inputs = stored.settings.inputs if stored.settings else {}
    id_names = {queue: record.id_name(queue) for queue in stored.queues}
    # If both names are stored, both may have keys. A caller repeats a request at the path that it has used.
    merged = {old for old, new in renaming.queues.items() if new in stored.queues}
    return RenameRecord(
        successors={old: names.get(new, new) for old, new in record.successors.items()} | names,
        id_names=_by_new_name({queue: name for queue, name in id_names.items() if queue not in merged}, renaming),
        inputs=record.inputs | {old: inputs[old] for old in renaming.queues if old in inputs},
        merged_id_names=record.merged_id_names | {old: id_names[old] for old in merged},
    )


def likely_renames(old: ApplicationFingerprint, new: ApplicationFingerprint) -> dict[str, str]:
    """For each removed queue and class, the start of the statement that would rename it to one that is added."""
    added = {name: traits for name, traits in new.queues.items() if name not in old.queues and _is_declared(traits)}
    added.pop(DYNAMIC, None)
    statements = {}
    for name, traits in old.queues.items():
        if name not in new.queues and name != DYNAMIC and _is_declared(traits):
            alike = [each for each in added if added[each] == traits]
            if successor := _closest(name, alike or added):
                statements[name] = f"create queue {successor} formerly {name}"
    if old.settings and new.settings:
        for name in {*old.settings.classes} - {*new.settings.classes}:
            if successor := _closest(name, {*new.settings.classes} - {*old.settings.classes}):
                statements[name] = f"create class {successor} formerly {name}"
    return statements


def _is_declared(traits: QueueFingerprint) -> bool:
    """Tells the user's queues from those that rewrites generate."""
    return not (traits.original or traits.unpacks)


def _closest(name: str, candidates: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, candidates, n=1, cutoff=0)), None)


def _by_new_name(values: Mapping[str, _Value], renaming: Renaming) -> dict[str, _Value]:
    """If the new name is stored too, the value of the former one counts."""
    return {renaming.queue(name): values[name] for name in sorted(values, key=renaming.queues.__contains__)}


def _sorted(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))
