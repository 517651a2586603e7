"""Opens an application on the embedded log."""

from collections.abc import Collection, Mapping
from pathlib import Path

from dqlang.errors import Error
from topology.model.checking import load_application
from topology.plans.folder import PlanFolder
from topology.plans.freshness import changed_files, is_made_from
from topology.plans.plan import single_task_plan
from topology.plans.secrets import with_secrets
from topology.units import Clock, wall_clock
from workers.embedded.data_folder import Setup, migrate_folder
from workers.embedded.runtime import Embedded
from workers.engine.context import TaskContext


def open_embedded(
    app_file: Path,
    data: Path,
    variables: Mapping[str, object] | None = None,
    plan: Path | None = None,
    clock: Clock = wall_clock,
    *,
    optimize: bool = True,
    drop: Collection[str] = (),
) -> Embedded:
    return migrate_and_open(set_up(app_file, variables, plan, optimize=optimize), data, clock, drop)


def migrate_and_open(setup: Setup, data: Path, clock: Clock = wall_clock, drop: Collection[str] = ()) -> Embedded:
    """Creates the data folder or migrates it to the application, which may discard what `drop` names, and opens it."""
    migrate_folder(setup, data, clock(), drop)
    return Embedded(setup, data, clock)


def set_up(
    app_file: Path, variables: Mapping[str, object] | None = None, plan: Path | None = None, *, optimize: bool = True
) -> Setup:
    """Compiles the application as one task or, with the folder of a plan for it, as the planned tasks."""
    if plan is None:
        application = load_application(app_file)
        context = TaskContext(application, single_task_plan(application), variables, optimize=optimize)
        return Setup(context, {context.plan.intake: context}, app_file.parent)
    folder = plan_for(app_file, plan)
    variables = with_secrets(variables, folder, app_file)
    groups = {
        group.name: TaskContext(
            folder.host_program(group.name), folder.plan, variables, optimize=optimize, whole=folder.application
        )
        for group in folder.plan.groups
    }
    return Setup(TaskContext(folder.application, folder.plan, variables, optimize=optimize), groups, app_file.parent)


def plan_for(app_file: Path, plan: Path) -> PlanFolder:
    """The plan in a folder, provided that it was made from the application as it is now."""
    folder, application = PlanFolder(plan), load_application(app_file)
    if not is_made_from(folder, application):
        raise Error(f"the plan in {plan} was not made from {app_file} as it is now; run `planner plan` again")
    if changed := changed_files(folder, app_file):
        raise Error(f"{changed[0]} has changed since the plan in {plan} was made; run `planner plan` again")
    return folder
