"""Follows the tutorial as a reader would."""

from contextlib import ExitStack

from tests.docs.blocks import blocks_of
from tests.docs.reader import Reader
from tests.support.requirements import ROOT, require_program


def test_the_tutorial_works_as_written(can_run_kafka, tmp_path):
    require_program("helm"), require_program("curl")
    (tmp_path / "helm").symlink_to(ROOT / "helm")
    folder = tmp_path / "cafe"
    folder.mkdir()
    blocks = blocks_of(ROOT / "docs" / "tutorial.md")
    assert any("demaq retry" in block.text for block in blocks)
    with ExitStack() as stack:
        reader = Reader(folder, stack)
        for block in blocks:
            reader.follow(block)
