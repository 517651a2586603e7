"""With `require` and `retain`, an endless load takes no more space than a short one."""

from contextlib import closing

from planner.topics.admin import configure_topics
from tests.support import plain_clients
from tests.support.waiting import eventually
from topology.plans.topics import Topics
from workers.store.database import Database

GAUGES = """
create queue readings kind incoming mode persistent;
create queue recent kind basic mode persistent retain "PT0.2S";
create queue wait kind echo mode transient response done;
create queue done kind basic mode transient;
create slicing gauge queue readings value /reading/@gauge require count(qs:history()) eq 2;
create rule note for readings (
  enqueue message <seen before="{count(qs:queue('recent'))}"/> into recent,
  enqueue message <later/> into wait with delay value xs:dayTimeDuration("PT0.05S")
);
"""
READINGS = [b'<reading gauge="%d"/>' % (number % 5) for number in range(1000)]


def stored_rows(deployed):
    with closing(Database(deployed.data_folder())) as database:
        return sum(1 for address in deployed.plan.addresses() for _ in database.store(address).scan(b""))


def test_the_store_and_the_topics_stay_bounded(deploy, working):
    deployed = deploy(GAUGES)
    names, group = Topics(deployed.name), deployed.plan.groups[0].name
    compacted = [names.history("readings"), names.history("recent"), names.state(group)]
    rows = []
    for rounds in (1, 4):
        with working(deployed) as worker:
            deployed.produce("readings", READINGS * rounds)
            deployed.app.drain()
            (thread,) = worker.threads.values()
            eventually(lambda thread=thread: not (thread.progress.timers or thread.progress.next_expiry))
            deployed.app.drain()
        rows.append(stored_rows(deployed))
    assert rows[0] == rows[1] < 30

    def have_shrunk():
        deployed.produce("readings", READINGS[:1])  # The newest segment is never compacted.
        sizes = [len(plain_clients.consume(deployed.bootstrap, topic)) for topic in (*compacted, names.inbox(group))]
        return max(sizes) < 500

    without_delays = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    configure_topics(deployed.cluster, dict.fromkeys(compacted, without_delays))
    with working(deployed):
        eventually(have_shrunk, 120)
