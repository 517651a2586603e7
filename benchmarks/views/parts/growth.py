"""The cost of a change, and the memory, with few rows and with ten times as many."""

from contextlib import ExitStack
from pathlib import Path

import typer

from benchmarks.processes import peak_megabytes
from benchmarks.rounds import medians
from benchmarks.testbed import print_table
from benchmarks.views.engines.driving import EngineProcess, start_engine
from benchmarks.views.method import Sizes, require_equal
from benchmarks.views.workloads import Auction, size_of

_REPORT_EVERY_BATCHES = 100


def measure_growth(folder: Path, sizes: Sizes) -> None:
    """Two embedded auctions take turns. Their keys are random, so the cache cannot hide the store.

    The first withdrawal of a bid builds an index on its id, which is why the warm-up matters here.
    """
    counts = sizes.scaled(200_000), sizes.scaled(2_000_000)
    with ExitStack() as stack:
        engines = {
            Auction.of_rows(count): stack.enter_context(start_engine("Demaq", Auction.name, folder)) for count in counts
        }
        for auction, engine in engines.items():
            _load(auction, engine)
        costs = {size: _costs(engines, size, sizes) for size in dict.fromkeys((sizes.batch, 1))}
        peaks = [peak_megabytes(engine.child) for engine in engines.values()]  # Before whole views are read.
        for auction, engine in engines.items():
            for view, expected in auction.views().items():
                require_equal(view, engine.rows(view), expected)
    print("\nThe embedded auction, in µs of CPU a change:")
    print_table(
        ("changes in a batch", *(f"{count:,} rows" for count in counts), "ratio"),
        [
            *((f"{size:,}", f"{few:.0f}", f"{many:.0f}", f"{many / few:.2f}") for size, (few, many) in costs.items()),
            ("peak MB", *(f"{peak:.0f}" for peak in peaks), ""),
        ],
    )


def _costs(engines: dict[Auction, EngineProcess], size: int, sizes: Sizes) -> list[float]:
    """The microseconds of CPU that a change takes in each engine, in batches of `size`."""
    batches, rounds = max(1, min(sizes.scaled(10_000) // size, sizes.scaled(2_000))), []
    for is_counted in sizes.counted(warm_up=2, rounds=7):
        rates = [engine.apply(auction.batches(batches, size)) for auction, engine in engines.items()]
        typer.echo(f"µs of CPU a change: {', '.join(f'{1e6 / r.per_cpu_second:.0f}' for r in rates)}", err=True)
        if is_counted:
            rounds.append(rates)
    return [1e6 / medians(rates).per_cpu_second for rates in zip(*rounds, strict=True)]


def _load(auction: Auction, engine: EngineProcess) -> None:
    loaded = 0
    for number, batch in enumerate(auction.initial_batches(), 1):
        engine.apply([batch])
        loaded += size_of([batch])
        if number % _REPORT_EVERY_BATCHES == 0:
            typer.echo(f"{loaded:,} rows are loaded", err=True)
