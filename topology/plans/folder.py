"""Reads the folder that `planner plan` writes."""

import os
from functools import cached_property
from pathlib import Path

from dqlang import ast, syntax
from dqlang.errors import Error
from topology.formats.json_files import read_document
from topology.formats.plan import APP_FOLDER, PLAN_FILE, POSITIONS_FILE, Plan, Positions
from topology.formats.upgrades import Stored
from topology.model.application import Application
from topology.model.checking import check
from topology.model.home import queues_in_home
from topology.plans.positions import restored


class PlanFolder:
    """A plan folder holds `plan.json`, the whole application, and the program of each group."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer = f"planner plan APP.dq --out {path}"
        self.plan = read_document(path / PLAN_FILE, Stored.PLAN, Plan, self._writer)

    @cached_property
    def application(self) -> Application:
        """The whole application, as clients, gateways and the intake need it."""
        return self._load(self.path / APP_FOLDER / f"{self.plan.application}.dq")

    def host_program(self, group: str) -> Application:
        """The program that the group's workers run."""
        return self._load(self.path / f"{group}.dq")

    @cached_property
    def _positions(self) -> Positions:
        return read_document(self.path / POSITIONS_FILE, Stored.POSITIONS, Positions, self._writer)

    def _load(self, file: Path) -> Application:
        program = check(ast.Program(self.plan.application, tuple(map(self._as_written, syntax.load(file).modules))))
        if unplaced := program.queues.keys() - self.plan.placements.keys():
            raise Error(f"{self.path / PLAN_FILE} has no place for {min(unplaced)}; run `{self._writer}` again")
        if program.tables and not self._has_home_for(program):
            raise Error(f"{self.path / PLAN_FILE} has no home task that fits the program; run `{self._writer}` again")
        return program

    def _has_home_for(self, program: Application) -> bool:
        """Whether there is a home, and it holds all that the rules which call `qs:rows` need."""
        placements = [self.plan.placements[name] for name in queues_in_home(program)]
        return self.plan.home is not None and all(
            (found.group, found.partition) == self.plan.home
            and (found.spread == "fixed" or self.plan.group(found.group).partitions == 1)
            for found in placements
        )

    def _as_written(self, module: ast.Module) -> ast.Module:
        origins = self._positions.modules.get(Path(os.path.relpath(module.file, self.path)).as_posix())
        return restored(module, Path(module.file).read_text(encoding="utf-8-sig"), origins)
