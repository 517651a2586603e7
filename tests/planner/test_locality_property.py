"""No history access crosses a task: random applications run under a plan, and say what they read."""

import random
from collections import defaultdict
from contextlib import closing

import pytest
from lxml import etree

from planner.allocation import Strategy
from planner.planning import write_plan
from tests.planner import random_applications
from topology.formats.messages import DYNAMIC
from workers.embedded.opening import open_embedded


def run(seed, folder, has_views):
    """The application, and each admitted message with its task."""
    chance = random.Random(seed)
    source, incoming = random_applications.application(chance)
    source += random_applications.views(chance, incoming) if has_views else ""
    folder.mkdir()
    (app_file := folder / "random.dq").write_text(source)
    # With one host and several partitions, all that counts as local is spread, whether that pays or not.
    hosts, partitions = chance.choice([(1, 5), (1, 3), (3, 2)])
    strategy = chance.choice(list(Strategy))
    write_plan(app_file, folder / "plan", hosts=hosts, strategy=strategy, partitions_per_host=partitions)
    admitted = []
    with closing(open_embedded(app_file, folder / "data", plan=folder / "plan")) as app:
        app.observers.append(lambda task, effects: admitted.extend((task, message) for message in effects.admitted))
        bodies = [(queue, random_applications.message(chance).encode()) for _ in range(10) for queue in incoming]
        app.submit([app.context.validator.receive(queue, body, app.now()) for queue, body in bodies])
        app.drain()
        app.advance(2)
        app.drain()
        return app.context, admitted


def check(host, admitted):
    """Gives the number of reads that found messages of a history which lies in several tasks."""
    application, task_of = host.application, {message.id: task for task, message in admitted}
    holders, spread = defaultdict(set), defaultdict(set)
    for task, message in admitted:
        holders[message.queue, None].add(task)
        for slicing, key in message.keys.items():
            holders["boxes" if slicing == DYNAMIC else slicing, key].add(task)
            spread["boxes" if slicing == DYNAMIC else slicing].add(task)
    for (name, key), tasks in holders.items():
        if name in application.slicings and application.slicings[name].declaration.require:
            assert len(tasks) == 1, f"the require of {name} sees only a part of the slice {key}"
    telling = 0
    for task, message in admitted:
        rule = None if message.is_error else application.rules.get(message.lineage.rule)
        if rule and message.queue in rule.queues_read and message.keys:
            assert task == task_of[message.lineage.parent], f"{rule.name} cannot put its write ahead of what waits"
        if message.queue == "seen":
            read = etree.fromstring(message.body)
            name = read.get("of")
            tasks = holders[name, None if name in application.queues else read.get("key")]
            assert tasks <= {task_of[message.lineage.parent]}, f"{message.lineage.rule} misses messages: {message.body}"
            if read.get("rows"):
                assert task_of[message.lineage.parent] == host.plan.home and read.get("rows") == read.get("found")
            telling += bool(tasks) and len(spread[name]) > 1
    return telling


@pytest.mark.parametrize(("has_views", "seeds", "least"), [(False, 40, 10), (True, 8, 1)])
def test_no_history_access_crosses_a_task(has_views, seeds, least, tmp_path):
    telling = []
    for seed in range(seeds):
        try:
            telling.append(check(*run(seed, tmp_path / str(seed), has_views)))
        except AssertionError as failure:
            failure.add_note(f"seed {seed}:\n{(tmp_path / str(seed) / 'random.dq').read_text()}")
            raise
    assert sum(map(bool, telling)) >= least, "too few applications were partitioned for the test to mean anything"
