"""A random edit to a random application with stored data is refused, or changing back restores all of it.

A refusal counts exactly the stored messages that agreeing to it discards. A rename adds no loss to any edit.
"""

import os
import random
import re
import shutil
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace

import pytest

from planner.planning import write_plan
from tests.support.renames import renamed, with_clauses
from topology.formats.messages import derived_id
from topology.migration.losses import WouldLoseMessages
from topology.units import SECOND
from workers.embedded.data_folder import FolderChange
from workers.embedded.opening import migrate_and_open, set_up
from workers.store.database import Database

KEYS = ["/m/@a", "/m/@b", "/m/@n", "/m/@a[. = 0]", "'all'", "/m/@n idiv $size", "local:key(/m/@a, /m/@b)"]
REQUIRES = [None, None, "count(qs:history()) eq 1", "count(qs:history()) eq $size", "qs:history()/m[@b = 0]"]
RETAINS = [None, None, "P1Y", "P3D", "PT1H"]
DAY = 86_400
NOW = 10**9 * SECOND
"""The clock stands still, but for `advance`."""


@dataclass(frozen=True)
class Queue:
    name: str
    is_persistent: bool
    retain: str | None
    is_read: bool
    timer: str | None
    partner: str | None
    boxes: str | None
    is_connected: bool
    """Otherwise its timer and its partner are basic queues of the same names."""
    are_boxes_persistent: bool
    has_errorqueue: bool


@dataclass(frozen=True)
class Slicing:
    name: str
    members: frozenset[int]
    key: str
    require: str | None


@dataclass(frozen=True)
class Model:
    queues: tuple[Queue, ...]
    slicings: tuple[Slicing, ...]
    size: int
    parameters: str
    hosts: int | None


def random_queue(chance, n):
    def maybe(stem):
        return chance.choice([None, f"{stem}{n}", f"other-{stem}{n}"])

    name = chance.choice([f"q{n}", f"q{n}", f"other-q{n}"])
    is_persistent, is_read = chance.random() < 0.7, chance.random() < 0.5
    others, flags = map(maybe, ("timer", "out", "boxes")), (chance.random() < 0.7 for _ in range(3))
    return Queue(name, is_persistent, chance.choice(RETAINS), is_read, *others, *flags)


def random_slicing(chance, n):
    members = frozenset(chance.sample(range(2), chance.randint(0, 2)))
    return Slicing(chance.choice([f"s{n}", f"t{n}"]), members, chance.choice(KEYS), chance.choice(REQUIRES))


def random_model(chance):
    queues = tuple(random_queue(chance, n) for n in range(2))
    slicings = tuple(random_slicing(chance, n) for n in range(3))
    return Model(
        queues, slicings, chance.randint(1, 4), chance.choice(["$a, $b", "$b, $a"]), chance.choice([None] * 4 + [3])
    )


def edited(old, other, chance):
    """Takes one part, however deep it lies, from the other."""
    if isinstance(old, tuple):
        at = chance.randrange(len(old))
        return (*old[:at], edited(old[at], other[at], chance), *old[at + 1 :])
    if isinstance(old, Model | Queue | Slicing):
        name = chance.choice([*vars(old), *(["queues", "slicings"] * 4 if isinstance(old, Model) else ())])
        return replace(old, **{name: edited(getattr(old, name), getattr(other, name), chance)})
    return other


def source_of(model):
    yield "declare variable $size as xs:integer external;"
    yield f"declare function local:key({model.parameters}) {{ $a || $b }};"
    yield "create queue rung kind basic mode persistent; create queue failures kind basic mode persistent;"
    for n, queue in enumerate(model.queues):
        mode, retain = "persistent" if queue.is_persistent else "transient", queue.retain and f'retain "{queue.retain}"'
        yield f"create queue {queue.name} kind incoming mode {mode} {retain or ''};"
        updates = [f"if (qs:queue('{queue.name}')) then () else ()" if queue.is_read else "()"]
        if not queue.is_connected:
            yield from (
                f"create queue {name} kind basic mode transient;" for name in (queue.timer, queue.partner) if name
            )
        if queue.timer and queue.is_connected:
            yield f"create queue {queue.timer} kind echo mode transient response rung;"
            updates.append(f'enqueue message . into {queue.timer} with delay value xs:dayTimeDuration("P30D")')
        if queue.partner and queue.is_connected:
            yield f'create queue {queue.partner} kind outgoing mode transient interface "file" folder "out";'
            updates.append(f"enqueue message . into {queue.partner}")
        if queue.boxes:
            yield f"create class {queue.boxes} mode {'persistent' if queue.are_boxes_persistent else 'transient'};"
            updates.append(
                f"create queue {{'box' || {n}}} class {queue.boxes}, enqueue message . into {{'box' || {n}}}"
            )
        yield f"create rule r{n} for {queue.name} ({', '.join(updates)});"
        errorqueue = "errorqueue failures" if queue.has_errorqueue else ""
        yield f"create rule fail{n} for {queue.name} {errorqueue} if (/m/@b = 0) then error() else ();"
    for slicing in model.slicings:
        if members := " ".join(f"queue {model.queues[n].name} value {slicing.key}" for n in sorted(slicing.members)):
            yield f"create slicing {slicing.name} {members} {'require ' + slicing.require if slicing.require else ''};"


def setup_of(model, folder, change=str):
    folder.mkdir()
    file, plan = folder / "app.dq", folder / "plan" if model.hosts else None
    file.write_text(change("\n".join(source_of(model))))
    if plan:
        write_plan(file, plan, hosts=model.hosts)
    return set_up(file, {"size": model.size}, plan)


def opened(setup, data, drop=()):
    return closing(migrate_and_open(setup, data, lambda: NOW, drop=drop))


def fill(app, model, chance):
    """Leaves two messages waiting, in one case of three."""
    waiting = chance.choice([0, 0, 2])
    for n in range(12 + waiting):
        body = f'<m n="{n}" a="{chance.randrange(3)}" b="{chance.randrange(2)}"/>'.encode()
        app.submit(
            [app.context.validator.receive(chance.choice(model.queues).name, body, app.now(), id=derived_id(str(n)))]
        )
        if n < 12:
            app.drain()
            app.advance(DAY / 2 if n < 11 else 60)
            app.drain()
    return not waiting


def contents(app, arrange):
    """All messages, slices and outboxes; and the same after the timers have fired."""
    found = []
    for seconds in (0, 31 * DAY):
        app.advance(seconds)
        app.drain()
        queues = [*app.context.application.queues]
        histories = {queue: app.messages(queue) for queue in queues}
        keys = {entry for history in histories.values() for message in history for entry in message.keys.items()}
        lists = histories | {key: app.slice(*key) for key in keys}
        lists |= {("outbox", queue): [message for _, message in app.outbox(queue)] for queue in queues}
        found.append({name: arrange((m.id, m.body) for m in messages) for name, messages in lists.items()})
    return found


def stored_ids(app, queues=None):
    return {message.id for queue in queues or app.catalog.histories for message in app.messages(queue)}


def random_renames(model, chance):
    declared = re.findall(r"create (?:queue|class) ([\w-]+)", "\n".join(source_of(model)))
    return {name: f"new-{name}" for name in chance.sample(declared, chance.randint(1, len(declared)))}


def losses_of(setup, data):
    """By the names before any rename."""
    with closing(Database(data, read_only=True)) as database:
        losses = FolderChange(database, setup).losses(NOW)
    return sorted(loss._replace(name=loss.name.removeprefix("new-")) for loss in losses)


def outcome_of(seed, folder):
    chance = random.Random(seed)
    new = old = random_model(chance)
    while new == old or chance.random() < 0.3:
        new = edited(new, random_model(chance), chance)
    case, data = f"seed {seed}: {old} -> {new}", folder / "edited"
    before, after = setup_of(old, folder / "old"), setup_of(new, folder / "new")
    with opened(before, data) as app:
        is_drained = fill(app, old, chance)
        stored, errors = stored_ids(app), stored_ids(app, app.catalog.error_queues)
    shutil.copytree(data, folder / "untouched")
    losses = losses_of(after, data)
    if seed % 3 == 0:
        names = random_renames(new, chance)
        renaming = setup_of(new, folder / "renaming", lambda source: renamed(source, names))
        assert losses_of(renaming, data) == losses, f"{case} with {names}"
        if not losses:
            formers = {new_name: name for name, new_name in names.items()}
            after, before = renaming, setup_of(old, folder / "back", lambda source: with_clauses(source, formers))
    if losses:
        with pytest.raises(WouldLoseMessages):
            opened(after, data)
    dropped = shutil.copytree(data, folder / "dropped") if losses else data
    with opened(after, dropped, [loss.name for loss in losses]) as app:
        if is_drained:
            app.drain()
        counted = [loss for loss in losses if loss.what.startswith("stored") and not loss.reason.startswith("cut")]
        assert len(stored - stored_ids(app)) == sum(loss.number for loss in counted), case
        assert stored_ids(app, app.catalog.error_queues) == errors, case
    arrange = Counter if old.hosts or new.hosts else list  # The order between tasks is open.
    with opened(before, data) as restored, opened(before, folder / "untouched") as untouched:
        assert contents(restored, arrange) == contents(untouched, arrange), case
    return "refused" if losses else "accepted"


@pytest.mark.parametrize("first", range(0, int(os.environ.get("DEMAQ_TEST_EDITS", 40)), 20))
def test_an_edit_is_refused_or_changing_back_restores_everything(tmp_path, first):
    outcomes = set()
    for seed in range(first, first + 20):
        (tmp_path / str(seed)).mkdir()
        outcomes.add(outcome_of(seed, tmp_path / str(seed)))
    assert outcomes == {"accepted", "refused"}
