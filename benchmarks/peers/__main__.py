"""`make bench`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Annotated, NamedTuple

import typer

from benchmarks.contenders import CONTENDERS, Contender
from benchmarks.processes import peak_megabytes
from benchmarks.rounds import Driver, Rates, medians, rate_cells
from benchmarks.testbed import OwnBroker, Testbed, chosen, new_testbed, print_table
from benchmarks.workloads import IrregularRouting, Products, Routing, Totals, Workload
from demaq.cli.command_line import new_command, run_command

_HEADING = ("workload", "contender", "per CPU second", "range", "Demaq ÷ it", "per second", "peak MB", "lines")

command = new_command("")


class Schedule(NamedTuple):
    """A schedule gives the numbers of warm-up rounds and of measured rounds, and the messages in each."""

    warm_up: int
    rounds: int
    size: int


class Result(NamedTuple):
    """A result holds one contender's measured rounds, its peak memory and its lines of code."""

    rounds: list[Rates]
    megabytes: float
    lines: int


@command.command()
def compare(
    workloads: Annotated[str, typer.Option(help="Separated by commas.")] = "routing,irregular,products,totals",
    contenders: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(CONTENDERS),
    warm_up: Annotated[int, typer.Option(min=1, help="Rounds that do not count.")] = 7,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds whose median is reported.")] = 7,
    size: Annotated[int, typer.Option(min=1, max=150_000, help="Messages in a round.")] = 20_000,
    items: Annotated[int, typer.Option(min=1, help="Items in the catalogue.")] = 100_000,
    bootstrap: OwnBroker = None,
) -> None:
    """Give each contender each workload, one round at a time, and check every output."""
    makers: dict[str, Callable[[], Workload]] = {
        "routing": Routing,
        "irregular": IrregularRouting,
        "products": lambda: Products(items),
        "totals": Totals,
    }
    workload_names, contender_names = chosen(workloads, makers), chosen(contenders, CONTENDERS)
    schedule, rows = Schedule(warm_up, rounds, size), []
    with new_testbed(bootstrap) as testbed:
        for workload in workload_names:
            entered = {name: CONTENDERS[name] for name in contender_names}
            rows += _rows(workload, _measure(entered, makers[workload], schedule, testbed))
    print(f"\nMessages, as medians of {rounds} rounds of {size:,} after {warm_up} rounds of warm-up:\n")
    print_table(_HEADING, rows)


def _measure(
    contenders: Mapping[str, Contender], workload: Callable[[], Workload], schedule: Schedule, testbed: Testbed
) -> dict[str, Result]:
    """The contenders alternate round by round, so that a drift in the machine's speed affects all alike."""
    with ExitStack() as stack:
        running, drivers = {}, {}
        for name, contender in contenders.items():
            own = workload()
            running[name] = stack.enter_context(contender.start(own, testbed))
            drivers[name] = Driver(testbed.cluster, own, running[name])
            drivers[name].load_reference_data()
        rounds = []
        for _ in range(schedule.warm_up + schedule.rounds):
            rounds.append({name: driver.round(schedule.size) for name, driver in drivers.items()})
            costs = ", ".join(f"{name} {1e6 / rates.per_cpu_second:.0f}" for name, rates in rounds[-1].items())
            typer.echo(f"{own.name}, µs of CPU a message: {costs}", err=True)
        return {
            name: Result(
                [rates[name] for rates in rounds[schedule.warm_up :]],
                peak_megabytes(running[name].process),
                contender.lines_of_code(own),
            )
            for name, contender in contenders.items()
        }


def _rows(workload: str, results: Mapping[str, Result]) -> Iterator[list[str]]:
    ours = medians(results["demaq"].rounds) if "demaq" in results else None
    for name, (rounds, megabytes, lines) in results.items():
        yield [workload, CONTENDERS[name].title, *rate_cells(rounds, ours), f"{megabytes:.0f}", str(lines)]


run_command(command)
