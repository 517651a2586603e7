from contextlib import ExitStack

from tests.docs.blocks import blocks_of
from tests.docs.reader import Reader
from tests.support.requirements import ROOT, require_program


def test_the_recipes_work_as_written(tmp_path):
    require_program("curl")
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for block in blocks_of(ROOT / "docs" / "recipes.md"):
            reader.follow(block)
    assert len(list((tmp_path / "archive").glob("*.xml"))) == 3
