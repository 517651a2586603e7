"""What the tasks of one group share."""

from collections.abc import Mapping

from topology.formats.codec import Codec
from topology.formats.plan import Plan
from topology.messages.failures import Failures
from topology.messages.routing import Router
from topology.messages.validator import Validator
from topology.model.application import Application
from topology.model.compiled import CompiledApplication


class TaskContext:
    """A task context is a program made ready to run under a plan: that of one group, or the whole application."""

    def __init__(
        self,
        application: Application,
        plan: Plan,
        variables: Mapping[str, object] | None,
        *,
        optimize: bool = True,
        whole: Application | None = None,
    ) -> None:
        """`whole` is the application that a group's program is a part of."""
        self.application = application
        self.whole = whole or application
        self.plan = plan
        self.compiled = CompiledApplication(application, variables, optimize=optimize)
        self.validator = Validator(self.compiled)
        self.router = Router(self.compiled, plan)
        self.failures = Failures(application, self.validator)
        self.codec = Codec(plan.epoch)

    def histories(self, group: str) -> frozenset[str]:
        """The queues of the group that keep a history."""
        return frozenset(name for name in self.plan.group(group).queues if self.application.queues[name].keeps_history)

    def accessed_histories(self, group: str) -> frozenset[str]:
        """Those of them that a task needs at hand. On Kafka, the others are in their topics only."""
        queues = self.application.queues
        return frozenset(name for name in self.histories(group) if queues[name].is_accessed or queues[name].is_dynamic)
