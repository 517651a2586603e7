"""Embedded Demaq beside Pathway, and beside recomputing in DuckDB, at several sizes of batch."""

from collections.abc import Iterator
from contextlib import ExitStack
from math import isqrt
from pathlib import Path

import typer

from benchmarks.processes import peak_megabytes
from benchmarks.rounds import Rates, medians, rate_cells
from benchmarks.testbed import print_table
from benchmarks.views.engines.driving import EngineProcess, start_engine
from benchmarks.views.method import Sizes, require_equal
from benchmarks.views.workloads import Auction, Closure, TableWorkload

_ENGINES = ("Demaq", "Pathway", "DuckDB")
_BATCH_SIZES = (1, 100, 10_000)
_HEADING = ("workload", "batch", "engine", "changes a CPU second", "range", "Demaq ÷ it", "a second", "peak MB")


def compare_embedded(folder: Path, sizes: Sizes) -> None:
    rows, edges = sizes.scaled(200_000), sizes.scaled(20_000)
    table = [line for workload in (Auction.of_rows(rows), Closure(edges)) for line in _measure(workload, folder, sizes)]
    print(f"\nEmbedded, starting with {rows:,} items and bids, or with {edges:,} edges:")
    print_table(_HEADING, table)
    print(
        "Demaq has each batch and its views on disk before the next. Pathway and DuckDB keep everything in memory,\n"
        "and compute with integers where Demaq has decimals and times. DuckDB recomputes the views after each batch."
    )


def _measure(workload: TableWorkload, folder: Path, sizes: Sizes) -> Iterator[list[str]]:
    with ExitStack() as stack:
        engines = [stack.enter_context(start_engine(title, workload.name, folder)) for title in _ENGINES]
        for batch in workload.initial_batches():
            for engine in engines:
                engine.apply([batch])
        for size in _BATCH_SIZES:
            rounds = _rounds(workload, engines, size, sizes)
            _check(workload, engines)
            ours = medians(rates[0] for rates in rounds)
            for engine, rates in zip(engines, zip(*rounds, strict=True), strict=True):
                peak = f"{peak_megabytes(engine.child):.0f}"
                yield [workload.name, f"{size:,}", engine.title, *rate_cells(rates, ours), peak]


def _rounds(workload: TableWorkload, engines: list[EngineProcess], size: int, sizes: Sizes) -> list[list[Rates]]:
    """A round has the more batches the smaller they are, but few enough for an engine that recomputes after each."""
    rounds = []
    for is_counted in sizes.counted(warm_up=1, rounds=3):
        batches = workload.batches(sizes.scaled(100 // isqrt(size)), size)
        rates = [engine.apply(batches) for engine in engines]
        costs = (f"{title} {1e6 / rate.per_cpu_second:.0f}" for title, rate in zip(_ENGINES, rates, strict=True))
        typer.echo(f"{workload.name} in batches of {size:,}, µs of CPU a change: {', '.join(costs)}", err=True)
        if is_counted:
            rounds.append(rates)
    return rounds


def _check(workload: TableWorkload, engines: list[EngineProcess]) -> None:
    *incremental, recomputing = engines
    for view in workload.outputs:
        expected = recomputing.rows(view)
        for engine in incremental:
            require_equal(f"{view} in {engine.title}, against {recomputing.title},", engine.rows(view), expected)
