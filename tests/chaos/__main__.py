"""Runs the ledger and the books on three real Kafka brokers under faults, and checks that every guarantee has held."""

import argparse
import shutil
import tempfile
from pathlib import Path
from random import Random

from tests.chaos.faults import FAULTS
from tests.chaos.run import run_chaos
from tests.support.clusters import bootstrap_of, three_nodes

_SECONDS_A_FAULT = 6
_SLOWEST_RATE, _FASTEST_RATE = 100, 1000
_BROKER_SETTINGS = {"log.cleaner.backoff.ms": 500, "broker.session.timeout.ms": 4000}


def main():
    by_name = {fault.__name__: fault for fault in FAULTS}
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--messages", type=int, default=200_000, metavar="N", help="send at least so many transfers")
    parser.add_argument("--faults", type=int, default=60, metavar="N", help="strike so often, with each kind in turn")
    parser.add_argument("--only", choices=by_name, action="append", metavar="FAULT", help="one of %(choices)s")
    parser.add_argument("--seed", type=int, default=0, help="for the traffic and the order of the faults")
    options = parser.parse_args()
    random, kinds, faults = Random(options.seed), [by_name[name] for name in options.only or by_name], []
    while len(faults) < options.faults:
        faults += random.sample(kinds, min(len(kinds), options.faults - len(faults)))
    even_rate = options.messages / (_SECONDS_A_FAULT * max(1, options.faults))
    rate = min(max(_SLOWEST_RATE, even_rate), _FASTEST_RATE)
    folder = Path(tempfile.mkdtemp(prefix="demaq-chaos-"))
    print(f"The logs and data of a run that fails stay in {folder}.", flush=True)
    with three_nodes(folder, _BROKER_SETTINGS) as brokers:
        run_chaos(folder, bootstrap_of(brokers), brokers, faults, options.messages, rate, options.seed)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
