"""Runs the gateways of an application, on an event loop in a thread of their own."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from importlib import import_module
from time import monotonic
from typing import Self

from demaq.client.interface import ApplicationClient
from demaq.gateways.context import GatewayContext
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.core.dispatcher import Dispatcher
from demaq.gateways.core.status import StatusPoller
from demaq.gateways.core.telemetry import start_counting
from topology.interfaces.registry import INTERFACES, ODATA

_GRACE_SECONDS = 5.0
_STOP_POLL_SECONDS = 0.02


def _connect(context: GatewayContext) -> None:
    """Calls `demaq.gateways.NAME.connector.connect` for each interface. Raises the errors of all options together."""
    interfaces = [*INTERFACES.values(), *([ODATA] if context.client.application.services else [])]
    for name in dict.fromkeys(each.name for each in interfaces if each.name and not each.is_remote):
        with context.diagnostics.recovering():
            import_module(f"demaq.gateways.{name}.connector").connect(context)
    context.diagnostics.raise_errors()


class Gateways:
    """The gateways of one process, as a context manager.

    Entering it returns when all ports are open. Leaving it gives requests and deliveries a few seconds to finish.
    """

    def __init__(self, client: ApplicationClient, config: GatewayConfig, on_failure: Callable[[], object]) -> None:
        """`on_failure` is called if the gateways end by themselves; leaving them then raises the cause."""
        self._on_failure = on_failure
        self._poller = StatusPoller(client)
        self._context = GatewayContext(client, config, self._poller)
        _connect(self._context)
        self._watchers = self._context.watchers
        self._dispatchers = [
            Dispatcher(queue, sink, client, self._poller) for queue, sink in self._context.sinks.items()
        ]
        self._thread = threading.Thread(target=self._run, name="gateways", daemon=True)
        self._started, self._stopping = threading.Event(), threading.Event()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        start_counting(self._context.client.application.queues.values())
        self._thread.start()
        self._started.wait()
        if self._failure:
            raise self._failure
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread.join()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Begins the shutdown, without waiting for it."""
        self._stopping.set()

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def is_ready(self) -> bool:
        status = self._poller.status
        return self._started.is_set() and not (status.pause or status.trouble)

    def is_idle_since(self, moment: float) -> bool:
        """Whether every watcher and dispatcher has looked for work after this `monotonic` time, and found none."""
        times = [*(watcher.idle_at for watcher in self._watchers), *(each.idle_at for each in self._dispatchers)]
        return all(idle_at > moment for idle_at in times)

    def undelivered_queues(self) -> list[str]:
        return [dispatcher.queue for dispatcher in self._dispatchers if dispatcher.has_open_deliveries]

    def _run(self) -> None:
        try:
            asyncio.run(self._serve())
        except BaseException as error:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            self._failure = error
            self._on_failure()
        finally:
            self._started.set()

    async def _serve(self) -> None:
        jobs = [*(watcher.run for watcher in self._watchers), *(dispatcher.run for dispatcher in self._dispatchers)]
        threads = 16 + 2 * len(jobs)  # Each job may hold two threads in blocking calls.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads, "gateway"))
        async with asyncio.TaskGroup() as group:
            async with AsyncExitStack() as servers:
                await self._listen(servers)
                tasks = [group.create_task(job()) for job in (self._poller.run, *jobs)]
                self._started.set()
                servers.callback(self.stop)  # Frees the thread that waits, if a task fails.
                await asyncio.to_thread(self._stopping.wait)
                self._poller.close()
            await self._finish_deliveries()
            for task in tasks:
                task.cancel()

    async def _listen(self, servers: AsyncExitStack) -> None:
        await self._poller.refresh()
        if web := self._context.web:
            await servers.enter_async_context(web.replies.opened())
            await self._poller.refresh()
            await servers.enter_async_context(web.listening(_GRACE_SECONDS))
            if self._context.client.application.services:  # Their replica has begun to load.
                await self._poller.refresh()
        for server in self._context.servers:
            await servers.enter_async_context(server)

    async def _finish_deliveries(self) -> None:
        deadline = monotonic() + _GRACE_SECONDS
        while any(dispatcher.active for dispatcher in self._dispatchers) and monotonic() < deadline:
            await asyncio.sleep(_STOP_POLL_SECONDS)
