from uuid import uuid4

import pytest

from tests.demaq.gateways.odata.calling import SHOP, serving

VALUES = [
    {"n": 1, "text": "O'Neil + Co", "flag": True, "amount": "12345678901234567890.123456789", "ratio": 1.5}
    | {"day": "2030-01-31", "at": "2030-01-31T23:30:15.123456789Z", "span": "P1DT2H"},
    {"n": 2, "text": " Ärger ", "flag": False, "amount": "-2.50", "ratio": "INF"}
    | {"day": "2029-12-31", "at": "2030-02-01T01:00:00+01:00", "span": "-PT0.5S"},
    {"n": 3, "text": "", "amount": "0.1", "ratio": "NaN"},
    {"n": 4},
    {"n": -5, "text": "=1+1", "ratio": 0.1},
]


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """Tests share it. They leave `Values` and `Numbers` as they are, and give their items ids of their own."""
    with serving(SHOP, tmp_path_factory.mktemp("shop")) as shop:
        numbers = [{"n": n, "parity": "odd" if n % 2 else "even", "rest": n % 7} for n in range(2500)]
        shop.app.change(add={"Values": VALUES, "Numbers": numbers})
        yield shop


@pytest.fixture
def id():
    return uuid4().hex
