"""Compiles the settings of an application that has errors elsewhere, so that their values can be checked too."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dqlang import ast
from dqlang.errors import Diagnostic, Point
from dqlang.semantics.symbols import Definition
from topology.model.application import Application
from topology.model.compiled import CompiledApplication, external_names


def compile_sound_settings(
    application: Application, variables: Mapping[str, object], errors: Iterable[Diagnostic]
) -> CompiledApplication:
    """Compiles a program that is cut down to the prologs, the sound settings and the definitions that these use.

    A setting is sound if neither it nor a definition that it uses has an error or an unresolved name.
    """
    program = _Pruner(application, errors).program()
    pruned = application.with_program(program)
    known = external_names(pruned)
    return CompiledApplication(pruned, {name: value for name, value in variables.items() if name in known})


class _Pruner:
    def __init__(self, application: Application, errors: Iterable[Diagnostic]) -> None:
        self._application = application
        self._symbols = application.symbols
        self._faults: defaultdict[str, list[Point]] = defaultdict(list)
        for span in filter(None, (error.span for error in errors)):
            self._faults[span.file].append(Point(span.line, span.column))
        self._used: set[int] = set()

    def program(self) -> ast.Program:
        program = self._application.program
        queues, services = self._application.queues.values(), self._application.services.values()
        sound: dict[int, ast.Declaration] = {id(queue.declaration): self._queue(queue.declaration) for queue in queues}
        sound |= {id(service.declaration): self._service(service.declaration) for service in services}
        for schedule in self._application.schedules.values():
            if self._kept(schedule.cron):
                sound[id(schedule)] = replace(schedule, zone=self._kept(schedule.zone))

        def pruned(module: ast.Module) -> ast.Module:
            kept = (sound.get(id(one), one) for one in module.declarations if id(one) in sound or self._stays(one))
            return replace(module, declarations=tuple(kept))

        return replace(program, modules=tuple(map(pruned, program.modules)))

    def _stays(self, declaration: ast.Declaration) -> bool:
        if isinstance(declaration, Definition):
            return id(declaration) in self._used
        return not isinstance(declaration, ast.Statement | ast.InvalidDecl) and self._is_sound(declaration)

    def _queue(self, queue: ast.QueueDecl) -> ast.QueueDecl:
        options = tuple(option for option in queue.options if self._kept(option.value))
        schemas, rule_sets = tuple(filter(self._kept, queue.schemas)), tuple(filter(self._kept, queue.rule_sets))
        return replace(queue, schemas=schemas, rule_sets=rule_sets, retain=self._kept(queue.retain), options=options)

    def _service(self, service: ast.ServiceDecl) -> ast.ServiceDecl:
        return replace(service, options=tuple(option for option in service.options if self._kept(option.value)))

    def _kept(self, setting: ast.Expr | None) -> ast.Expr | None:
        """The setting, if it is sound. Its definitions then stay too."""
        if setting is None:
            return None
        definitions = self._symbols.definitions(setting)
        if not all(map(self._is_sound, (setting, *definitions))):
            return None
        self._used.update(map(id, definitions))
        return setting

    def _is_sound(self, node: ast.Node) -> bool:
        if (span := node.span) and any(span.start <= fault < span.end for fault in self._faults[span.file]):
            return False
        return all(symbol is not None for _, symbol in self._symbols.references(node))
