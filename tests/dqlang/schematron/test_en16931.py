"""The official rules of EN 16931 for UBL, on the documents of their own test suite."""

import subprocess
import sys

import pytest


@pytest.mark.timeout(900)
def test_all_documents_have_the_expected_findings(shared):
    score = subprocess.run([sys.executable, shared / "schematron" / "score.py"], capture_output=True, text=True)
    assert score.stdout.startswith("1146/1146 documents agree"), score.stdout + score.stderr
