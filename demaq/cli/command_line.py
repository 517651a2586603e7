"""What the `demaq` and `planner` commands share: their common options, and how they end on an error."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from demaq.cli.terminal import LogFormatter, echo
from dqlang.errors import Error
from topology.kafka.connection import DEFAULT_BOOTSTRAP, Cluster, read_settings

AppFile = Annotated[Path, typer.Argument(metavar="APP.dq", help="The application.")]
PlanDirectory = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `planner plan --out` wrote.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set an external variable. Repeatable.")
]
Drops = Annotated[
    list[str] | None,
    typer.Option(
        "--drop",
        metavar="NAME",
        help="Agree that a change discards what it would remove or strand of this queue or class. Repeatable.",
    ),
]
Bootstrap = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", envvar="DEMAQ_BOOTSTRAP", show_default=DEFAULT_BOOTSTRAP, help="Kafka brokers."),
]
KafkaConfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", envvar="DEMAQ_KAFKA_CONFIG", help="librdkafka settings, one name=value a line."),
]


def new_command(help: str) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def run_command(command: typer.Typer) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    gc.freeze()  # What the imports made stays for good, so no collection need search it, nor the one at exit.
    gc.set_threshold(50_000)  # A transaction's objects all end with it, and the default would search them meanwhile.
    try:
        command()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError) as error:
        echo(f"error: {error}", err=True)
        raise SystemExit(1) from None


def pairs(assignments: list[str] | None, option: str, form: str) -> list[tuple[str, str]]:
    """The two sides of each `a=b` given for a repeatable option."""
    split = [assignment.partition("=") for assignment in assignments or ()]
    if any(not (name and equals) for name, equals, _ in split):
        raise typer.BadParameter(f"expected {form}", param_hint=option)
    return [(name, value) for name, _, value in split]


def variables_of(assignments: list[str] | None) -> dict[str, str]:
    return dict(pairs(assignments, "--set", "NAME=VALUE"))


def cluster_of(application: str, bootstrap: str | None, kafka_config: Path | None) -> Cluster:
    return Cluster(bootstrap, read_settings(kafka_config) if kafka_config else None, application)
