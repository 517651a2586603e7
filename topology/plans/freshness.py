"""Tells whether a plan was made from an application as it is now."""

from dataclasses import replace

from dqlang import ast
from dqlang.semantics.canonical import program_digest
from topology.fingerprints import format_1
from topology.formats.records import EPOCH_DIGITS
from topology.model.application import Application
from topology.plans.folder import PlanFolder
from topology.plans.secrets import without_secrets


def is_made_from(folder: PlanFolder, application: Application) -> bool:
    """A plan holds the program without its secrets. One of the first release holds it with them."""
    program = application.program
    return folder.plan.application == program.name and (
        _has_source(folder, program) or _has_source(folder, without_secrets(program))
    )


def _has_source(folder: PlanFolder, program: ast.Program) -> bool:
    if folder.plan.version > 1:
        return program_digest(program)[:EPOCH_DIGITS] == folder.plan.source
    # Only the digest of the printed source can tell what a rewritten program, or one with a schema, was made from.
    return format_1.source_digest(program) == folder.plan.source or _holds(folder, program)


def _holds(folder: PlanFolder, program: ast.Program) -> bool:
    """Whether the folder's program is this one, except for the routes that the planner has added."""
    routed = {found.queue.name for found in program.declarations if isinstance(found, ast.RouteDecl)}

    def is_written(declaration: ast.Declaration) -> bool:
        return not isinstance(declaration, ast.RouteDecl) or declaration.queue.name in routed

    held = folder.application.program
    modules = (replace(module, declarations=tuple(filter(is_written, module.declarations))) for module in held.modules)
    return program_digest(replace(held, modules=tuple(modules))) == program_digest(program)
