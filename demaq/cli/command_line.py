"""Runs a command as a process: its logging, its exit on an error, and its response to signals."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Mapping

import typer

from demaq.cli.output.logs import LogFormatter
from demaq.cli.output.terminal import echo
from dqlang.errors import Error

_TERMINATIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def new_command(help: str, subcommands: Mapping[str, Callable[..., None]] | None = None) -> typer.Typer:
    command = typer.Typer(help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for name, function in (subcommands or {}).items():
        command.command(name)(function)
    return command


def run_command(command: typer.Typer) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    gc.freeze()  # The objects of the imports live for good, so no collection need search them, even at exit.
    gc.set_threshold(50_000)  # A transaction's objects all end with it, and the default would search them meanwhile.
    try:
        command()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError) as error:
        for message in error.messages if isinstance(error, Error) else [error]:
            echo(f"error: {message}", err=True)
        raise SystemExit(1) from None


def on_termination(stop: Callable[[], object]) -> None:
    """Makes Ctrl-C, SIGTERM and a closed terminal call `stop`."""
    for number in _TERMINATIONS:
        signal.signal(number, lambda *_: stop())


def interrupt_once() -> None:
    """Makes the first request to stop raise `KeyboardInterrupt`, and ignores later ones so that clean-up ends."""

    def interrupt() -> None:
        for number in _TERMINATIONS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    on_termination(interrupt)
