import pytest

from tests.support.applications import InFolder


@pytest.fixture
def in_folder(tmp_path):
    """Gives an `InFolder`, which is closed with the test."""
    places = []
    yield lambda source, **planning: places.append(InFolder(source, tmp_path, **planning)) or places[-1]
    for place in places:
        place.close()
