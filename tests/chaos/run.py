"""One chaos run: load, faults, calm, and the checker."""

import statistics
import time
from random import Random

from tests.chaos.installation import Installation
from tests.chaos.load import Partner
from tests.ledger.checker import check
from tests.ledger.traffic import LEDGER
from tests.support.deployments import Deployed

_BANK = LEDGER.with_name("bank.dq")
_PLANNING = {"hosts": 3, "partitions_per_host": 2}


def run_chaos(folder, bootstrap, brokers, faults, messages, rate, seed):
    """Strikes with the `faults` in order while at least `messages` transfers come in. Raises `Violation`."""
    started = time.monotonic()
    with Partner() as partner, Deployed(_BANK, folder, bootstrap, {"partner": partner.url}, **_PLANNING) as deployed:
        ledger = Installation(deployed, brokers, partner, Random(seed), rate)
        transfers = ledger.traffic.transfers
        with ledger.load, ledger.books:
            for number, fault in enumerate(faults, 1):
                name = fault.__name__.replace("_", " ")
                print(f"{time.monotonic() - started:5.0f} s {len(transfers):9,} sent  {number:3}. {name}", flush=True)
                fault(ledger)
            while len(transfers) < messages:
                ledger.await_recovery()
                time.sleep(1)
        ledger.drain()
        records, seconds = ledger.time_restore()
        # What the restored worker makes of these shows whether it has restored the right thing.
        with ledger.load, ledger.books:
            ledger.await_recovery()
        ledger.drain()
        outcome = ledger.outcome()
        check(ledger.traffic, outcome)
        ledger.books.check(ledger.until)
    print(f"{len(transfers):,} transfers, {ledger.traffic.poisons} poison records and {len(faults)} faults", end=" ")
    print(f"gave {len(outcome.journal):,} journal entries in {time.monotonic() - started:.0f} s. All guarantees hold.")
    print(f"{len(outcome.receipts) - len(set(outcome.receipts))} of {len(outcome.receipts):,} receipts were repeats.")
    print("Audited reads:", ", ".join(f"{count:,} {kind}" for kind, count in sorted(ledger.books.reads.items())) + ".")
    for cause, times in ledger.takeovers.items():
        print(f"Takeover after {cause}: median {statistics.median(times):.1f} s, at most {max(times):.1f} s", end=" ")
        print(f"({len(times)} times).")
    print(f"Restore without a disk: {records:,} records in {seconds:.2f} s, {records / seconds:,.0f} a second.")
    for exit in ledger.fleet.unplanned_exits:
        print(f"Ended by itself, and was restarted: {exit}")
