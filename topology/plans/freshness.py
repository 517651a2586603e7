"""Tells whether a plan was made from an application as it is now."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from dqlang import ast
from dqlang.files.locations import read_file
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


def changed_files(folder: PlanFolder, app_file: Path) -> list[str]:
    """The files that have been edited since the plan copied them. Where one is gone, the plan's copy serves."""
    originals = {name: Path(os.path.abspath(app_file.parent / name)) for name in folder.plan.files}
    digests = {name: file_digest(read_file(file)) for name, file in originals.items() if file.is_file()}
    return [name for name, digest in digests.items() if digest != folder.plan.files[name]]


def file_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:EPOCH_DIGITS]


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
