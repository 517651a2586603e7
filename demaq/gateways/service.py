"""Runs the gateways of an application, on an event loop in a thread of their own."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from time import monotonic
from typing import Self

from demaq.client.interface import ApplicationClient
from demaq.gateways.core.config import GatewayConfig, Settings
from demaq.gateways.core.dispatcher import Dispatcher
from demaq.gateways.core.ingress import Ingress
from demaq.gateways.core.sink import Sink
from demaq.gateways.core.status import Monitor
from demaq.gateways.core.telemetry import log, start_counting
from demaq.gateways.file.sink import FileSink
from demaq.gateways.file.watcher import FolderWatch
from demaq.gateways.http.replies import open_replies
from demaq.gateways.http.server import WebServer
from demaq.gateways.http.sink import HttpSink
from demaq.gateways.kafka.sink import KafkaSink
from demaq.gateways.kafka.watcher import TopicWatch
from demaq.gateways.smtp import server as smtp
from demaq.gateways.smtp.sink import SmtpSink
from demaq.gateways.soap.sink import SoapSink
from topology.plans.topics import Topics

_GRACE_SECONDS = 5.0
_STOP_POLL_SECONDS = 0.02


class Gateways:
    """Entering it returns when all ports are open. Leaving it lets what is under way finish, for a few seconds."""

    def __init__(self, client: ApplicationClient, site: GatewayConfig, on_failure: Callable[[], object]) -> None:
        """`on_failure` is called if they end by themselves; leaving them then raises the cause."""
        self._client = client
        self._site = site
        self._on_failure = on_failure
        self._monitor = Monitor(client)
        self._ingress = Ingress(self._monitor)
        self._watches = list(self._make_watches())
        self._dispatchers = [Dispatcher(queue, sink, self._monitor) for queue, sink in self._make_sinks()]
        self._thread = threading.Thread(target=self._run, name="gateways", daemon=True)
        self._started, self._stopping = threading.Event(), threading.Event()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        start_counting(self._client.application.queues.values())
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
        """Begins the end, without waiting for it."""
        self._stopping.set()

    def is_running(self) -> bool:
        return self._thread.is_alive()

    def is_ready(self) -> bool:
        status = self._monitor.status
        return self._started.is_set() and not (status.pause or status.trouble)

    def is_idle_since(self, moment: float) -> bool:
        """Whether each has looked for work after that `monotonic` time, and has none that can be done now."""
        parts: list[FolderWatch | TopicWatch | Dispatcher] = [*self._watches, *self._dispatchers]
        return all(part.idle_at > moment for part in parts)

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
        # Each watch and each dispatcher may hold two threads in calls that wait.
        threads = 16 + 2 * (len(self._watches) + len(self._dispatchers))
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads, "gateway"))
        async with asyncio.TaskGroup() as group:
            async with AsyncExitStack() as servers:
                await self._listen(servers)
                jobs = [self._monitor.run, *(watch.run for watch in self._watches), *(d.run for d in self._dispatchers)]
                tasks = [group.create_task(job()) for job in jobs]
                self._started.set()
                servers.callback(self.stop)  # Frees the thread that waits, if a task fails.
                await asyncio.to_thread(self._stopping.wait)
                self._monitor.close()
            await self._finish_deliveries()
            for task in tasks:
                task.cancel()

    async def _finish_deliveries(self) -> None:
        deadline = monotonic() + _GRACE_SECONDS
        while any(dispatcher.active for dispatcher in self._dispatchers) and monotonic() < deadline:
            await asyncio.sleep(_STOP_POLL_SECONDS)

    async def _listen(self, servers: AsyncExitStack) -> None:
        site = self._site
        await self._monitor.refresh()
        if site.port is not None:
            replies = await servers.enter_async_context(open_replies(self._client))
            await self._monitor.refresh()
            queues = self._settings("incoming", None, "http", "soap")
            web = WebServer(queues, self._ingress, replies, site.host, site.port)
            await servers.enter_async_context(web.listening(site.tls, _GRACE_SECONDS))
            log.info("serving %s://%s:%d", "https" if site.tls else "http", site.host, site.port)
        by_port = defaultdict(list)
        for settings in self._settings("incoming", "smtp") if site.takes_mail else ():
            by_port[settings.port(smtp.DEFAULT_PORT)].append(settings)
        for port, queues in by_port.items():
            await servers.enter_async_context(
                smtp.MailServer(queues, self._ingress).listening(site.host, port, site.tls)
            )
            log.info("taking mail on %s:%d", site.host, port)

    def _make_watches(self) -> Iterator[FolderWatch | TopicWatch]:
        yield from (FolderWatch(settings, self._ingress) for settings in self._settings("incoming", "file"))
        client = self._client
        topics = Topics(client.application.name)
        if self._site.cluster and (in_topics := topics.foreign(client.compiled, "incoming")):
            yield TopicWatch(in_topics, self._site.cluster, topics.consumer_group("demaq.run"), self._ingress)

    def _make_sinks(self) -> Iterator[tuple[str, Sink]]:
        client = self._client
        limits = client.application.limits
        sinks: dict[str, Callable[[Settings], Sink]] = {
            "http": lambda settings: HttpSink(settings, limits.max_message_bytes),
            "soap": lambda settings: SoapSink(settings, limits.max_message_bytes),
            "smtp": SmtpSink,
            "file": FileSink,
        }
        for interface, make in sinks.items():
            yield from ((settings.queue.name, make(settings)) for settings in self._settings("outgoing", interface))
        if self._site.cluster:
            for queue, topic in Topics(client.application.name).foreign(client.compiled, "outgoing").items():
                yield queue, KafkaSink(topic, self._site.cluster, limits)

    def _settings(self, kind: str, *interfaces: str | None) -> list[Settings]:
        client = self._client
        queues = (q for q in client.application.queues.values() if q.kind == kind and q.interface.name in interfaces)
        return [Settings(client.compiled, queue, self._site.base) for queue in queues]
