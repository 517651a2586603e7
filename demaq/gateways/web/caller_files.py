"""Keeps a list of callers up to date with its file."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web

from demaq.gateways.core.telemetry import log
from demaq.gateways.web.verification import CallerDirectory, HashingLanes
from topology.interfaces.callers.lists import CallerList
from topology.interfaces.description import BadValue
from topology.interfaces.options.file_or_text import FileOrText

POLL_SECONDS = 0.5
_NO_CLIENT_CA = "has subjects of certificates, but the server asks for none; start it with --tls-client-ca"


class CallerSource:
    """A caller source is the value of a `callers` option. All queues and services with that value share it."""

    def __init__(self, value: FileOrText, base: Path, lanes: HashingLanes, asks_for_certificates: bool) -> None:
        """Raises `BadValue`."""
        self._value = value
        self._base = base
        self._lanes = lanes
        self._asks_for_certificates = asks_for_certificates
        self._name = f"the list of callers {value.path or 'in a variable'}"
        self._content: bytes | str = value.read(base)
        """The bytes that are in force, or the reason why there are none."""
        callers = CallerList(self._content)
        if callers.problem:
            raise BadValue(f"cannot be used: {callers.problem}")
        self.directory = self._directory(callers)
        self.is_readable = True

    async def watching(self, _: web.Application) -> AsyncIterator[None]:
        """The cleanup context for a list that is in a file."""
        task = asyncio.create_task(self._watch())
        yield
        task.cancel()

    async def _watch(self) -> None:
        """Compares contents, since times and sizes can miss a change. Two reads must agree, so that none is partial."""
        previous = self._content
        while True:
            await asyncio.sleep(POLL_SECONDS)
            content = await asyncio.to_thread(self._read)
            if content == previous and content != self._content:
                await self._switch_to(content)
            previous = content

    def _read(self) -> bytes | str:
        try:
            return self._value.read(self._base)
        except BadValue as problem:
            return str(problem)

    async def _switch_to(self, content: bytes | str) -> None:
        """A bad line admits nobody. The other lines count, so a mistake neither stops them nor undoes a revocation."""
        if isinstance(content, str):
            log.error("%s %s; every request gets 503 until it can", self._name, content)
        else:
            callers = await asyncio.to_thread(CallerList, content)
            directory = self._directory(callers)
            directory.inherit(self.directory)
            self.directory = directory
            if callers.problem:
                log.error("%s has changed, and its bad lines admit nobody: %s", self._name, callers.problem)
            else:
                log.info("%s has changed", self._name)
        self._content, self.is_readable = content, isinstance(content, bytes)

    def _directory(self, callers: CallerList) -> CallerDirectory:
        if callers.subjects and not self._asks_for_certificates:
            log.warning("%s %s", self._name, _NO_CLIENT_CA)
        return CallerDirectory(callers, self._lanes)
