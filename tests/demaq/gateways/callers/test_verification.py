"""The work that it takes to find a secret's caller, counted in hashes."""

import asyncio
import threading

import argon2
import pytest

from demaq.gateways.web import verification
from demaq.gateways.web.refusals import Refusal
from demaq.gateways.web.verification import CallerDirectory, HashingLanes
from topology.interfaces.callers import hashes
from topology.interfaces.callers.hashes import SecretHash, hash_chosen, new_secret
from topology.interfaces.callers.lists import CallerList


@pytest.fixture(autouse=True)
def verified(monkeypatch):
    """The secrets that have been verified. Hashes are cheap here."""
    monkeypatch.setattr(hashes, "_MEMORY_KIB", 8)
    matches, secrets = SecretHash.matches, []
    monkeypatch.setattr(SecretHash, "matches", lambda hash, secret: secrets.append(secret) or matches(hash, secret))
    return secrets


def foreign(secret):
    return argon2.PasswordHasher(1, 8, 1).hash(secret)


def directory(*lines):
    return CallerDirectory(CallerList("\n".join(lines).encode()), HashingLanes())


def owner(callers, secret, name=None):
    return asyncio.run(callers.owner(name, secret.encode()))


def test_a_random_or_named_secret_is_looked_up_among_many_and_verified_once(verified):
    secret, hash = new_secret()
    callers = directory(*(f"n{n} {hash_chosen(b'chosen %d' % n)}" for n in range(100)), f"random {hash}")
    for expected in (2, 0):
        verified.clear()
        assert (owner(callers, secret), owner(callers, "chosen 61", "n61")) == ("random", "n61")
        assert len(verified) == expected
    assert [owner(callers, text) for text in ("chosen 61", "wrong")] == ["n61", None]


def test_requests_that_arrive_together_share_one_verification(verified):
    callers = directory(f"ann {hash_chosen(b'a')}")

    async def together():
        return await asyncio.gather(*(callers.owner("ann", b"a") for _ in range(1000)))

    assert (set(asyncio.run(together())), verified) == ({"ann"}, [b"a"])


def test_the_work_does_not_tell_whether_a_name_is_listed(verified):
    callers = directory(f"ann {foreign('a')}", f"ann {foreign('b')}", f"bob {foreign('c')}", f"cy {hash_chosen(b'd')}")
    for name in ("ann", "bob", "cy", "nobody"):
        verified.clear()
        assert (owner(callers, "wrong", name), len(verified)) == (None, 2)
    assert [owner(callers, "a", name) for name in ("ann", "bob", "nobody", None)] == ["ann", None, None, "ann"]


def test_a_secret_that_comes_to_be_shared_needs_its_name():
    line = f"ann {hash_chosen(b'same')}"
    before, after = directory(line), directory(line, f"bob {hash_chosen(b'same')}")
    assert owner(before, "same") == "ann"
    after.inherit(before)
    assert [owner(after, "same", name) for name in ("ann", "bob", None)] == ["ann", "bob", None]


def test_a_change_keeps_the_remaining_callers_known(verified):
    ann, bob = (f"{name} {hash_chosen(name.encode())}" for name in ("ann", "bob"))
    before, after = directory(ann, bob), directory(ann, f"cy {hash_chosen(b'cy')}")
    assert [owner(before, name, name) for name in ("ann", "bob")] == ["ann", "bob"]
    after.inherit(before)
    verified.clear()
    assert (owner(after, "ann", "ann"), verified) == ("ann", [])
    assert owner(after, "bob", "bob") is None


def test_a_flood_is_bounded_and_holds_up_no_known_random_or_named_secret(monkeypatch):
    secret, hash = new_secret()
    callers, release = directory(f"ann {hash_chosen(b'a')}", f"bob {hash}"), threading.Event()
    assert owner(callers, "a") == "ann"
    matches = SecretHash.matches

    def held_if_of_the_flood(hash, secret):
        return (len(secret) > 3 or secret == b"a" or release.wait()) and matches(hash, secret)

    monkeypatch.setattr(SecretHash, "matches", held_if_of_the_flood)

    async def flooded():
        flood = [asyncio.create_task(callers.owner(None, b"%d" % n)) for n in range(verification.MAX_WAITING + 10)]
        try:
            await asyncio.sleep(0)
            assert [await callers.owner(None, each) for each in (b"a", secret.encode())] == ["ann", "bob"]
            assert await callers.owner("ann", b"a") == "ann"
        finally:
            release.set()
        return await asyncio.gather(*flood, return_exceptions=True)

    outcomes = [each.status if isinstance(each, Refusal) else each for each in asyncio.run(flooded())]
    assert outcomes == [None] * verification.MAX_WAITING + [503] * 10
