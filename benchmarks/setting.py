"""The broker and the scratch folder of a run, and the table that it ends with."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

from demaq.tools.broker import Broker
from planner.deploy import topic_admin
from topology.kafka.connection import Cluster

OwnBroker = Annotated[
    str | None, typer.Option("--bootstrap", metavar="HOST:PORT", help="Use this Kafka, and start none.")
]


class Setting(NamedTuple):
    cluster: Cluster
    folder: Path


@contextmanager
def new_setting(bootstrap: str | None) -> Iterator[Setting]:
    with TemporaryDirectory(prefix="demaq-bench-") as temporary:
        folder = Path(temporary)
        if bootstrap:
            yield Setting(Cluster(bootstrap), folder)
        else:
            with Broker(folder / "kafka", settings={"log.segment.delete.delay.ms": 1000}) as broker:
                yield Setting(Cluster(broker.bootstrap), folder)


def delete_topics(cluster: Cluster, name: str) -> None:
    """Those of the application with this unique name."""
    topic_admin.delete_topics(cluster, [topic for topic in cluster.partition_counts() if name in topic])


def chosen(names: str, known: Collection[str]) -> list[str]:
    """The value of an option that lists names, separated by commas."""
    if not set(names.split(",")) <= set(known):
        raise typer.BadParameter(f"choose from {', '.join(known)}, not {names}")
    return names.split(",")


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, as the docs hold it."""
    table = [heading, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for row in table:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print(flush=True)
