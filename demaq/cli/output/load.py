"""Shows the progress of a load test, and prints its report."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from demaq.cli.output.tables import table
from demaq.cli.output.terminal import echo, echo_json
from demaq.tools.load.driver import OnProgress
from demaq.tools.load.report import LoadReport, RequestStatistics

_HEADINGS = ("request", ">sent", ">answered", ">failed", ">unanswered", ">p50 ms", ">p99 ms", ">max ms")


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[OnProgress]:
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=total if math.isfinite(total) else None)
        yield lambda count: bar.advance(task, count)


def print_report(report: LoadReport, as_json: bool) -> None:
    if as_json:
        echo_json(msgspec.json.format(msgspec.json.encode(report)))
        return
    if report.setup_messages:
        echo(f"Set-up: {report.setup_messages:,} messages in {report.setup_seconds:.1f} s")
    if report.total.sent:
        rows = [*report.kinds.items(), ("all", report.total)]
        echo(table(_HEADINGS, ((name, *_cells(figures)) for name, figures in rows)))
        echo(f"Throughput: {report.throughput:,.1f} requests/s over {report.seconds:.1f} s")
    if report.errors:
        echo(f"Errors: {report.errors:,} in the queue errors")


def _cells(figures: RequestStatistics) -> list[str]:
    counts = (figures.sent, figures.answered, figures.failed, figures.unanswered)
    times = (figures.p50_ms, figures.p99_ms, figures.max_ms)
    return [*(f"{count:,}" for count in counts), *("-" if ms is None else f"{ms:,.1f}" for ms in times)]
