"""Runs an application on generated inputs, as it was written or as a plan has rewritten it."""

import itertools
import tempfile
from contextlib import closing
from pathlib import Path

from demaq.tools.load.workload import read_workload
from topology.formats.messages import derived_id
from topology.model.checking import load_application
from topology.units import SECOND
from workers.embedded.opening import open_embedded

FIXTURES = Path(__file__).with_name("fixtures")
_START = 1_800_000_000 * SECOND


def inputs_for(app_file, seed, count):
    queues = load_application(app_file).queues
    mix = read_workload(FIXTURES / "workload.xml").mix(seed)
    return list(itertools.islice(((queue, body) for queue, body in mix if queue in queues), count))


def histories(app_file, inputs, plan=None, variables=None):
    """All that users can see in the queues that they declared. Each input has its own second, and is drained."""
    ticks = itertools.count(_START)
    with (
        tempfile.TemporaryDirectory() as data,
        closing(open_embedded(app_file, Path(data), variables, plan, ticks.__next__)) as app,
    ):
        for number, (queue, body) in enumerate(inputs):
            properties, id = {"via": f"door {number % 3}"}, derived_id(str(number))
            app.submit([app.context.validator.receive(queue, body, app.now(), properties, id)])
            app.drain()
            app.advance(1)
        return {
            name: sorted((m.time // SECOND, m.id, m.body, m.properties, m.keys) for m in app.messages(name))
            for name in load_application(app_file).queues
        }
