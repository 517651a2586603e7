"""An application with its configuration: compiled code, and the settings of its queues evaluated."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, Error, XQueryError, suggestion
from dqlang.program import compile_program
from topology.interfaces.description import Options, Resource
from topology.interfaces.registry import options_naming
from topology.interfaces.validation import OptionReader
from topology.model.application import Application, Queue
from topology.model.retention import Retention
from topology.model.schemas import Schema

_ENVIRONMENT_PREFIX = "DEMAQ_VAR_"


class CompiledApplication:
    def __init__(
        self, application: Application, variables: Mapping[str, object] | None = None, *, optimize: bool = True
    ) -> None:
        self.application = application
        self.configuration = _configuration(application, variables or {})
        self.code = compile_program(
            application.program,
            self.configuration,
            rule_seconds=application.limits.max_rule_seconds,
            max_output_bytes=application.limits.max_output_bytes,
            optimize=optimize,
        )

    def option_reader(self, diagnostics: Diagnostics) -> OptionReader:
        return OptionReader(self.code.setting, self.file, diagnostics)

    def options(self, queue: Queue) -> Options:
        """The typed options of the queue's interface. Raises `XQueryError` with all that are bad."""
        diagnostics = Diagnostics()
        options = self.option_reader(diagnostics).read(queue.declaration, queue.interface)
        diagnostics.raise_errors()
        assert options
        return options

    def resource(self, queue: Queue, kind: Resource) -> str | None:
        """The topic or the folder that an option of the queue names, as it is written."""
        return next((self.code.setting(option.value) for option in options_naming(kind, queue.declaration)), None)

    def file(self, expression: ast.Expr) -> Path:
        """The file that a setting names, relative to the source file in which the setting stands."""
        module = next(
            module
            for module in self.application.program.modules
            if any(expression is part for queue in _queues(module) for part in ast.walk(queue))
        )
        return Path(module.file).parent / self.code.setting(expression)

    def check_settings(self) -> None:
        """Raises the errors of `schema`, `retain` and options now, unless they only wait for an external variable."""
        try:
            _ = self.schemas, self.retentions
        except XQueryError as error:
            if error.code != "XPDY0002":
                raise
        reader = self.option_reader(diagnostics := Diagnostics())
        for queue in self.application.queues.values():
            reader.check(queue.declaration)
        diagnostics.raise_errors()

    @cached_property
    def retentions(self) -> dict[str, Retention]:
        queues = self.application.queues.values()
        return {queue.name: self._retention(retain) for queue in queues if (retain := queue.declaration.retain)}

    @cached_property
    def schemas(self) -> dict[str, Schema]:
        queues = self.application.queues.values()
        return {
            queue.name: Schema(self.file(schema), schema.position)
            for queue in queues
            if (schema := queue.declaration.schema)
        }

    def _retention(self, expression: ast.Expr) -> Retention:
        text = self.code.setting(expression)
        try:
            return Retention.parse(text)
        except (ValueError, ArithmeticError):
            problem = f'retain takes a positive duration of up to 1000 years, such as "P30D" or "PT12H", not "{text}"'
            raise XQueryError("DQST0004", problem, expression.position) from None


def _queues(module: ast.Module) -> Iterable[ast.QueueDecl]:
    return (declaration for declaration in module.declarations if isinstance(declaration, ast.QueueDecl))


def external_variables(application: Application) -> list[ast.VariableDecl]:
    return [
        declaration
        for module in application.program.modules
        for declaration in module.declarations
        if isinstance(declaration, ast.VariableDecl) and declaration.external
    ]


def _configuration(application: Application, given: Mapping[str, object]) -> dict[str, object]:
    """The given variables, over those in the environment. There, `_` may stand for `-` and `.`."""
    values: dict[str, object] = {}
    known: set[str] = set()
    for variable in external_variables(application):
        name = variable.name.local
        known.update((name, f"{variable.name.prefix}:{name}", f"Q{{{variable.name.uri}}}{name}"))
        for spelling in (name.replace("-", "_").replace(".", "_"), name):
            if _ENVIRONMENT_PREFIX + spelling in os.environ:
                values[name] = os.environ[_ENVIRONMENT_PREFIX + spelling]
    for name in given.keys() - known:
        raise Error(f"{application.name} declares no external variable ${name}{suggestion(name, known)}")
    return values | dict(given)
