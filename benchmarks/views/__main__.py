"""`make bench-views`."""

import resource
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.testbed import OwnBroker, chosen, new_testbed
from benchmarks.views.method import Sizes
from benchmarks.views.parts.embedded import compare_embedded
from benchmarks.views.parts.growth import measure_growth
from benchmarks.views.parts.lookups import measure_lookups
from benchmarks.views.parts.on_kafka import compare_on_kafka
from demaq.cli.command_line import new_command, run_command

_WITH_BROKER = {"kafka": compare_on_kafka, "lookups": measure_lookups}
_WITHOUT_BROKER = {"embedded": compare_embedded, "growth": measure_growth}
_PARTS = ("kafka", "embedded", "growth", "lookups")

command = new_command("")


@command.command()
def compare(
    parts: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(_PARTS),
    scale: Annotated[float, typer.Option(min=0.001, help="A factor for the numbers of rows and of changes.")] = 1.0,
    warm_up: Annotated[int | None, typer.Option(min=0, help="Rounds that do not count, for every part.")] = None,
    rounds: Annotated[int | None, typer.Option(min=1, help="Rounds whose median is reported, for every part.")] = None,
    batch: Annotated[int, typer.Option(min=1, help="Changes in a batch, for the parts kafka and growth.")] = 100,
    gigabytes: Annotated[int, typer.Option(min=2, help="The most memory that one process may take.")] = 6,
    bootstrap: OwnBroker = None,
) -> None:
    """Measure relations and views beside other engines, and check that all give the same rows."""
    resource.setrlimit(resource.RLIMIT_DATA, (gigabytes << 30, gigabytes << 30))
    sizes = Sizes(scale, warm_up, rounds, batch)
    for part in chosen(parts, _PARTS):
        if part in _WITH_BROKER:
            with new_testbed(bootstrap) as testbed:
                _WITH_BROKER[part](testbed, sizes)
        else:
            with TemporaryDirectory(prefix="demaq-bench-") as folder:
                _WITHOUT_BROKER[part](Path(folder), sizes)


run_command(command)
