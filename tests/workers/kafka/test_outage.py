"""What a worker on a real broker does first when timers and ticks have come due while input was waiting."""

from datetime import UTC, datetime, timedelta
from functools import partial

from lxml import etree

from tests.support.waiting import eventually
from topology.units import SECOND, wall_clock
from workers.kafka import worker as worker_module

SOURCE = """
    declare variable $when external;
    create queue invoices kind incoming mode transient;
    create queue payments kind incoming mode transient;
    create queue deadlines kind echo mode persistent response due;
    create queue due kind outgoing mode transient;
    create slicing byInvoice queue deadlines value /*/@n;
    create schedule closing cron $when into due;
    create rule start for invoices
      enqueue message . into deadlines with delay value xs:dayTimeDuration("PT1H") * /*/@hours;
    create rule stop for payments delete message qs:slice(/*/@n, "byInvoice");
"""


def test_waiting_input_cancels_timers_and_the_rest_fire_in_order_with_the_ticks(deploy, working, monkeypatch, caplog):
    cron = f"{datetime.now(UTC) + timedelta(hours=2):%M %H} * * *"
    deployed = deploy(SOURCE, variables={"when": cron})
    with working(deployed, variables={"when": cron}):
        deployed.produce("invoices", [b'<invoice n="%d" hours="%d"/>' % (n, 3 if n == 0 else 1) for n in range(5)])
        eventually(lambda: len(deployed.app.messages("deadlines")) == 5)
    assert "the schedule" not in caplog.text

    deployed.app.send("payments", '<payment n="2"/>')
    # The payments that matter lie behind more than a task buffers.
    padding = [b'<payment n="none">%s</payment>' % (b"x" * 500_000)] * 24
    deployed.produce("payments", [*padding, b'<payment n="3"/>', b'<payment n="4"/>'])
    later = partial(worker_module.WorkerContext, clock=lambda: wall_clock() + 4 * 3600 * SECOND)
    monkeypatch.setattr(worker_module, "WorkerContext", later)
    with working(deployed, variables={"when": "* * * * *"}):
        eventually(lambda: any(b'n="0"' in body for body in deployed.outputs("due")))
    fired = map(etree.fromstring, deployed.outputs("due"))
    assert [each.get("n", each.tag) for each in fired] == ["1", "tick", "0"]
    assert f'the schedule closing runs as it was applied, with cron "{cron}"' in caplog.text
