"""A plan changes no result of drained inputs, with rewrites or without, whichever of its tasks is the fastest."""

import itertools
import random
import re
from collections import Counter
from contextlib import closing, suppress
from operator import attrgetter

import pytest

from planner.allocation import Strategy
from planner.allocation.estimate import estimate
from planner.packaging.folder import write_folder
from planner.planning import plan_application
from planner.rewrites import Refused
from planner.rewrites.catalogue import Rewritten, in_order, sites_of
from tests.planner import racing_applications
from topology.formats.commands import ChangeRows
from topology.formats.messages import derived_id
from topology.model.checking import load_application
from topology.model.home import HOME
from topology.units import SECOND
from workers.embedded import runtime as embedded
from workers.embedded.opening import open_embedded

_START = 1_800_000_000 * SECOND


def drain_unevenly(app, chance):
    """The tasks get a new ranking now and then, and the first that has something to do takes one step."""
    tasks = list(app.context.plan.addresses())
    while any(map(app._step, tasks)):
        if chance.random() < 0.3:
            chance.shuffle(tasks)


def without_ids(message):
    """The id of a change holds the number of its step, and the steps of unrelated tables have no order."""
    return re.sub(rb'message-id="\w+"', b"", message.body)


def results(app_file, inputs, plan, chance):
    """The histories, with each input and then its timers drained."""
    data = app_file.parent / ("planned" if plan else "single")
    with closing(open_embedded(app_file, data, plan=plan, clock=itertools.count(_START).__next__)) as app:
        drain_unevenly(app, chance)
        for number, (queue, body) in enumerate(inputs):
            if queue in app.context.application.tables:
                app.submit([ChangeRows({}, {queue: [(body,)]}, id=derived_id(str(number)))])
            else:
                app.submit([app.context.validator.receive(queue, body.encode(), app.now(), id=derived_id(str(number)))])
            drain_unevenly(app, chance)
            while any(progress.timers for progress, _ in app.progress().values()):
                app.advance(3)
                drain_unevenly(app, chance)
        application = load_application(app_file)
        shown = without_ids if application.tables else attrgetter("id", "body")
        return {name: sorted(map(shown, app.messages(name))) for name in application.queues if "." not in name}


def some_rewrites(app_file, chance):
    application = load_application(app_file)
    form = Rewritten(application, estimate(application))
    for site in in_order(site for site in sites_of(application) if chance.random() < 0.7):
        with suppress(Refused):
            form = form.after(site)
    return ",".join(site.name for site in form.applied)


def compare(seed, folder, generate=racing_applications.application):
    """Gives what the plan is an example of."""
    chance = random.Random(seed)
    source, inputs = generate(chance)
    folder.mkdir()
    (app_file := folder / "random.dq").write_text(source)
    hosts, partitions = chance.choice([(1, 4), (3, 2), (5, 1)])
    rewrites = some_rewrites(app_file, chance) if seed % 2 else None
    strategy = chance.choice([Strategy.FIRST_FIT, Strategy.SPECTRAL])
    planned = plan_application(
        app_file, hosts=hosts, partitions_per_host=partitions, strategy=strategy, rewrites=rewrites
    )
    write_folder(folder / "plan", planned.application, planned.plan)
    expected = results(app_file, inputs, None, chance)
    assert results(app_file, inputs, folder / "plan", chance) == expected, f"seed {seed}, {rewrites}:\n{source}"
    racing = (fragment for fragment in planned.layout.fragments if fragment.races)
    return {
        *("partitioned race" if fragment.is_local else "whole race" for fragment in racing),
        *("race in the home" for fragment in planned.layout.fragments if fragment.is_home and fragment.races),
        *("steps that hop" for edge, share in planned.layout.hops if edge.target == HOME and share),
        *(site.rewrite.name for site in planned.form.applied),
    }


@pytest.fixture
def one_message_a_transaction(monkeypatch):
    monkeypatch.setattr(embedded, "TRANSACTION_BYTES", 0)


@pytest.mark.usefixtures("one_message_a_transaction")
def test_a_plan_gives_what_a_single_task_gives(tmp_path):
    examples = Counter(kind for seed in range(30) for kind in compare(seed, tmp_path / str(seed)))
    assert examples.keys() >= {"partitioned race", "whole race", "broadcast", "chain", "pack", "ship"}, examples


@pytest.mark.usefixtures("one_message_a_transaction")
def test_a_plan_with_views_gives_what_a_single_task_gives(tmp_path):
    generate = racing_applications.application_with_views
    examples = Counter(kind for seed in range(9) for kind in compare(seed, tmp_path / str(seed), generate))
    assert examples.keys() >= {"race in the home", "steps that hop", "broadcast"}, examples
