"""A caller goes ahead of a large job and of a backlog in the inbox, and a fresh read does not wait for the job."""

import threading
from collections import Counter
from contextlib import closing
from functools import partial

from tests.support.applications import OnKafka
from tests.support.waiting import eventually
from workers.kafka import worker as worker_module
from workers.kafka.worker_context import WorkerContext
from workers.requests.ids import AWAITED, marked_id

SIZE = 2000
SOURCE = f"""
    create queue jobs kind incoming mode transient;
    create queue notes kind incoming mode persistent;
    create queue payments kind incoming mode transient response answers;
    create queue entries kind basic mode persistent;
    create queue answers kind outgoing mode transient;
    create slicing account queue entries value /*/@account;
    create rule split for jobs for $n in 1 to {SIZE} return enqueue message <part account="{{$n}}"/> into entries;
    create rule pay for payments (enqueue message . into entries, enqueue message <paid/> into answers);
    create relation Entries(account as xs:string := @account) from entries each /*;
"""


def test_a_caller_gets_its_reply_and_reads_its_row_while_a_job_runs(deploy, working, monkeypatch):
    monkeypatch.setattr(worker_module, "WorkerContext", partial(WorkerContext, transaction_bytes=4000))
    deployed, admitted, has_read = deploy(SOURCE, hosts=1), Counter(), threading.Event()

    def pause_after_the_reply(_, effects):
        admitted.update(message.queue for message in effects.admitted)
        if admitted["answers"]:
            has_read.wait()

    with closing(OnKafka(deployed).client) as client:
        payment = client.validator.receive(
            "payments", b'<payment account="new"/>', client.now(), {}, marked_id(AWAITED)
        )
        client.submit([client.validate("jobs", b"<job/>"), *(client.validate("notes", b"<n/>") for _ in range(20))])
        client.submit([payment])
    with working(deployed, observers=[pause_after_the_reply]):
        try:
            eventually(lambda: admitted["answers"])
            accounts = {row["account"] for row in deployed.app.rows("Entries")}
            assert "new" in accounts and len(accounts) == admitted["entries"] < SIZE
            assert not admitted["notes"]
        finally:
            has_read.set()
        deployed.app.drain()
        assert len(deployed.app.rows("Entries")) == SIZE + 1 and len(deployed.app.messages("notes")) == 20
