"""Plans an application: loads it, rewrites it, and allocates its queues to workers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dqlang.errors import Diagnostics, Error
from dqlang.semantics.model import checked_model
from planner.allocation import MAX_HOSTS, MAX_PARTITIONS_PER_HOST, Strategy
from planner.allocation.estimate import estimate, estimate_home
from planner.allocation.layout import Layout, lay_out
from planner.packaging.folder import write_folder
from planner.rewrites import Rewritten, rewrite
from topology.formats.plan import Plan
from topology.formats.profile import Profile
from topology.model.application import Application
from topology.model.checking import check, load_application
from topology.model.graph import OUTSIDE
from topology.model.home import HOME
from topology.model.schedules import check_schedules
from topology.model.sound_settings import compile_sound_settings
from topology.plans.plan import make_plan, source_digest
from topology.plans.profile import read_profiles
from topology.plans.secrets import without_secrets

_log = logging.getLogger("demaq.planner")


@dataclass(frozen=True)
class Planned:
    """The result of planning: the plan, and all that reports about it need."""

    application: Application
    """The application as it will run: rewritten if that was asked for, and with the routes that the plan needs."""
    plan: Plan
    layout: Layout
    hosts: int
    form: Rewritten
    is_estimated: bool
    baseline: float
    """The CPU seconds of one worker that runs the application as it was written."""

    @property
    def profile(self) -> Profile:
        return self.form.profile

    @property
    def speedup(self) -> float:
        return self.baseline / self.layout.busiest if self.layout.busiest else 1.0


def plan_application(
    app_file: Path,
    *,
    hosts: int = 1,
    profiles: Sequence[Path] = (),
    strategy: Strategy | str = Strategy.REFINED,
    rewrites: str | None = None,
    partitions_per_host: int = 1,
) -> Planned:
    """`rewrites` is the text of `--rewrite`."""
    if not (0 < hosts <= MAX_HOSTS and 0 < partitions_per_host <= MAX_PARTITIONS_PER_HOST):
        raise Error(f"a plan has 1 to {MAX_HOSTS} hosts, each with 1 to {MAX_PARTITIONS_PER_HOST} partitions")
    written = _load(app_file)
    profile = _profile(written, profiles)
    choices = [choice.strip() for choice in (rewrites or "").split(",") if choice.strip()]
    form = rewrite(written, profile, hosts, choices) if choices else Rewritten(written, profile)
    layout = lay_out(form.application, form.profile, hosts, Strategy(strategy), partitions_per_host=partitions_per_host)
    routed = [name for name, placement in layout.placements.items() if placement.spread == "route"]
    application = check(layout.fragmentation.with_routes(routed)) if routed else form.application
    plan = make_plan(application, layout.groups, layout.placements, layout.intake, source_digest(written), layout.home)
    baseline = lay_out(written, profile, 1).single if form.applied else layout.single
    return Planned(application, plan, layout, hosts, form, not profiles, baseline)


def write_plan(
    app_file: Path,
    out: Path,
    *,
    hosts: int = 1,
    profiles: Sequence[Path] = (),
    strategy: Strategy | str = Strategy.REFINED,
    rewrites: str | None = None,
    partitions_per_host: int = 1,
) -> Plan:
    """Does what `planner plan --out` does, and prints nothing."""
    planned = plan_application(
        app_file,
        hosts=hosts,
        profiles=profiles,
        strategy=strategy,
        rewrites=rewrites,
        partitions_per_host=partitions_per_host,
    )
    return write_folder(out, planned.application, planned.plan)


def _load(app_file: Path) -> Application:
    application = check(without_secrets(load_application(app_file).program))
    if remote := [queue.name for queue in application.queues.values() if queue.interface.is_remote]:
        raise Error(f"{app_file} is a host program, since another group holds {remote[0]}; plan the whole application")
    checked_model(application.effects)  # For its errors.
    if application.schedules:
        diagnostics = Diagnostics()
        check_schedules(compile_sound_settings(application, {}, ()), diagnostics)
        diagnostics.raise_errors()
    return application


def _profile(application: Application, files: Sequence[Path]) -> Profile:
    if not files:
        return estimate(application)
    profile = read_profiles(files, application.name, application.former_names)
    has_steps = application.tables and profile.home and profile.home.count
    if not (has_steps or any(usage.count for name, usage in profile.queues.items() if name in application.queues)):
        raise Error(f"{files[0]} has no message of {application.name}; record a profile while it is under load")
    profiled = {*profile.queues, *(name for edge in profile.edges for name in (edge.source, edge.target))}
    if unknown := ", ".join(sorted(profiled - {OUTSIDE, HOME, *application.queues})):
        _log.warning(
            "the plan ignores the profiled load of queues that %s does not have: %s", application.name, unknown
        )
    if application.tables and not profile.home:
        _log.warning("no profile has seen the home task, so the load of the relations and views is an estimate")
        profile.home = estimate_home(application, profile, batches=0)
    return profile
