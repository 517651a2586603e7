"""Random programs under random batches, messages, restarts and edits, through the public API.

`DEMAQ_TEST_VIEW_SEEDS=1000` runs that many programs.
"""

import math
import os
from collections import Counter
from decimal import Decimal
from random import Random

import pytest
from lxml import etree

import demaq
from planner.planning import write_plan
from tests.recomputation.oracle import recompute
from tests.recomputation.programs import Program
from tests.recomputation.values import CLASSES, canonical, from_text
from tests.recomputation.world import World
from workers.engine.views import coordinator

SEEDS = range(int(os.environ.get("DEMAQ_TEST_VIEW_SEEDS", "4")))
ROUNDS = 24
PLANNED_EVERY = 6


class Run:
    def __init__(self, seed, folder):
        self._random = Random(seed)
        self._program = Program(self._random)
        self._world = World(self._random, self._program)
        self._folder = folder
        self._plan = folder / "plan" if seed % PLANNED_EVERY == PLANNED_EVERY - 1 else None
        self._app = self._open()
        self._followed = {table.name: self._rows(self._app, table) for table in self._program.tables}
        """Each table, as its first rows and its queue of changes add up."""
        self._messages_seen = Counter()

    def play(self):
        try:
            self._world.change(self._app, most=8)
            self._check(is_one_step=True)
            actions = {
                self._batch: 8,
                self._message: 6,
                self._delete: 2,
                self._expire: 1,
                self._burst: 2,
                self._edit: 2,
            }
            for _ in range(ROUNDS):
                (action,) = self._random.choices(list(actions), list(actions.values()))
                self._check(is_one_step=action())
        finally:
            self._app.close()

    def _open(self):
        source = self._folder / "app.dq"
        source.write_text(self._program.text(), encoding="utf-8")
        print(self._program.text(), self._program.variables, sep="\n")
        if self._plan:
            write_plan(source, self._plan, hosts=3)
        return demaq.open(source, self._folder / "data", self._program.variables, self._plan)

    def _reopen(self):
        self._app.close()
        self._app = self._open()

    def _batch(self):
        self._world.change(self._app)
        return True

    def _message(self):
        before = self._row_errors()
        bad_rows = self._world.send(self._app)
        self._app.drain()
        assert self._row_errors() - before == bad_rows
        return True

    def _delete(self):
        self._world.delete(self._app)
        return True

    def _expire(self):
        self._world.advance(self._app)
        return False

    def _burst(self):
        """Several steps and restarts, with no read and no drain between them."""
        for _ in range(self._random.randint(2, 5)):
            if self._random.random() < 0.25:
                self._reopen()
            self._random.choice([self._world.change, self._world.send])(self._app)
        return False

    def _edit(self):
        self._program.edit()
        self._reopen()
        return self._burst() if self._random.random() < 0.5 else False

    def _row_errors(self):
        return sum(" of H" in error.xml and "cannot be made" in error.xml for error in self._app.messages("errors"))

    def _check(self, is_one_step):
        self._app.drain()
        program = self._program
        expected = recompute(program.strata, self._world.relations(), program.variables)
        with self._app.snapshot() as snapshot:
            for table in program.tables:
                rows = self._rows(snapshot, table)
                assert _rounded(table, rows) == _rounded(table, expected[table.name]), table.text()
                self._follow(table, rows, is_one_step)
        if program.asked:
            self._app.send("ask", "<m/>")
            self._app.drain()
            assert self._app.messages("answers")[-1].xml == f"<n>{len(expected[program.asked])}</n>"

    def _rows(self, reader, table):
        rows = [tuple(map(canonical, row.values())) for row in reader.rows(table.name)]
        classes = [CLASSES[column.type] for column in table.columns]
        assert all(type(it) in (wanted, type(None)) for row in rows for it, wanted in zip(row, classes, strict=True))
        assert len(set(rows)) == len(rows)
        return set(rows)

    def _follow(self, table, rows, is_one_step):
        followed, messages = self._followed[table.name], self._app.messages(f"of{table.name}")
        changes = [etree.fromstring(message.body) for message in messages[self._messages_seen[table.name] :]]
        self._messages_seen[table.name] = len(messages)
        if is_one_step:
            net = ["removed"] * len(followed - rows) + ["added"] * len(rows - followed)
            assert [change.tag for change in changes] == net, table.text()
        for change in changes:
            texts = ((change.get(f"c{place}"), column.type) for place, column in enumerate(table.columns))
            row = tuple(None if text is None else from_text(text, type_name) for text, type_name in texts)
            assert (row in followed) == (change.tag == "removed"), table.text()
            followed ^= {row}
        assert followed == rows, table.text()


def _rounded(table, rows):
    """Cuts averages to the digits that any implementation has."""

    def cell(column, value):
        is_inexact = column.aggregate == "avg" and value is not None and math.isfinite(value)
        return Decimal(f"{float(value):.12g}") if is_inexact else value

    return {tuple(map(cell, table.columns, row)) for row in rows}


@pytest.mark.parametrize("seed", SEEDS)
def test_views_and_their_changes_equal_a_recomputation(seed, tmp_path, monkeypatch):
    if seed % 2:  # Steps then run between the chunks of a fill.
        monkeypatch.setattr(coordinator, "FILL_ROWS", 2)
    Run(seed, tmp_path).play()
