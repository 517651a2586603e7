"""`make bench-scale`."""

import itertools
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.scale.figure import Speedup, draw
from benchmarks.scale.runs import Bookshop, Round, Variant
from benchmarks.testbed import OwnBroker, chosen, new_testbed, print_table
from demaq.cli.command_line import new_command, run_command
from planner.allocation import Strategy
from topology.plans.plan import source_digest

_HEADING = ("workers", "strategy", "rewrites", "measured", "range", "predicted", "error", "CPU of all ÷ single")
_REWRITES = {"none": False, "all": True}

command = new_command("")


@command.command()
def scale(
    workers: Annotated[str, typer.Option(help="Separated by commas.")] = "1,2,4,8",
    strategies: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(Strategy),
    rewrites: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(_REWRITES),
    scale: Annotated[float, typer.Option(min=0.001, help="Of the master data; 1 is 100,000 items.")] = 0.05,
    warm_up: Annotated[int, typer.Option(min=1, help="Requests that fill the slices, and do not count.")] = 15_000,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds whose median is reported.")] = 3,
    requests: Annotated[int, typer.Option(min=1, help="Requests in a round.")] = 8000,
    figure: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw the results.")] = None,
    bootstrap: OwnBroker = None,
) -> None:
    """Run the bookshop mix under each plan, and compare the busiest worker with a single one."""
    variants = itertools.product(
        map(int, chosen(workers, [str(count) for count in range(1, 17)])),
        map(Strategy, chosen(strategies, list(Strategy))),
        (_REWRITES[name] for name in chosen(rewrites, _REWRITES)),
    )
    speedups, rows = {}, []
    with new_testbed(bootstrap) as testbed:
        bookshop = Bookshop(testbed, scale, warm_up, rounds, requests)
        runs = _Runs(bookshop)
        for variant in itertools.starmap(Variant, variants):
            predicted, measured = runs.of(variant)
            speedups[variant] = Speedup(median(each.speedup for each in measured), predicted)
            rows.append(_row(variant, speedups[variant], measured))
    print("\nSpeed-up: the single worker's CPU seconds over the busiest worker's, on the same messages.")
    print(f"Medians of {rounds} rounds of {requests:,} requests:\n")
    print_table(_HEADING, rows)
    for count in dict.fromkeys(variant.workers for variant in speedups if variant.is_rewritten):
        print(f"Rewrites for {count}: {', '.join(bookshop.sites(count)) or 'none'}")
    if figure:
        figure.write_bytes(draw(speedups))


class _Runs:
    """Measures each plan once, however many strategies arrive at it."""

    def __init__(self, bookshop: Bookshop) -> None:
        self._bookshop = bookshop
        self._rounds: dict[object, list[Round]] = {}

    def of(self, variant: Variant) -> tuple[float, list[Round]]:
        """The predicted speed-up, and the measurements."""
        planned = self._bookshop.planned(variant)
        plan = (planned.plan.epoch, planned.plan.groups, source_digest(planned.application))
        if plan not in self._rounds:
            self._rounds[plan] = self._bookshop.measure(variant)
            for single, workers in self._rounds[plan]:
                seconds = " ".join(f"{spent:.2f}" for spent in workers)
                typer.echo(f"{', '.join(_labels(variant))}: CPU seconds {seconds}, against {single:.2f}", err=True)
        return planned.speedup, self._rounds[plan]


def _labels(variant: Variant) -> list[str]:
    return [str(variant.workers), variant.strategy.value, "all" if variant.is_rewritten else "none"]


def _row(variant: Variant, speedup: Speedup, rounds: list[Round]) -> list[str]:
    speedups = [each.speedup for each in rounds]
    return [
        *_labels(variant),
        f"{speedup.measured:.2f}",
        f"{min(speedups):.2f} to {max(speedups):.2f}",
        f"{speedup.predicted:.2f}",
        f"{speedup.predicted / speedup.measured - 1:+.0%}",
        f"{median(sum(each.workers) / each.single for each in rounds):.2f}",
    ]


run_command(command)
