"""Finds the caller that a secret belongs to. Argon2 is slow on purpose, so it runs in threads, and once a secret."""

import asyncio
import hashlib
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from demaq.gateways.web.refusals import UNAVAILABLE, Refusal
from topology.interfaces.callers.hashes import chosen_tag, random_tag
from topology.interfaces.callers.lists import CallerList, CallerSecret

MAX_WAITING = 256
"""The limit on the different secrets that wait in one lane."""
_CACHE_KEY = secrets.token_bytes(32)

_Result = TypeVar("_Result")
_Attempt = tuple[str | None, bytes]
"""The name, unless the secret is a Bearer token, and a keyed digest of the secret."""


class _Lane:
    """A lane computes one hash at a time, in the order of arrival."""

    def __init__(self) -> None:
        self.waiting = 0
        self._turn = asyncio.Lock()

    async def compute(self, function: Callable[[bytes], _Result], secret: bytes) -> _Result:
        async with self._turn:
            return await asyncio.to_thread(function, secret)


class HashingLanes:
    """The lanes of one server. Only the holder of a random secret gets into the first, so no flood delays it."""

    def __init__(self) -> None:
        self.random = _Lane()
        self.others = _Lane()


class CallerDirectory:
    """A caller directory verifies secrets against one version of a list, and remembers those that were right."""

    def __init__(self, callers: CallerList, lanes: HashingLanes) -> None:
        self.callers = callers
        self._lanes = lanes
        self._known: dict[_Attempt, CallerSecret] = {}
        self._under_way: dict[_Attempt, asyncio.Task[CallerSecret | None]] = {}

    def inherit(self, earlier: "CallerDirectory") -> None:
        """Keeps what is still true, so that a change to the list does not make all callers wait again."""
        old, new = earlier.callers.secrets, self.callers.secrets
        lines = {line for tagged in new.values() for line in tagged}
        gained = {line.hash.tag for line in lines.difference(*old.values())}
        for (name, digest), line in earlier._known.items():
            may_be_shared = (
                name is None and gained and (not line.hash.tag or not gained.isdisjoint((line.hash.tag, b"")))
            )
            if line in lines and not may_be_shared:
                self._known[name, digest] = line

    async def owner(self, name: str | None, secret: bytes) -> str | None:
        """The caller with this secret, and with this name if one is given. Raises `Refusal` if too many are waiting."""
        attempt = name, hashlib.blake2b(secret, key=_CACHE_KEY, digest_size=32).digest()
        if known := self._known.get(attempt):
            return known.name
        if attempt not in self._under_way:
            tagged = self.callers.secrets.get(random_tag(secret))
            if not (tagged or self.callers.has_chosen_secrets or b"" in self.callers.secrets):
                return None
            lane = self._lanes.random if tagged else self._lanes.others
            if lane.waiting >= MAX_WAITING:
                raise Refusal(503, "too many secrets are waiting to be verified; try again later", UNAVAILABLE)
            lane.waiting += 1
            self._under_way[attempt] = asyncio.create_task(self._verify(attempt, secret, tagged, lane))
        line = await asyncio.shield(self._under_way[attempt])
        return line.name if line else None

    async def _verify(
        self, attempt: _Attempt, secret: bytes, tagged: Sequence[CallerSecret] | None, lane: _Lane
    ) -> CallerSecret | None:
        name = attempt[0]
        try:
            candidates = tagged or await self._candidates(secret, lane)
            tried = candidates if name is None else _padded(candidates, name)
            right = [line for line in tried if await lane.compute(line.hash.matches, secret)]
        finally:
            lane.waiting -= 1
            del self._under_way[attempt]
        owners = {line.name: line for line in right if name in (None, line.name)}
        if len(owners) != 1:  # A Bearer token that two callers share identifies neither.
            return None
        [self._known[attempt]] = owners.values()
        return self._known[attempt]

    async def _candidates(self, secret: bytes, lane: _Lane) -> list[CallerSecret]:
        tags = [await lane.compute(chosen_tag, secret), b""] if self.callers.has_chosen_secrets else [b""]
        return [line for tag in tags for line in self.callers.secrets.get(tag, ())]


def _padded(candidates: Sequence[CallerSecret], name: str) -> list[CallerSecret]:
    """The lines with this name, and enough others that the work is the same for every name, listed or not."""
    most = max(Counter(line.name for line in candidates).values(), default=0)
    return sorted(candidates, key=lambda line: line.name != name)[:most]
