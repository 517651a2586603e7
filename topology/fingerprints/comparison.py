"""Compares an application with a stored fingerprint, and refuses a process that does not fit its deployment."""

from collections.abc import Iterator, Mapping

from topology.fingerprints import format_1
from topology.fingerprints.digests import Differences, Digester, compare, layout_epoch
from topology.formats.fingerprint import ApplicationFingerprint, Digests, PrintedDigests
from topology.formats.plan import Plan
from topology.formats.versions import FormatMismatch
from topology.model.application import Application
from topology.model.compiled import CompiledApplication


def differences(
    stored: ApplicationFingerprint,
    application: Application,
    configuration: Mapping[str, object],
    own: ApplicationFingerprint | None = None,
    stored_names: Mapping[str, str] = {},
) -> Differences:
    """`own` is the application's fingerprint, if the caller has it already.

    `stored_names` has the name under which each renamed queue is stored. A new name alone is no difference.
    """
    if isinstance(stored.digests, PrintedDigests):
        return format_1.differences(stored.digests, application, configuration, stored_names)
    digests = own.digests if own and not stored_names else Digester(application, configuration, stored_names).digests()
    assert isinstance(digests, Digests)
    return compare(stored.digests, digests)


def epochs_of(application: Application, plan: Plan) -> Iterator[str]:
    """The plan's epoch, and then the one that a plan of the other format gives the same layout."""
    yield plan.epoch
    if plan.home is None:  # The epochs of format 1 know nothing of tables.
        yield (layout_epoch if plan.version == 1 else format_1.layout_epoch)(application, plan)


def require_same_keys(
    deployed: ApplicationFingerprint, application: Application, configuration: Mapping[str, object]
) -> None:
    """Checks a process that sends messages to a deployment. `application` is the whole of its plan."""
    _require_keys(differences(deployed, application, configuration), application)


def require_same_fingerprint(
    deployed: ApplicationFingerprint, application: Application, compiled: CompiledApplication
) -> None:
    """Checks a worker or a gateway, which runs `compiled`: the whole application, or one group's part of it."""
    found = differences(deployed, application, compiled.configuration)
    _require_keys(found, application)
    if found.cuts:
        raise _mismatch(f"the slicing {min(found.cuts)}", found)
    _require_class_names(deployed, application)
    for name, queue in application.queues.items():
        if queue.declaration.retain and name not in compiled.retentions:
            continue  # Another group holds it.
        settings = deployed.settings
        if settings and queue.keeps_history and compiled.retentions.get(name) != settings.retentions.get(name):
            raise _mismatch(f"the retain of {name}", found)


def _require_class_names(deployed: ApplicationFingerprint, application: Application) -> None:
    """Classes are no part of a layout. Under the wrong name, their rules would pass over the stored dynamic queues."""
    stored = deployed.settings.classes if deployed.settings else ()
    for name, declaration in application.classes.items():
        if name in deployed.renames.successors or any(former.name in stored for former in declaration.formerly):
            raise FormatMismatch(
                f"the class {name} is not deployed under this name; "
                "use the plan that was applied, or run `planner apply`"
            )


def _require_keys(found: Differences, application: Application) -> None:
    if found.has_stale_keys:
        raise FormatMismatch(f"the stored keys of {application.name} must be rebuilt; run `planner apply` first")
    if found.keys:
        raise _mismatch(f"the key of {min(found.keys)}", found)


def _mismatch(what: str, found: Differences) -> FormatMismatch:
    problem = f"{what} is not as it was deployed"
    if names := ", ".join(f"${name}" for name in sorted(found.variables)):
        return FormatMismatch(f"{problem}; give {names} the value that `planner apply` had, or apply this one")
    return FormatMismatch(f"{problem}; use the plan and the variables that were applied, or run `planner apply`")
