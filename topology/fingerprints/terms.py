"""Works out the outline that a data folder or a deployment stores, and holds a process against it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from dqlang.errors import XQueryError
from topology.fingerprints.keys import key_expressions
from topology.fingerprints.meanings import Meanings, digest_of
from topology.fingerprints.outline import Outline, Terms, outline_of
from topology.formats.versions import FormatMismatch
from topology.interfaces.description import Resource
from topology.model.application import ERRORS, Application, Queue
from topology.model.compiled import CompiledApplication
from topology.plans.topics import Topics

_UNSET_VARIABLE = "XPDY0002"


class _Digests(NamedTuple):
    keys: dict[str, str]
    cuts: dict[str, str]
    variables: dict[str, str]


def stored_outline(compiled: CompiledApplication, previous: Outline | None = None) -> Outline:
    """A topic or a folder that only waits for an external variable stays as the `previous` outline has it.

    So does an error queue for as long as it keeps a history, since its errors can still be retried.
    """
    application, before = compiled.application, previous.terms if previous else None
    queues, topics = application.queues.values(), Topics(application.name)
    incoming = [queue for queue in queues if queue.kind == "incoming"]
    chosen = [queue.declaration.errorqueue for queue in queues]
    chosen += [rule.declaration.errorqueue for rule in application.rules.values()]
    former = [queue for queue in queues if before and queue.name in before.error_queues and queue.keeps_history]
    terms = Terms(
        *_digests(application, compiled.configuration),
        retentions=compiled.retentions,
        classes=tuple(sorted(application.classes)),
        error_queues=tuple(sorted({ERRORS, *(queue.name for queue in (*chosen, *former) if queue)})),
        inputs=_places(
            [queue for queue in incoming if queue.has_foreign_topic],
            lambda queue: compiled.resource(queue, Resource.TOPIC) or topics.default_foreign(queue.name, "incoming"),
            before.inputs if before else {},
        ),
        outputs=tuple(sorted(queue.name for queue in queues if queue.kind == "outgoing" and queue.has_foreign_topic)),
        folders=_places(
            incoming,
            lambda queue: compiled.resource(queue, Resource.FOLDER),
            before.folders if before else {},
        ),
    )
    return replace(outline_of(application, compiled.configuration), terms=terms)


def changed_slicings(old: Outline, new: Outline) -> set[str]:
    """The slicings that are new, gone, or have another key or `require`."""
    if old.terms is None or new.terms is None:
        return {*_differing(old.slicings, new.slicings)}
    changed = {*_differing(old.terms.keys, new.terms.keys), *_differing(old.terms.cuts, new.terms.cuts)}
    return changed.intersection({*old.slicings, *new.slicings})


def has_stale_keys(old: Outline, application: Application) -> bool:
    """An outline without terms does not tell whether the keys that are not plain are still right."""
    return old.terms is None and bool(Meanings(application).intricate_keys())


def require_same_keys(deployed: Outline, application: Application, configuration: Mapping[str, object]) -> None:
    """For a process that sends messages to a deployment. `application` is the whole of its plan."""
    _require_keys(_digests(application, configuration), deployed, application, configuration)


def _require_keys(
    own: _Digests, deployed: Outline, application: Application, configuration: Mapping[str, object]
) -> None:
    if deployed.terms is None:
        meanings, keys = Meanings(application), list(key_expressions(application))
        slicings = outline_of(application, configuration).slicings
        variable = {key.name for key in keys if meanings.is_configurable(key.value)}
        if has_stale_keys(deployed, application):
            raise FormatMismatch(f"the stored keys of {application.name} must be rebuilt; run `planner apply` first")
        differing = [name for name in sorted(variable) if slicings.get(name) != deployed.slicings.get(name)]
    else:
        differing = list(_differing(own.keys, deployed.terms.keys))
    if differing:
        raise _mismatch(f"the key of {differing[0]}", own, deployed)


def require_same_terms(deployed: Outline, application: Application, compiled: CompiledApplication) -> None:
    """For a worker or a gateway, which runs `compiled`: the whole application, or one group's part of it."""
    own, terms = _digests(application, compiled.configuration), deployed.terms
    _require_keys(own, deployed, application, compiled.configuration)
    if terms is None:
        differing = _differing(outline_of(application, compiled.configuration).slicings, deployed.slicings)
    else:
        differing = _differing(own.cuts, terms.cuts)
    for name in differing:
        raise _mismatch(f"the slicing {name}", own, deployed)
    for name, queue in application.queues.items():
        if queue.declaration.retain and name not in compiled.retentions:
            continue  # Another group holds it.
        if terms and queue.keeps_history and compiled.retentions.get(name) != terms.retentions.get(name):
            raise _mismatch(f"the retain of {name}", own, deployed)


def _digests(application: Application, configuration: Mapping[str, object]) -> _Digests:
    meanings, keys = Meanings(application, configuration), list(key_expressions(application))
    members: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key in keys:
        members[key.name][application.queues[key.queue].original or key.queue] = meanings.digest(key.owner, key.value)
    slicings = [slicing.declaration for slicing in application.slicings.values()]
    cuts = {slicing.name: meanings.digest(slicing, slicing.require) for slicing in slicings if slicing.require}
    shaping = [key.value for key in keys] + [slicing.require for slicing in slicings]
    shaping += [queue.declaration.retain for queue in application.queues.values()]
    variables = {name: value for found in shaping if found for name, value in meanings.variables(found).items()}
    return _Digests({name: digest_of(digests) for name, digests in members.items()}, cuts, variables)


def _places(queues: list[Queue], place_of: Callable[[Queue], str | None], known: Mapping[str, str]) -> dict[str, str]:
    places = {}
    for queue in queues:
        try:
            place = place_of(queue)
        except XQueryError as error:
            if error.code != _UNSET_VARIABLE:
                raise
            place = known.get(queue.name)
        if place:
            places[queue.name] = place
    return places


def _differing(own: Mapping[str, str], stored: Mapping[str, str]) -> Iterator[str]:
    return (name for name in sorted(own.keys() | stored.keys()) if own.get(name) != stored.get(name))


def _mismatch(what: str, own: _Digests, deployed: Outline) -> FormatMismatch:
    problem = f"{what} is not as it was deployed"
    if names := ", ".join(f"${name}" for name in _differing(own.variables, (deployed.terms or own).variables)):
        return FormatMismatch(f"{problem}; give {names} the value that `planner apply` had, or apply this one")
    return FormatMismatch(f"{problem}; use the plan and the variables that were applied, or run `planner apply`")
