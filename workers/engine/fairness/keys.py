"""Finds the keys of a message that has yet to be processed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from dqlang import ast
from dqlang.context import Evaluation
from dqlang.xdm.shapes import Content
from topology.analysis.commutation import REQUEST
from topology.formats.messages import Message
from topology.keys.slices import COMPUTED, SliceKeys
from topology.keys.terms import as_source
from topology.messages.routing import route_key
from topology.model.compiled import CompiledApplication
from workers.engine.context import TaskContext
from workers.requests.ids import MARKS

ANY_KEY = ""
"""Stands for a key that cannot be told. No slice has the empty key."""


class KeyReader:
    """A key reader gives the values of the keys that `Commutation` names."""

    def __init__(self, context: TaskContext, group: str, keys: SliceKeys) -> None:
        self._context = context
        self._queues = context.plan.group(group).queues
        self._keys = keys
        self._routes = cache(self._compile)

    def value(self, name: str, message: Message, content: Content | None) -> str | None:
        """`None` if the message is in no slice of that slicing."""
        if name == REQUEST:
            return message.correlation if message.correlation.endswith(MARKS) else ANY_KEY
        if name not in COMPUTED:
            return message.keys.get(name)
        return route_key(self._routes(name)[message.queue], message, content) or ANY_KEY

    def _compile(self, name: str) -> dict[str, Callable[[Evaluation], str | None]]:
        """Compiles each key as a route, which is the statement that computes a key before a message is admitted."""
        keys = ((queue, self._keys.of(queue).get(name)) for queue in self._queues)
        routes = [ast.RouteDecl(ast.Ref(queue), as_source(key.term)) for queue, key in keys if key]
        application = self._context.application
        main, *others = (
            replace(module, declarations=tuple(d for d in module.declarations if not isinstance(d, ast.RouteDecl)))
            for module in application.program.modules
        )
        main = replace(main, declarations=(*main.declarations, *routes))
        routed = application.with_program(replace(application.program, modules=(main, *others)))
        return CompiledApplication(routed, self._context.compiled.configuration).code.routes
