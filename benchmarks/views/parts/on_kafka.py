"""The auction on Kafka, beside Kafka Streams' tables."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import typer

from benchmarks.contenders import deployed_worker, peer, streams_command
from benchmarks.processes import peak_megabytes
from benchmarks.rounds import medians, rate_cells
from benchmarks.testbed import Testbed, print_table
from benchmarks.views.drivers import AuctionDriver, DemaqDriver, Round, StreamsDriver
from benchmarks.views.method import Sizes, require_equal
from benchmarks.views.workloads import APPS, Auction
from topology.kafka.reading import Reader

_STREAMS_JOBS = {"Kafka Streams, foreign-key join": "JoinedAuction", "Kafka Streams, bids by item": "GroupedAuction"}
_HEADING = ("bids as", "contender", "changes a CPU second", "range", "Demaq ÷ it", "a second", "outputs", "peak MB")


def compare_on_kafka(testbed: Testbed, sizes: Sizes) -> None:
    items, changes = sizes.scaled(20_000), sizes.scaled(20_000)
    table = [line for form in ("messages", "rows") for line in _measure(form, items, changes, testbed, sizes)]
    print(f"\nThe auction on Kafka, exactly once, with {items:,} items and rounds of {changes:,} changes:")
    print_table(_HEADING, table)
    print(
        f"Demaq applies each message, and each batch of {sizes.batch:,} changes, as one step of all its tables, and\n"
        "sends that step's changes. Kafka Streams updates one table after another, and its cache merges the changes\n"
        "of a commit interval. The CPU time is the worker's, without the broker's and the clients'."
    )


def _measure(form: str, items: int, changes: int, testbed: Testbed, sizes: Sizes) -> Iterator[list[str]]:
    auction = Auction(items, bids=0, withdraws=form == "rows")
    with ExitStack() as stack:
        drivers = dict(_start(form, testbed, stack))
        batches = list(auction.initial_batches())
        for driver in drivers.values():
            driver.load(batches)
        rounds: dict[str, list[Round]] = {title: [] for title in drivers}
        for is_counted in sizes.counted(warm_up=7, rounds=5):
            batches, winners = auction.batches(max(1, changes // sizes.batch), sizes.batch), auction.views()["Winners"]
            latest = {title: driver.round(batches, winners) for title, driver in drivers.items()}
            costs = "; ".join(f"{title} {1e6 / done.rates.per_cpu_second:.0f}" for title, done in latest.items())
            typer.echo(f"bids as {form}, µs of CPU a change: {costs}", err=True)
            for title in latest if is_counted else ():
                rounds[title].append(latest[title])
        ours = medians(done.rates for done in rounds["Demaq"])
        for title, driver in drivers.items():
            require_equal(f"Unsold in {title}", driver.unsold(), auction.views()["Unsold"])
            rates = [done.rates for done in rounds[title]]
            yield [
                form,
                title,
                *rate_cells(rates, ours),
                f"{sum(done.outputs for done in rounds[title]) / len(rates):,.0f}",
                f"{peak_megabytes(driver.contender.process):.0f}",
            ]


def _start(form: str, testbed: Testbed, stack: ExitStack) -> Iterator[tuple[str, AuctionDriver]]:
    def reader() -> Reader:
        return stack.enter_context(closing(Reader(testbed.cluster, "driver", follows=True)))

    deployed, worker = stack.enter_context(deployed_worker(APPS / f"auction-{form}.dq", testbed))
    yield "Demaq", DemaqDriver(deployed.app, worker, reader(), sends_messages=form == "messages")
    for title, main_class in _STREAMS_JOBS.items():
        command = [*streams_command(main_class, testbed), form]
        job = stack.enter_context(peer(command, Auction.name, ("items", "bids"), ("leads",), testbed))
        yield title, StreamsDriver(job, reader(), sends_messages=form == "messages")
