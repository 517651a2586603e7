"""Writes a plan's folder, which holds all that workers and gateways need but the values of external variables."""

import dataclasses
import os
import posixpath
import shutil
from collections.abc import Collection
from pathlib import Path

import msgspec

from dqlang import ast
from dqlang.errors import Error
from dqlang.files.finder import is_catalog
from dqlang.printer import print_module
from planner.packaging.chart_values import VALUES_FILE, write_values
from planner.packaging.host_programs import host_program
from planner.packaging.resources import Resources
from planner.packaging.services import loopback_services
from topology.formats.json_files import json_text
from topology.formats.plan import APP_FOLDER, PLAN_FILE, POSITIONS_FILE, Plan, Positions
from topology.formats.versions import FORMAT_VERSION
from topology.model.application import Application
from topology.plans.positions import origins
from topology.plans.secrets import secrets_to_set

_HEADER = "(: {what}. Written by `planner plan`. :)\n\n"


class _Named(msgspec.Struct):
    name: str


class _EarlierPlan(msgspec.Struct):
    """The fields that `plan.json` has in every format."""

    version: int
    groups: list[_Named]


def write_folder(out: Path, application: Application, plan: Plan) -> Plan:
    """Replaces an earlier plan in `out`, and touches nothing else there. Returns the plan with its files' digests."""
    contents = _Contents(application, plan)
    files = contents.files
    _clear(out, {VALUES_FILE, *(path.split("/")[0] for path in files)})
    for path, content in files.items():
        (out / path).parent.mkdir(parents=True, exist_ok=True)
        (out / path).write_bytes(content)
    secrets = [variable.name.local for variable in secrets_to_set(application.program)]
    on_loopback = loopback_services(application)
    write_values(out, plan, secrets, {name: name in on_loopback for name in application.services})
    return contents.plan


class _Contents:
    """The files of a plan's folder, by their paths within it."""

    def __init__(self, application: Application, plan: Plan) -> None:
        program = application.program
        self._resources = Resources(application)
        self._positions = Positions(FORMAT_VERSION, {})
        home = Path(program.modules[0].file).parent
        self._source_names = {module.file: os.path.relpath(module.file, home) for module in program.modules}
        self.plan = msgspec.structs.replace(plan, files=self._resources.digests(home))
        self.files = {PLAN_FILE: json_text(self.plan).encode(), **self._resources.copies()}
        self._add_program(program, f"{APP_FOLDER}/{plan.application}.dq", "imports", "The whole application")
        for group in plan.groups:
            what = f"The host program of the group {group.name}"
            self._add_program(host_program(application, plan, group), f"{group.name}.dq", f"hosts/{group.name}", what)
        self.files[POSITIONS_FILE] = json_text(self._positions).encode()

    def _add_program(self, program: ast.Program, path: str, imports_folder: str, what: str) -> None:
        """The main module imports all others itself, in their order, which is that of their rules."""
        main, *others = program.modules
        paths = [
            f"{APP_FOLDER}/{imports_folder}/{number}-{Path(module.file).stem}.dq"
            for number, module in enumerate(others, 1)
        ]
        imports = [ast.Import(posixpath.relpath(found, posixpath.dirname(path) or ".")) for found in paths]
        self._add_module(main, path, [*imports, *self._resources.catalog_options(posixpath.dirname(path))], what)
        for module, found in zip(others, paths, strict=True):
            self._add_module(module, found, [], f"{what}: a file that it imports")

    def _add_module(self, module: ast.Module, path: str, head: list[ast.Declaration], what: str) -> None:
        own = (found for found in module.declarations if not (isinstance(found, ast.Import) or is_catalog(found)))
        declarations = (*head, *(self._resources.relocated(found, posixpath.dirname(path)) for found in own))
        module = dataclasses.replace(module, declarations=declarations)
        text = _HEADER.format(what=what) + print_module(module)
        self.files[path] = text.encode()
        self._positions.modules[path] = origins(module, text, self._source_names)


def _clear(out: Path, needed: Collection[str]) -> None:
    earlier = _earlier_entries(out)
    if taken := sorted(name for name in needed if name not in earlier and os.path.lexists(out / name)):
        raise Error(f"{out / taken[0]} is in the way and is no part of an earlier plan; choose another folder")
    for entry in (out / name for name in earlier - {PLAN_FILE}):
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)


def _earlier_entries(out: Path) -> set[str]:
    try:
        earlier = msgspec.json.decode((out / PLAN_FILE).read_bytes(), type=_EarlierPlan)
    except (FileNotFoundError, UnicodeError, msgspec.DecodeError):
        return set()
    return {PLAN_FILE, VALUES_FILE, APP_FOLDER, *(Path(f"{group.name}.dq").name for group in earlier.groups)}
