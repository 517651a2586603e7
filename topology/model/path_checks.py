"""Holds the paths of an application against the schemas of the queues whose messages they walk."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, Error, codes
from dqlang.paths.graph import SchemaGraph
from dqlang.paths.interpreter import EntryPoint, Nodes, PathInterpreter, StepRecord, union
from dqlang.paths.verdicts import StepVerdicts
from topology.formats.messages import DYNAMIC
from topology.model.application import ERRORS, Application, Rule
from topology.model.compiled import CompiledApplication, spellings
from topology.validation.schema_graphs import schema_graph

_UNCLEAR_NAMES = ("XPST0081", codes.DUPLICATE_NAME)
"""With one of these errors, as with a broken statement, it is not known what a path is applied to."""


def check_paths(application: Application, settings: CompiledApplication, diagnostics: Diagnostics) -> None:
    """Reports the steps that can match nothing. `settings` may be the application cut down to its sound settings."""
    has_gaps = any(isinstance(found, ast.InvalidDecl) for found in application.program.declarations)
    if has_gaps or any(error.code in _UNCLEAR_NAMES for error in diagnostics.errors):
        return
    graphs, provisional = _read_graphs(application, settings, diagnostics)
    certain = {queue: found for queue, found in graphs.items() if queue not in provisional}
    possible = _Messages(application, certain, with_imported_roots=True).interpret()
    likely = _Messages(application, graphs, with_imported_roots=False).interpret()
    verdicts = StepVerdicts(possible, likely)
    for module in application.program.modules:
        verdicts.report(module, diagnostics)


def _read_graphs(
    application: Application, settings: CompiledApplication, diagnostics: Diagnostics
) -> tuple[dict[str, list[SchemaGraph]], set[str]]:
    """The graphs of each queue whose schemas are all known, and the queues whose schemas a deployment may replace."""
    graphs: dict[str, list[SchemaGraph]] = {}
    by_file: dict[Path, SchemaGraph] = {}
    error_queues = _error_queues(application)
    for queue in settings.application.program.declarations:
        if not (isinstance(queue, ast.QueueDecl) and queue.schemas):
            continue
        try:
            files = [settings.schema(setting).path for setting in queue.schemas]
        except Error:  # It is reported already, or waits for an external variable.
            continue
        try:
            by_file |= {file: schema_graph(file, settings.finder) for file in files if file not in by_file}
        except Error as error:
            problem = f"the paths into {queue.name} are not checked, since xmlschema cannot read its schema: {error}"
            diagnostics.warning(codes.UNCHECKED_PATHS, problem, queue.position)
            continue
        if len(files) == len(application.queues[queue.name].declaration.schemas):
            graphs[queue.name] = [*map(by_file.__getitem__, files), *[_error_graph()] * (queue.name in error_queues)]
    return graphs, {name for name in graphs if _uses_defaults(application.queues[name].declaration, settings)}


def _uses_defaults(queue: ast.QueueDecl, settings: CompiledApplication) -> bool:
    """Whether the name of a schema depends on an external variable that has not been given a value."""
    used = settings.application.symbols.definitions(*queue.schemas)
    externals = (found for found in used if isinstance(found, ast.VariableDecl) and found.external)
    return any(settings.configuration.keys().isdisjoint(spellings(found.name)) for found in externals)


def _error_queues(application: Application) -> set[str]:
    owners = (found for found in application.program.declarations if isinstance(found, ast.QueueDecl | ast.RuleDecl))
    return {ERRORS, *(owner.errorqueue.name for owner in owners if owner.errorqueue)}


def _error_graph() -> SchemaGraph:
    """An error message enters its queue without validation, and may hold any message."""
    graph = SchemaGraph("an error queue")
    graph.own_roots.add("element", "", "error", graph.any_content)
    return graph


class _Messages:
    """Tells the interpreter which documents each statement sees."""

    def __init__(
        self, application: Application, graphs: Mapping[str, list[SchemaGraph]], *, with_imported_roots: bool
    ) -> None:
        self._application = application
        self._graphs = graphs
        self._with_imported_roots = with_imported_roots

    def interpret(self) -> dict[int, StepRecord]:
        symbols = self._application.symbols
        interpreter = PathInterpreter(symbols, self._history, with_imported_roots=self._with_imported_roots)
        return interpreter.run(entry for found in symbols.declarations for entry in self._entries(found))

    def _entries(self, declaration: ast.Declaration) -> Iterator[EntryPoint]:
        match declaration:
            case ast.RuleDecl(name, target, _, body):
                trigger = self._documents(self._triggers(self._application.rules[name]))
                yield EntryPoint(body, trigger, self._history(target.name))
            case ast.SlicingDecl(name, members, require):
                yield from (EntryPoint(member.value, self._history(member.queue.name)) for member in members)
                if require:
                    yield EntryPoint(require, self._history(name), self._history(name))
            case ast.RouteDecl(queue, value):
                yield EntryPoint(value, self._history(queue.name))
            case ast.RelationDecl(_, columns, ast.Ref(source), each):
                yield from (EntryPoint(column, self._history(source), each=each) for column in columns)
            case ast.FunctionDecl() if id(declaration) in self._called:
                pass
            case _:
                yield EntryPoint(declaration, None)

    def _triggers(self, rule: Rule) -> Iterable[str]:
        return (name for name in rule.queues if name != DYNAMIC or rule.queue_class in self._dynamic_classes)

    def _history(self, name: str) -> Nodes:
        """The documents of a slicing or a queue."""
        slicing = self._application.slicings.get(name)
        return self._documents(slicing.queues if slicing else [name])

    def _documents(self, names: Iterable[str]) -> Nodes:
        queues = self._application.queues
        validated = [(queues[name].original or name) if name in queues else name for name in names]
        if not all(name in self._graphs for name in validated):
            return None
        graphs = (graph for name in validated for graph in self._graphs[name])
        return union(tuple(graph.documents(with_imported_roots=self._with_imported_roots)) for graph in graphs)

    @cached_property
    def _called(self) -> set[int]:
        """The definitions that something other than a function uses, directly or not."""
        symbols = self._application.symbols
        users = (found for found in symbols.declarations if not isinstance(found, ast.FunctionDecl))
        return set(map(id, symbols.definitions(*users)))

    @cached_property
    def _dynamic_classes(self) -> set[str]:
        nodes = ast.walk(self._application.program)
        return {node.queue_class.name for node in nodes if isinstance(node, ast.CreateQueueExpr)}
