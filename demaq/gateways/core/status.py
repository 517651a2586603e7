"""Keeps the link's status at hand, so that no request has to ask for it."""

import asyncio

from demaq.client.links import WAIT_SECONDS, Link, Status
from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.telemetry import log


class Monitor:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.status = Status(pause="the gateway is starting")
        self._is_closing = False

    async def run(self) -> None:
        while True:
            await asyncio.sleep(WAIT_SECONDS)
            previous = self.status.pause
            await self.refresh()
            if self.status.pause and not previous:
                log.warning("pausing: %s", self.status.pause)

    async def refresh(self) -> None:
        status = await in_thread(self.link.survey)
        if not self._is_closing:
            self.status = status

    def close(self) -> None:
        """Lets nothing new begin."""
        self._is_closing = True
        self.status = self.status._replace(pause="the gateway is stopping")
