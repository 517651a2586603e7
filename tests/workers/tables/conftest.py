from weakref import WeakSet

import pytest

from workers.tables import cache


@pytest.fixture(autouse=True)
def own_caches(monkeypatch):
    """The stores of earlier tests may not have been collected yet, and would take their share of the memory."""
    monkeypatch.setattr(cache, "_caches", WeakSet())
