"""The options that name an application, its variables, its Kafka and its input files."""

import glob
from pathlib import Path
from typing import Annotated

import typer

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
        help="Agree that a change discards what it removes or strands of this queue, class or relation. Repeatable.",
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
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
ProfileFile = Annotated[
    Path | None, typer.Option("--profile", metavar="FILE", help="Record a profile for `planner plan --profile`.")
]


def files_at(path: str, extension: str = "xml") -> list[Path]:
    """The file, the folder's files of a format, or the files that match the pattern, in name order."""
    if Path(path).is_file() or Path(path).is_fifo():
        return [Path(path)]
    is_folder = Path(path).is_dir()
    files = sorted(
        file for file in (Path(path).iterdir() if is_folder else map(Path, glob.glob(path))) if file.is_file()
    )
    if is_folder:
        files = _of_format(files, extension) or _of_format(files, "xml")  # `demaq export` writes any message as XML.
    if not files:
        raise Error(f"there is no {extension.upper()} file at {path}")
    return files


def _of_format(files: list[Path], extension: str) -> list[Path]:
    if extension == "bin":  # Any file is binary.
        return [file for file in files if not file.name.startswith(".")]
    return [file for file in files if file.name.lower().endswith(f".{extension}")]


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
