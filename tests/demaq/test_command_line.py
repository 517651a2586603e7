"""The tables that the commands print, and the modules that they load to start."""

import subprocess
import sys

import pytest

from demaq.cli.output.tables import table


def test_columns_are_two_spaces_apart_and_numbers_may_stand_right():
    assert table(("NAME", ">N", "NOTE"), [("a", 1000, "x"), ("longer", 1, "")]).split("\n") == [
        "NAME       N  NOTE",
        "a       1000  x",
        "longer     1",
    ]
    assert table(("NAME",), []) == ""


@pytest.mark.parametrize("environment", [{"COLUMNS": "20"}, {"TERM": "dumb", "FORCE_COLOR": "1"}])
def test_a_cell_is_never_cut_wrapped_or_taken_as_markup(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    cells = ["word " * 1000 + "end", "[bold]b[/bold] [/] :smile: \\[x]"]
    assert table(("A", "B"), [cells]).split("\n")[1:] == ["  ".join(cells)]


def test_a_cell_cannot_steer_the_terminal_or_start_a_line():
    assert table(("A",), [["a\x1b[2J\x07\r\n\x9b\u2028b"]]) == "A\na\ufffd[2J" + "\ufffd" * 5 + "b"


@pytest.mark.parametrize(
    ("module", "arguments", "unwanted"),
    [
        ("demaq.cli.planner", ["--help"], {"demaq.gateways", "aiohttp", "scipy"}),
        ("demaq.cli", ["--help"], {"aiohttp", "aiosmtpd", "planner.planning", "scipy"}),
        ("demaq.cli", ["--version"], {"demaq.cli.commands"}),
        ("demaq.cli", ["eval", "1"], {"demaq.cli.commands.run", "demaq.gateways", "rich"}),
    ],
)
def test_a_command_starts_without_the_modules_that_it_does_not_need(module, arguments, unwanted):
    script = f"import atexit, sys, {module}; atexit.register(lambda: print(*sys.modules)); {module}.main()"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    loaded = done.stdout.splitlines()[-1].split()
    assert module in loaded
    assert unwanted.intersection(loaded) == set()
