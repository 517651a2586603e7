"""Runs the production task code on a model of Kafka, under seeded faults."""

import argparse
import logging
import sys
import time
from collections import Counter
from contextlib import nullcontext

from tests.simulation.workloads import BOOKS_BUGS, BUGS, WORKLOADS
from tests.simulation.world import World


def main():
    bugs = BUGS | {name: (WORKLOADS["books"], bug) for name, (_, bug) in BOOKS_BUGS.items()}
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, metavar="N", help="run the seeds 0 to N - 1")
    parser.add_argument("--seed", type=int, metavar="S", help="replay one seed, and print what happens")
    parser.add_argument("--plant", choices=bugs, help="break the code first, to see the checker fail")
    parser.add_argument("--workload", choices=WORKLOADS, help="run it alone; by default, three take turns")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # Each restart after a crash warns of it.
    finder, bug = bugs.get(options.plant, (None, nullcontext()))
    workload = WORKLOADS.get(options.workload, finder)
    with bug:
        if options.seed is None:
            return sweep(options.seeds, workload)
        World(options.seed, trace=True, workload=workload).play()
        print("all guarantees hold")
        return 0


def sweep(seeds, workload):
    started, faults, failed = time.process_time(), Counter(), 0
    for seed in range(seeds):
        world = World(seed, workload=workload)
        try:
            world.play()
        except Exception as error:
            failed += 1
            print(f"--seed {seed} fails: {type(error).__name__}: {error}", flush=True)
        faults += world.faults
    for fault, count in sorted(faults.items()):
        print(f"{count:9,}  {fault}")
    print(f"{seeds:,} seeds, {faults.total():,} faults, {failed:,} failed, {time.process_time() - started:.0f} CPU s")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
