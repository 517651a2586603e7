"""Finds the caller that a secret belongs to. Argon2 is slow on purpose, so it runs in threads, and once a secret."""

import asyncio
import hashlib
import secrets
from collections import Counter
from collections.abc import Sequence

from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from topology.interfaces.callers.hashes import random_tag
from topology.interfaces.callers.lists import CallerList, CallerSecret

MAX_WAITING = 256
"""The limit on the different secrets that wait in one lane."""
_CACHE_KEY = secrets.token_bytes(32)

_Attempt = tuple[str | None, bytes]
"""The name, unless the secret is a Bearer token, and a keyed digest of the secret."""


class _Lane:
    """A lane computes one hash at a time, in the order of arrival."""

    def __init__(self) -> None:
        self.waiting = 0
        self._turn = asyncio.Lock()

    async def matches(self, line: CallerSecret, secret: bytes) -> bool:
        async with self._turn:
            return await asyncio.to_thread(line.hash.matches, secret)


class HashingLanes:
    """The lanes of one server. A flood in one of them delays no other."""

    def __init__(self) -> None:
        self.random = _Lane()
        """Only the holder of a random secret gets into this one."""
        self.named = _Lane()
        self.nameless = _Lane()
        """For Bearer secrets that have to be tried against every hash without a tag."""


class CallerDirectory:
    """A caller directory verifies secrets against one version of a list, and remembers those that were right."""

    def __init__(self, callers: CallerList, lanes: HashingLanes) -> None:
        self.callers = callers
        self._lanes = lanes
        self._known: dict[_Attempt, CallerSecret] = {}
        self._under_way: dict[_Attempt, asyncio.Task[CallerSecret | None]] = {}

    def inherit(self, earlier: "CallerDirectory") -> None:
        """Keeps what is still true, so that a change to the list does not make all callers wait again."""
        lines = {line for tagged in self.callers.secrets.values() for line in tagged}
        gained = {line.hash.tag for line in lines.difference(*earlier.callers.secrets.values())}
        for (name, digest), line in earlier._known.items():
            may_be_shared = name is None and line.hash.tag in gained
            if line in lines and not may_be_shared:
                self._known[name, digest] = line

    async def owner(self, name: str | None, secret: bytes) -> str | None:
        """The caller with this secret, and with this name if one is given. Raises `Refusal` if too many are waiting."""
        attempt = name, hashlib.blake2b(secret, key=_CACHE_KEY, digest_size=32).digest()
        if known := self._known.get(attempt):
            return known.name
        if attempt not in self._under_way:
            if candidates := self.callers.secrets.get(random_tag(secret)):
                lane = self._lanes.random
            elif candidates := self.callers.secrets.get(b""):
                lane = self._lanes.nameless if name is None else self._lanes.named
            else:
                return None
            if lane.waiting >= MAX_WAITING:
                raise Refusal(503, "too many secrets are waiting to be verified; try again later", UNAVAILABLE)
            lane.waiting += 1
            self._under_way[attempt] = asyncio.create_task(self._verify(attempt, secret, candidates, lane))
        line = await asyncio.shield(self._under_way[attempt])
        return line.name if line else None

    async def _verify(
        self, attempt: _Attempt, secret: bytes, candidates: Sequence[CallerSecret], lane: _Lane
    ) -> CallerSecret | None:
        name = attempt[0]
        try:
            tried = candidates if name is None else _padded(candidates, name)
            right = [line for line in tried if await lane.matches(line, secret)]
        finally:
            lane.waiting -= 1
            del self._under_way[attempt]
        owners = {line.name: line for line in right if name in (None, line.name)}
        if len(owners) != 1:  # A Bearer token that two callers share identifies neither.
            return None
        [self._known[attempt]] = owners.values()
        return self._known[attempt]


def _padded(candidates: Sequence[CallerSecret], name: str) -> list[CallerSecret]:
    """The lines with this name, and enough others that the work is the same for every name, listed or not."""
    most = max(Counter(line.name for line in candidates).values(), default=0)
    return sorted(candidates, key=lambda line: line.name != name)[:most]
