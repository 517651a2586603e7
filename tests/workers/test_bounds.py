"""What a task holds in memory and writes in one transaction is bounded in bytes, and nothing is left uncommitted."""

import time

import pytest

from tests.support.waiting import eventually
from topology.units import MEBIBYTE
from workers.engine.task import TRANSACTION_BYTES

BIG = f"<m>{'x' * (MEBIBYTE // 4)}</m>"
QUEUES = """
    create queue in kind incoming mode transient;
    create queue out kind basic mode persistent;
"""


def transactions(place):
    seen = []
    place.runtime.observers.append(lambda _, effects: seen.append(effects))
    return seen


def most_sent(transactions):
    return max(sum(hop.size for _, hop in effects.hops) for effects in transactions)


def largest(messages_by_transaction):
    return max(sum(len(message.body) for message in messages) for messages in messages_by_transaction)


def test_a_loop_ends_at_its_bytes(in_folder):
    place = in_folder(f"""
        declare option qs:max-loop-bytes "{2 * MEBIBYTE}"; {QUEUES}
        create rule twice for in (enqueue message . into in, enqueue message . into in);
        create rule note for in enqueue message <n/> into out;
    """)
    place.send("in", BIG)
    (error,) = place.xml("errors")
    assert 'code="DQLM0004"' in error and "2,097,152 bytes of messages in a loop (qs:max-loop-bytes)" in error
    assert len(place.xml("out")) == 7


def test_what_a_loop_enqueues_on_its_way_counts_for_it(in_folder):
    place = in_folder(f"""
        declare option qs:max-loop-bytes "{2 * MEBIBYTE}"; {QUEUES}
        create queue tick kind basic mode transient;
        create rule start for in enqueue message <t/> into tick;
        create rule again for tick enqueue message . into tick;
        create rule emit for tick enqueue message qs:queue("in") into out;
    """)
    place.send("in", BIG)
    (error,) = place.xml("errors")
    assert 'code="DQLM0004"' in error and "qs:max-loop-bytes" in error
    assert len(place.xml("out")) == 10


def test_each_round_of_a_schedule_has_the_whole_allowance_of_a_loop(in_folder):
    place = in_folder(f"""
        declare option qs:max-loop-bytes "{MEBIBYTE}"; declare option qs:max-loop-messages "3"; {QUEUES}
        create queue daily kind echo mode transient response in;
        create queue page kind basic mode transient;
        create rule begin for in (
          enqueue message . into page with n value 1,
          enqueue message . into daily with delay value xs:dayTimeDuration("P1D"));
        create rule next for page
          if (qs:property("n") < 3) then enqueue message . into page with n value qs:property("n") + 1
          else enqueue message <done/> into out;
    """)
    place.send("in", BIG)
    for _ in range(4):
        place.runtime.advance(86_400)
        place.runtime.drain()
    assert (place.xml("out"), place.xml("errors")) == (["<done/>"] * 5, [])


def test_timers_that_are_due_together_fire_in_order_over_several_transactions(in_folder):
    place = in_folder(f"""{QUEUES}
        create queue later kind echo mode transient response out;
        create rule wait for in for $n in 1 to 80
          return enqueue message . into later with delay value xs:dayTimeDuration("P1D") with n value $n;
    """)
    place.send("in", BIG)
    seen = transactions(place)
    place.runtime.advance(86_400)
    place.runtime.drain()
    assert [int(message.properties["n"]) for message in place.runtime.messages("out")] == list(range(1, 81))
    assert most_sent(seen) <= TRANSACTION_BYTES


@pytest.mark.parametrize("way", ["expiry", "destruction"])
def test_a_large_history_leaves_over_several_transactions(in_folder, way):
    place = in_folder(
        f"""{QUEUES}
        create queue kept kind basic mode persistent retain "P1D";
        create class box mode persistent;
        create rule fill for in let $box := "b" return
          if (/m) then (create queue {{$box}} class box, for $n in 1 to 80 return enqueue message . into TARGET)
          else destroy queue {{$box}};
    """.replace("TARGET", "kept" if way == "expiry" else "{$box}")
    )
    place.send("in", BIG)
    seen = transactions(place)
    place.runtime.advance(2 * 86_400)
    place.send("in", "<destroy/>")
    removals = [sum(record is None for _, record in effects.history) for effects in seen]
    assert sum(removals) == 80 and max(removals) * len(BIG) <= 2 * TRANSACTION_BYTES
    assert largest([message for message, _ in effects.history] for effects in seen) < 1000
    assert place.xml("kept") == place.xml("b") == []


def test_a_pending_queue_that_grows_moves_out_of_memory_and_is_not_loaded_at_the_start(in_folder):
    source = f"""{QUEUES}
        create queue middle kind basic mode transient;
        create rule first for in for $n in 1 to 10 return enqueue message . into middle with n value $n;
        create rule second for middle
          for $m in 0 to 9 return enqueue message . into out with n value qs:property("n") || $m;
    """
    place = in_folder(source)
    runtime = place.runtime
    runtime.submit([runtime.context.validator.receive("in", BIG.encode(), runtime.now())])
    seen = transactions(place)
    while runtime.backlog < 50:
        assert runtime.step()
    assert max(sum(map(len, filter(None, effects.state.values()))) for effects in seen) <= 1.5 * TRANSACTION_BYTES
    place.change(source)
    (embedded,) = place.runtime._tasks.values()
    assert embedded.task.is_busy and embedded.task._pending.unsaved_bytes == 0
    place.runtime.drain()
    assert [int(message.properties["n"]) for message in place.runtime.messages("out")] == list(range(10, 110))


def test_a_broadcast_counts_once_for_each_mirror(in_folder):
    source = """
        create queue prices kind incoming mode persistent;
        create queue orders kind incoming mode persistent;
        create queue out kind basic mode persistent;
        create slicing byId queue orders value /order/@id;
        create rule bill for byId enqueue message <n>{count(qs:slice()), count(qs:queue("prices"))}</n> into out;
    """
    place = in_folder(source, hosts=8, rewrites="broadcast:prices")
    seen = transactions(place)
    place.send("prices", *[BIG] * 16)
    assert MEBIBYTE < most_sent(seen) <= 1.5 * TRANSACTION_BYTES
    place.send("orders", '<order id="1"/>')
    assert place.xml("out") == ["<n>1 16</n>"]


def test_a_dropped_duplicate_that_was_pending_is_committed(in_folder):
    place = in_folder(QUEUES)
    runtime = place.runtime
    checked = runtime.context.validator.receive("in", b"<m/>", runtime.now()).idempotent()
    runtime.submit([checked])
    runtime.drain()
    (embedded,) = runtime._tasks.values()
    task = embedded.task
    assert not task.has_effects
    task.enqueue(checked, task.address)
    task.take_effects()
    runtime.submit([])
    assert task.progress.waiting == 1 and not task.has_effects
    task.work(time.perf_counter() + 60, TRANSACTION_BYTES)
    assert task.has_effects
    assert (task.take_effects().admitted, task.progress.waiting) == ([], 0)


def test_on_kafka_a_deleted_message_that_would_have_expired_does_not_hold_up_a_drain(deploy):
    deployed = deploy("""
        create queue in kind incoming mode persistent retain "PT1S";
        create rule drop for in delete message .;
    """)
    deployed.start_workers()
    deployed.app.send("in", "<m/>")
    deployed.app.drain()
    client = deployed.app._client
    eventually(lambda: all(progress.next_expiry is None for progress, _ in client.progress().tasks.values()))
    deployed.app.drain()
