"""Runs the commands in the READMEs of the examples with services, and compares what they print."""

import shutil
from contextlib import ExitStack

import pytest

from tests.docs.blocks import blocks_of
from tests.docs.reader import Reader
from tests.support.requirements import ROOT, require_program


@pytest.mark.parametrize("example", ["auction", "e-invoicing", "invoice-matching"])
def test_a_readme_works_as_written(example, tmp_path):
    require_program("curl")
    folder = shutil.copytree(ROOT / "examples" / example, tmp_path / example, ignore=shutil.ignore_patterns(".demaq"))
    blocks = blocks_of(folder / "README.md")
    assert any(block.language == "console" and "/odata/" in block.text for block in blocks)
    with ExitStack() as stack:
        reader = Reader(folder, stack)
        for block in blocks:
            reader.follow(block)
