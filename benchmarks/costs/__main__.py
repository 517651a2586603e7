"""`make bench-costs ARGS=latency|fairness|history|slice|planning`."""

from typing import Annotated

import typer

from benchmarks.costs.fairness import measure_fairness
from benchmarks.costs.growth import measure_history, measure_slice
from benchmarks.costs.latency import measure_latency
from benchmarks.costs.planning import measure_planning
from benchmarks.testbed import OwnBroker, new_testbed
from demaq.cli.command_line import new_command, run_command

Count = Annotated[int, typer.Option(min=2)]

command = new_command("What Demaq costs.")


@command.command()
def latency(requests: Count = 1000, bootstrap: OwnBroker = None) -> None:
    """The time to an HTTP reply at low load, against a bare transactional round trip."""
    with new_testbed(bootstrap) as testbed:
        measure_latency(testbed, requests)


@command.command()
def fairness(entries: Count = 50_000, bootstrap: OwnBroker = None) -> None:
    """The time to an HTTP reply while a statement of so many entries is booked."""
    with new_testbed(bootstrap) as testbed:
        measure_fairness(testbed, entries)


@command.command()
def history(
    small: Count = 200_000, large: Count = 2_000_000, idle_seconds: Count = 30, bootstrap: OwnBroker = None
) -> None:
    """The cost of a message and the worker's memory at two lengths of history, then its CPU while idle."""
    with new_testbed(bootstrap) as testbed:
        measure_history(testbed, small, max(large, 2 * small), idle_seconds)


@command.command("slice")
def slice_length(small: Count = 100, large: Count = 100_000, bootstrap: OwnBroker = None) -> None:
    """The cost of a running total on a short and on a long slice."""
    with new_testbed(bootstrap) as testbed:
        measure_slice(testbed, small, max(large, small))


@command.command()
def planning(count: Count = 1000) -> None:
    """The time to plan an application of many queues or rules for 8 hosts."""
    measure_planning(count)


run_command(command)
