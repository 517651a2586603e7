from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.demaq.gateways.partners import Partner
from tests.demaq.gateways.running import embedded, on_kafka
from tests.demaq.gateways.soap.calling import PASSWORD
from topology.interfaces.callers.hashes import hash_chosen
from topology.interfaces.callers.lists import caller_line

DESK = Path(__file__).parent / "desk" / "desk.dq"


def running_desk(request, folder, is_on_kafka):
    with ExitStack() as stack:
        partner = stack.enter_context(Partner())
        callers = caller_line("ann", hash_chosen(PASSWORD.encode()))
        variables = {"partner": partner.url, "password": PASSWORD, "callers": callers}
        if is_on_kafka:
            desk = stack.enter_context(on_kafka(DESK, folder, request.getfixturevalue("bootstrap"), variables))
        else:
            desk = stack.enter_context(embedded(DESK, folder / "data", variables))
        desk.partner, desk.folder = partner, folder
        yield desk


@pytest.fixture(scope="session")
def desk(request, tmp_path_factory):
    """`desk.dq`, running embedded."""
    yield from running_desk(request, tmp_path_factory.mktemp("desk"), is_on_kafka=False)


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def any_desk(request, tmp_path_factory):
    if request.param == "embedded":
        yield request.getfixturevalue("desk")
    else:
        yield from running_desk(request, tmp_path_factory.mktemp("desk"), is_on_kafka=True)
