"""The `demaq` command, and the table of its subcommands."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from demaq.cli.command_line import new_command
from demaq.cli.commands import broker, develop, gateway, load, operate, run, up, worker

_COMMANDS: dict[str, Callable[..., None]] = {
    "check": develop.check,
    "eval": develop.evaluate,
    "test": develop.test,
    "run": run.run,
    "up": up.up,
    "broker": broker.broker,
    "worker": worker.worker,
    "gateway": gateway.gateway,
    "send": operate.send,
    "tail": operate.tail,
    "history": operate.history,
    "trace": operate.trace,
    "retry": operate.retry,
    "status": operate.status,
    "load": load.load,
}

command = new_command("Declarative XML message processing on Kafka.", _COMMANDS)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"demaq {version('demaq')}")
        raise typer.Exit


@command.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass
