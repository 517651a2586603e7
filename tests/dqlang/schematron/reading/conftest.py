import pytest

from tests.dqlang.schematron.reading.harness import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "my rules")
