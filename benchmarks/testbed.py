"""The broker and the scratch folder of a run, and the table that it ends with."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from demaq.tools.broker import Broker
from planner.topics import admin as topic_admin
from topology.kafka.connection import Cluster

_UNLIMITED_WIDTH = 10_000

OwnBroker = Annotated[
    str | None, typer.Option("--bootstrap", metavar="HOST:PORT", help="Use this Kafka, and start none.")
]


class Testbed(NamedTuple):
    """A testbed is the cluster and the scratch folder that all contenders of a run share."""

    cluster: Cluster
    folder: Path


@contextmanager
def new_testbed(bootstrap: str | None) -> Iterator[Testbed]:
    with TemporaryDirectory(prefix="demaq-bench-") as temporary:
        folder = Path(temporary)
        if bootstrap:
            yield Testbed(Cluster(bootstrap), folder)
        else:
            with Broker(folder / "kafka", settings={"log.segment.delete.delay.ms": 1000}) as broker:
                yield Testbed(Cluster(broker.bootstrap), folder)


def delete_topics(cluster: Cluster, name: str) -> None:
    """Deletes the topics of the application with this unique name."""
    topic_admin.delete_topics(cluster, [topic for topic in cluster.partition_counts() if name in topic])


def chosen(names: str, known: Collection[str]) -> list[str]:
    """The value of an option that lists names, separated by commas."""
    if not set(names.split(",")) <= set(known):
        raise typer.BadParameter(f"choose from {', '.join(known)}, not {names}")
    return names.split(",")


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints Markdown, which the docs can take as it is. No cell is wrapped, however narrow the terminal."""
    table = Table(*heading, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    Console(width=_UNLIMITED_WIDTH, markup=False, highlight=False).print(table)
