"""Programs from Soufflé's test suite, under additions and removals."""

import subprocess
import sys

import pytest


@pytest.mark.timeout(900)
def test_all_datalog_programs_hold(shared):
    score = subprocess.run([sys.executable, shared / "datalog" / "score.py"], capture_output=True, text=True)
    assert score.stdout == "66/66 programs hold\n", score.stderr
