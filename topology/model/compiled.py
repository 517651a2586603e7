"""An application with its configuration: compiled code, and the settings of its queues evaluated."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, Error, XQueryError, codes, suggestion
from dqlang.files.finder import finder_for
from dqlang.files.loaded import RuleSet
from dqlang.loading import rule_set_at
from dqlang.program import compile_program
from dqlang.semantics.model import SemanticModel, checked_model
from topology.interfaces.description import Options, Resource
from topology.interfaces.registry import Configured, options_naming
from topology.interfaces.validation import OptionReader
from topology.model.application import Application, Queue
from topology.model.retention import Retention
from topology.model.table_digests import table_digests
from topology.validation.rule_sets import QueueRuleSets
from topology.validation.schemas import QueueSchemas, Schema

_ENVIRONMENT_PREFIX = "DEMAQ_VAR_"


class CompiledApplication:
    """A compiled application has the code of its rules, and evaluates the settings of its queues on demand."""

    def __init__(
        self,
        application: Application,
        variables: Mapping[str, object] | None = None,
        *,
        optimize: bool = True,
        diagnostics: Diagnostics | None = None,
        model: SemanticModel | None = None,
    ) -> None:
        """Raises the static errors, unless `model` shows that there are none. Warnings go to `diagnostics`."""
        self.application = application
        self.configuration = _configuration(application, variables or {})
        self.finder = finder_for(application.program.modules)
        self._schemas: dict[Path, Schema] = {}
        self.code = compile_program(
            application.program,
            self.configuration,
            rule_seconds=application.limits.max_rule_seconds,
            max_output_bytes=application.limits.max_output_bytes,
            optimize=optimize,
            diagnostics=diagnostics,
            model=model or checked_model(application.effects),
            finder=self.finder,
        )

    def option_reader(self, diagnostics: Diagnostics) -> OptionReader:
        return OptionReader(self.code.setting, self._module_of, self.finder, diagnostics)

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
        return Path(self._module_of(expression).file).parent / self.code.setting(expression)

    def _module_of(self, expression: ast.Expr) -> ast.Module:
        return self._modules[id(expression)]

    def check_settings(self, diagnostics: Diagnostics) -> None:
        """Reports each bad `schema`, `schematron`, `retain` and option, unless it waits for an external variable."""
        reader = self.option_reader(diagnostics)
        for queue in _queues(self.application.program.declarations):
            reader.check(queue)
            checks: tuple[tuple[Callable[[ast.Expr], object], Iterable[ast.Expr]], ...] = (
                (self.schema, queue.schemas),
                (self._rule_set, queue.rule_sets),
                (self._retention, filter(None, [queue.retain])),
            )
            for read, setting in ((read, setting) for read, settings in checks for setting in settings):
                try:
                    read(setting)
                except XQueryError as error:
                    if error.code != codes.UNSET_VARIABLE:
                        diagnostics.report(error)
        for service in self.application.program.declarations:
            if isinstance(service, ast.ServiceDecl):
                reader.check(service)

    @cached_property
    def table_digests(self) -> dict[str, str]:
        """Identifies the definition of each table. Raises `XQueryError` if one uses a variable that has no value."""
        return table_digests(self.application, self.configuration)

    @cached_property
    def retentions(self) -> dict[str, Retention]:
        queues = self.application.queues.values()
        return {queue.name: self._retention(retain) for queue in queues if (retain := queue.declaration.retain)}

    @cached_property
    def schemas(self) -> dict[str, QueueSchemas]:
        queues = (queue for queue in _queues(self.application.program.declarations) if queue.schemas)
        return {queue.name: QueueSchemas([*map(self.schema, queue.schemas)]) for queue in queues}

    @cached_property
    def rule_sets(self) -> dict[str, QueueRuleSets]:
        queues = (queue for queue in _queues(self.application.program.declarations) if queue.rule_sets)
        seconds = self.application.limits.max_rule_seconds
        return {
            queue.name: QueueRuleSets([(self.file(one).name, self._rule_set(one)) for one in queue.rule_sets], seconds)
            for queue in queues
        }

    @cached_property
    def _modules(self) -> dict[int, ast.Module]:
        """The source file of each setting, by the identity of its expression."""
        return {
            id(setting): module
            for module in self.application.program.modules
            for declaration in module.declarations
            for setting in _settings(declaration)
        }

    def schema(self, expression: ast.Expr) -> Schema:
        """The schema that a setting names. Raises `XQueryError`."""
        if (file := self.file(expression)) not in self._schemas:
            self._schemas[file] = Schema(file, self.finder, expression.position)
        return self._schemas[file]

    def _rule_set(self, expression: ast.Expr) -> RuleSet:
        return rule_set_at(self.file(expression), self.finder, expression.position)

    def _retention(self, expression: ast.Expr) -> Retention:
        text = self.code.setting(expression)
        try:
            return Retention.parse(text)
        except ValueError:
            problem = f'retain takes a positive duration of up to 1000 years, such as "P30D" or "PT12H", not "{text}"'
            raise XQueryError(codes.BAD_SETTING, problem, expression.position) from None


def _settings(declaration: ast.Declaration) -> Iterator[ast.Expr]:
    """The expressions of a queue or a service that may name a file."""
    if isinstance(declaration, ast.QueueDecl):
        yield from (*declaration.schemas, *declaration.rule_sets)
    if isinstance(declaration, Configured):
        yield from (option.value for option in declaration.options)


def _queues(declarations: Iterable[ast.Declaration]) -> Iterable[ast.QueueDecl]:
    return (declaration for declaration in declarations if isinstance(declaration, ast.QueueDecl))


def external_variables(application: Application) -> list[ast.VariableDecl]:
    declarations = application.program.declarations
    return [found for found in declarations if isinstance(found, ast.VariableDecl) and found.external]


def external_names(application: Application) -> set[str]:
    """The spellings under which the external variables can be given their values."""
    return {form for variable in external_variables(application) for form in spellings(variable.name)}


def spellings(name: ast.Name) -> tuple[str, ...]:
    return name.local, f"{name.prefix}:{name.local}", f"Q{{{name.uri}}}{name.local}"


def _configuration(application: Application, given: Mapping[str, object]) -> dict[str, object]:
    """The given variables, over those in the environment. There, `_` may stand for `-` and `.`."""
    values: dict[str, object] = {}
    for variable in external_variables(application):
        name = variable.name.local
        for spelling in (name.replace("-", "_").replace(".", "_"), name):
            if _ENVIRONMENT_PREFIX + spelling in os.environ:
                values[name] = os.environ[_ENVIRONMENT_PREFIX + spelling]
    known = external_names(application)
    for name in given.keys() - known:
        raise Error(f"{application.name} declares no external variable ${name}{suggestion(name, known)}")
    return values | dict(given)
