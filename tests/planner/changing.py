"""Takes a `Deployed` from one plan to the next."""

from planner.deploy.apply import difference
from planner.planning import write_plan
from topology.plans.folder import PlanFolder


def replan(deployed, source=None, **planning):
    """Points the deployment's next processes at a new plan, and leaves the running ones theirs."""
    if source:
        deployed.app_file.write_text(source)
    deployed.plan_folder = deployed.plan_folder.with_name(deployed.plan_folder.name + "+")
    deployed.plan = write_plan(deployed.app_file, deployed.plan_folder, **planning)
    vars(deployed).pop("app", None)


def changes_of(deployed, **options):
    return difference(PlanFolder(deployed.plan_folder), deployed.cluster, deployed.variables, **options)
