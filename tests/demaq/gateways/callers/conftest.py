import pytest

from tests.demaq.gateways.callers.calling import desk_in
from tests.demaq.gateways.running import embedded


@pytest.fixture(scope="package")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    with embedded(desk_in(folder), folder / "data") as running:
        yield running
