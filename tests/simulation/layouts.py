"""Turns the placements of an application into what workers run."""

from topology.formats.plan import Group
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.deployment import Deployment
from topology.plans.plan import make_plan, source_digest
from workers.engine.context import TaskContext


def deployed(application, partitions, placements, intake, home=None, variables=None):
    """A deployment, and the context that all its groups run. A group without partitions is left out."""
    groups = [
        Group(name, count, 1, tuple(queue for queue in application.queues if placements[queue].group == name))
        for name, count in partitions.items()
        if count
    ]
    plan = make_plan(application, groups, placements, intake, source_digest(application), home)
    return Deployment(FORMAT_VERSION, plan, "", "simulated"), TaskContext(
        application, plan, variables or {"partner": "never called"}
    )
