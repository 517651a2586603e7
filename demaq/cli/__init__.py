"""The `demaq` command and its table of subcommands, whose code is in `commands`. `planner.py` is the other command."""

import sys
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Annotated

import typer

from demaq.cli.command_line import new_command, run_command

SUBCOMMANDS = {
    "check": "develop:check",
    "eval": "develop:evaluate",
    "test": "develop:test",
    "run": "run:run",
    "up": "up:up",
    "broker": "broker:broker",
    "worker": "worker:worker",
    "gateway": "gateway:gateway",
    "secret": "secret:secret",
    "send": "operate:send",
    "tail": "operate:tail",
    "history": "operate:history",
    "trace": "operate:trace",
    "retry": "errors:retry",
    "dismiss": "errors:dismiss",
    "export": "records:export",
    "backup": "records:backup",
    "erase": "erase:erase",
    "status": "operate:status",
    "rows": "tables:rows",
    "change": "tables:change",
    "load": "load:load",
}
"""The module and function of each. They are named, not imported, so that a start loads only the one that runs."""


def demaq_command(subcommands: Iterable[str] = SUBCOMMANDS) -> typer.Typer:
    functions = {name: resolve_name(f"demaq.cli.commands.{SUBCOMMANDS[name]}") for name in subcommands}
    command = new_command("Declarative XML message processing on Kafka.", functions)
    command.callback()(_options)
    return command


def main() -> None:
    match sys.argv[1:]:
        case [name, *_] if name in SUBCOMMANDS:
            run_command(demaq_command([name]))
        case ["--version"]:
            run_command(demaq_command([]))
        case _:
            run_command(demaq_command())


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version  # Slow to import.

        typer.echo(f"demaq {version('demaq')}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass
