"""Measures the cost of a message, and a worker's memory, as a history or a slice grows."""

import time

from benchmarks.contenders import Instance, demaq_worker
from benchmarks.processes import cpu_seconds, peak_megabytes
from benchmarks.rounds import Driver, medians
from benchmarks.testbed import Testbed, print_table
from benchmarks.workloads import Totals

_ROUNDS = 5
_FILL_SIZE = 50_000
_SETTLE_SECONDS = 10


def measure_history(testbed: Testbed, small: int, large: int, idle_seconds: int) -> None:
    """One worker takes payments until it has had `small`, then `large`, and then it is left alone."""
    workload, size = Totals(), max(1, small // (2 * _ROUNDS))
    with demaq_worker(workload, testbed) as worker:
        driver = Driver(testbed.cluster, workload, worker)
        costs, rows, sent = [], [], 0
        for length in (small, large):
            costs.append(_cost_after(driver, length - sent, size))
            rows.append((f"{length:,}", *_figures(costs, worker)))
            sent = length + _ROUNDS * size
        print_table(("payments in the history", "µs of CPU a payment", "ratio", "peak MB"), rows)
        print(f"Idle for {idle_seconds} s, the worker used {_idle_share(worker, idle_seconds):.1%} of a core.\n")


def measure_slice(testbed: Testbed, small: int, large: int) -> None:
    """Both workers hold `large` payments: one in accounts of `small` each, the other in a single account."""
    costs, rows = [], []
    for length in (small, large):
        workload = Totals(accounts=large // length)
        with demaq_worker(workload, testbed) as worker:
            costs.append(_cost_after(Driver(testbed.cluster, workload, worker), large, max(1, large // (2 * _ROUNDS))))
            rows.append((f"{length:,}", *_figures(costs, worker)))
    print_table(("payments in a slice", "µs of CPU a payment", "ratio", "peak MB"), rows)


def _cost_after(driver: Driver, filling: int, size: int) -> float:
    for done in range(0, filling, _FILL_SIZE):
        driver.round(min(_FILL_SIZE, filling - done))
    return 1e6 / medians([driver.round(size) for _ in range(_ROUNDS)]).per_cpu_second


def _figures(costs: list[float], worker: Instance) -> tuple[str, str, str]:
    return f"{costs[-1]:.0f}", f"{costs[-1] / costs[0]:.2f}", f"{peak_megabytes(worker.process):.0f}"


def _idle_share(worker: Instance, seconds: int) -> float:
    time.sleep(min(seconds, _SETTLE_SECONDS))
    before = cpu_seconds(worker.process)
    time.sleep(seconds)
    worker.require_alive()
    return (cpu_seconds(worker.process) - before) / seconds
