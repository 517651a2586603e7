import os
from contextlib import ExitStack

import pytest

from demaq.tools.broker import Broker, missing_requirement
from tests.support.requirements import SHARED, unavailable


@pytest.fixture(scope="session")
def shared():
    """The folder of cases and samples beside the checkout."""
    if not (SHARED / "cases").is_dir():
        unavailable("the cases and samples in ../shared are not there")
    return SHARED


@pytest.fixture(scope="session")
def can_run_kafka():
    """For tests that start a broker of their own."""
    if missing := missing_requirement():
        unavailable(f"Kafka tests cannot run: {missing}")


@pytest.fixture(scope="session")
def bootstrap(request, tmp_path_factory):
    """The address of a real broker that all tests share, each under an application name of its own."""
    if address := os.environ.get("DEMAQ_TEST_BOOTSTRAP"):
        yield address
    else:
        request.getfixturevalue("can_run_kafka")
        with Broker(tmp_path_factory.mktemp("kafka"), settings={"log.cleaner.backoff.ms": 200}) as broker:
            yield broker.bootstrap


@pytest.fixture
def deploy(bootstrap, tmp_path_factory):
    """Gives a planned and applied `Deployed`, whose processes end with the test."""
    from tests.support.deployments import Deployed

    with ExitStack() as stack:
        yield lambda source, **options: stack.enter_context(
            Deployed(source, tmp_path_factory.mktemp("deployed"), bootstrap, **options)
        )
