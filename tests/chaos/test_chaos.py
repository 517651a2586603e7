from tests.chaos import faults
from tests.chaos.run import run_chaos


def test_the_ledger_keeps_its_guarantees_through_a_short_run(bootstrap, tmp_path):
    short = [faults.send_poison, faults.kill_the_gateway, faults.pause_a_worker, faults.fill_a_disk]
    run_chaos(
        tmp_path,
        bootstrap,
        [],
        [*short, faults.kill_and_restart_a_worker, faults.kill_the_home],
        messages=2000,
        rate=150,
        seed=1,
    )
