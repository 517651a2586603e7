"""The history store against plain lists."""

import random
from contextlib import closing

import pytest

from topology.formats.codec import Codec
from topology.formats.messages import Message
from topology.formats.plan import Address
from topology.model.checking import load_application
from workers.store import seqnos
from workers.store.database import Database, Store
from workers.store.history import History

TASK = Address("main", 0)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "data")) as database:
        yield database


@pytest.fixture
def reopen(tmp_path, database):
    """Commits what the previous history has written, and gives one that has nothing in memory."""
    (tmp_path / "app.dq").write_text("create queue q kind incoming mode persistent; create slicing s queue q value /m;")
    application, opened = load_application(tmp_path / "app.dq"), []

    def reopen():
        for history, store in opened[-1:]:
            history.save()
            database.commit([store])
        store = database.store(TASK)
        opened.append((History(store, Codec(), application, ["q"]), store))
        return opened[-1][0]

    return reopen


def message(seqno, key):
    return Message(f"{seqno:032x}", "q", b"<m/>", {}, {"s": key}, "", 0, seqno=seqno)


@pytest.mark.parametrize("seed", range(5))
def test_slices_follow_appends_removals_and_cuts(reopen, monkeypatch, seed):
    monkeypatch.setattr(seqnos, "PAGE_SIZE", 4)
    dice, history, model = random.Random(seed), reopen(), {"a": [], "ab": []}
    for seqno in range(1, 600):
        key, roll = dice.choice(list(model)), dice.random()
        held = model[key]
        if roll < 0.7 or not held:
            history.append(message(seqno, key))
            held.append(seqno)
        elif roll < 0.9:
            history.remove(held.pop(dice.randrange(len(held))))
        elif roll < 0.92:
            history.shorten("s", key, length := dice.randint(1, len(held)))
            del held[:-length]
        else:
            history = reopen()
        found = history.slice("s", key)
        assert [each.seqno for each in found] == [found[place].seqno for place in range(len(found))] == held
        assert [each.seqno for each in found[-9:]] == held[-9:]
    assert [each.seqno for each in reopen().queue("q")] == sorted(model["a"] + model["ab"])


def test_reading_a_slice_touches_no_other_message(reopen, monkeypatch):
    history = reopen()
    for seqno in range(1, 3000):
        history.append(message(seqno, "rare" if seqno % 1000 == 0 else "common"))
    history, reads, get = reopen(), [], Store.get
    monkeypatch.setattr(Store, "get", lambda store, key: reads.append(key) or get(store, key))
    monkeypatch.delattr(Store, "scan")
    assert [each.seqno for each in history.slice("s", "rare")] == [1000, 2000]
    assert len(reads) <= 3


def test_an_emptied_history_leaves_no_row(reopen, database):
    history = reopen()
    for seqno in range(1, 1000):
        history.append(message(seqno, "a"))
    history = reopen()
    assert next(database.store(TASK).scan(b""))
    for seqno in range(1, 1000):
        history.remove(seqno)
    reopen()
    assert list(database.store(TASK).scan(b"")) == []
