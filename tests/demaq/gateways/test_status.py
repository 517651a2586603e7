"""What a gateway logs when it pauses."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

from demaq.client.interface import GatewayStatus
from demaq.gateways.core import status


@pytest.mark.parametrize(("is_stopping", "warnings"), [(False, ["pausing: the plan has changed"]), (True, [])])
def test_a_pause_is_one_warning_unless_the_gateway_is_stopping(monkeypatch, caplog, is_stopping, warnings):
    monkeypatch.setattr(status, "WAIT_SECONDS", 0)
    paused = GatewayStatus(pause="the plan has changed")

    def answers():
        yield GatewayStatus()
        if is_stopping:
            poller.close()
        yield from (paused, paused)
        raise EOFError

    poller = status.StatusPoller(SimpleNamespace(heartbeat=answers().__next__))
    with suppress(EOFError):
        asyncio.run(poller.run())
    assert poller.status.pause
    assert caplog.messages == warnings
