"""Turns source files into a checked application, and finds all their errors in one run."""

from collections.abc import Mapping
from pathlib import Path

from dqlang import ast, syntax
from dqlang.ast import QueueKind
from dqlang.errors import Diagnostics, XQueryError, codes
from dqlang.files.finder import finder_for
from dqlang.loading import load_files
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.linking import linked
from dqlang.semantics.merged_rows import warn_of_merged_rows
from dqlang.semantics.model import analyze
from dqlang.semantics.symbols import SymbolTable
from topology.interfaces.validation import warn_of_literal_secrets
from topology.model.application import ERRORS, Application
from topology.model.building import build_application
from topology.model.compiled import CompiledApplication
from topology.model.credentials import with_secrets_masked, without_secret_excerpts
from topology.model.declarations import Declarations
from topology.model.expression_checks import check_expressions, check_overrides
from topology.model.format_checks import check_json_focus, warn_of_unencodable_messages
from topology.model.limits import declared_limits
from topology.model.rename_checks import check_former_names
from topology.model.schedules import check_schedules
from topology.model.sound_settings import compile_sound_settings
from topology.model.statement_checks import check_reader, check_statement


def load_application(path: Path, loader: syntax.Loader = syntax.read_source) -> Application:
    """Reads and checks an application, and raises its errors. Those of XQuery itself come when it is compiled."""
    diagnostics = Diagnostics()
    application = _model(_read(path, loader, diagnostics), diagnostics)
    diagnostics.raise_errors()
    return application


def check(program: ast.Program) -> Application:
    """Checks all that concerns queues in a program that is parsed already, and raises its errors."""
    diagnostics = Diagnostics()
    application = _model(program, diagnostics)
    diagnostics.raise_errors()
    return application


def diagnose(
    path: Path,
    diagnostics: Diagnostics,
    variables: Mapping[str, object] | None = None,
    loader: syntax.Loader = syntax.read_source,
) -> CompiledApplication | None:
    """Reports every error and warning that can be found without running the application.

    Returns the compiled application if there is no error. Warnings that need a whole program come only then.
    """
    try:
        application = _model(_read(path, loader, diagnostics), diagnostics)
        model = analyze(application.effects, diagnostics)
        warn_of_literal_secrets(application.program, diagnostics)
        if diagnostics.has_errors:
            load_files(application.symbols, finder_for(application.program.modules), diagnostics)
            settings = compile_sound_settings(application, variables or {}, diagnostics.errors)
            _check_settings_and_paths(application, settings, diagnostics)
            return None
        compiled = CompiledApplication(application, variables, diagnostics=diagnostics, model=model)
        _check_settings_and_paths(application, compiled, diagnostics)
    except XQueryError as error:
        if not diagnostics.is_truncated:
            diagnostics.report(error)
        return None
    warn_of_unfed_queues(application, diagnostics)
    warn_of_unencodable_messages(compiled, diagnostics)
    if model.tables.strata:
        warn_of_merged_rows(model.tables, application.symbols.slicings, diagnostics)
    return None if diagnostics.has_errors else compiled


def warn_of_unfed_queues(application: Application, diagnostics: Diagnostics) -> None:
    """Warns of each queue that no message can reach."""
    rules, queues = application.rules.values(), application.queues.values()
    references = [rule.declaration.errorqueue for rule in rules] + [queue.declaration.errorqueue for queue in queues]
    references += [queue.declaration.response for queue in queues if queue.kind is not QueueKind.INCOMING]
    fed = {ERRORS, *(reference.name for reference in references if reference)}
    fed.update(application.changes_queues, application.scheduled_queues, application.attachment_queues)
    fed.update(*(rule.queues_fed for rule in rules))
    for queue in queues:
        is_fed_otherwise = queue.kind is QueueKind.INCOMING or queue.original or queue.interface.is_remote
        if not (queue.name in fed or queue.is_dynamic or is_fed_otherwise):
            diagnostics.warning(codes.UNFED_QUEUE, f"nothing feeds the queue {queue.name}", queue.declaration.position)


def _check_settings_and_paths(application: Application, settings: CompiledApplication, found: Diagnostics) -> None:
    settings.check_settings(found)
    check_overrides(application.program, found)
    check_schedules(settings, found)
    if any(queue.declaration.schemas for queue in application.queues.values()):
        from topology.model.path_checks import check_paths  # It imports xmlschema.

        check_paths(application, settings, found)


def _read(path: Path, loader: syntax.Loader, diagnostics: Diagnostics) -> ast.Program:
    program = syntax.load_with_recovery(path, loader, lambda error: diagnostics.report(with_secrets_masked(error)))
    diagnostics.allow(allowance for module in program.modules for allowance in module.allowances)
    return linked(without_secret_excerpts(program), diagnostics)


def _model(program: ast.Program, diagnostics: Diagnostics) -> Application:
    """The model is complete only if no error is reported."""
    declared = Declarations(program, EffectAnalysis(SymbolTable(program)), diagnostics)
    for declaration in program.declarations:
        check_expressions(declaration, declared)
        check_json_focus(declaration, diagnostics)
        if isinstance(declaration, ast.Statement):
            check_statement(declaration, declared)
    check_former_names(declared)
    application = build_application(declared, declared_limits(program.declarations, diagnostics))
    for rule in application.rules.values():
        check_reader(rule, declared)
    return application
