"""Caches the application's status, so that no request has to ask for it."""

import asyncio

from demaq.client.interface import ApplicationClient, GatewayStatus
from demaq.client.outbox import WAIT_SECONDS
from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.telemetry import log


class StatusPoller:
    """Sends the client's heartbeat a few times a second, and keeps the latest answer in `status`."""

    def __init__(self, client: ApplicationClient) -> None:
        self.status = GatewayStatus(pause="the gateway is starting")
        self._client = client
        self._is_closing = False

    async def run(self) -> None:
        while True:
            await asyncio.sleep(WAIT_SECONDS)
            previous = self.status.pause
            await self.refresh()
            if self.status.pause and not previous and not self._is_closing:
                log.warning("pausing: %s", self.status.pause)

    async def refresh(self) -> None:
        status = await in_thread(self._client.heartbeat)
        if not self._is_closing:
            self.status = status

    def close(self) -> None:
        """Pauses the gateways for good, so that they accept and deliver nothing more."""
        self._is_closing = True
        self.status = self.status._replace(pause="the gateway is stopping")
