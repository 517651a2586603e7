"""A waiting caller goes ahead of a large job, unless the order shows. The tests count messages, and never seconds."""

import math

import pytest

from topology.formats.commands import EnqueueEntry
from topology.formats.messages import new_id
from topology.messages.validator import from_outside
from topology.units import MEBIBYTE
from workers.embedded import runtime as embedded
from workers.requests.ids import AWAITED, MARKS, marked_id

SIZE = 300
SHOP = """
    create queue jobs kind incoming mode transient response reports;
    create queue parts kind basic mode transient;
    create queue entries kind basic mode persistent;
    create queue alarms kind echo mode transient response reports;
    create queue reports kind outgoing mode transient;
    create slicing account queue entries value /*/@account queue alarms value /*/@account;
    create rule split for jobs
      for $n in 1 to xs:integer(/job/@size) return enqueue message <part account="{$n}"/> into parts;
    create slicing partOf queue parts value /*/@account;
    create rule enter for parts enqueue message . into entries;
    create rule watch for account
      if (/*/@alarm and not(qs:slice()/alarm)) then
        enqueue message <alarm account="{qs:slicekey()}"/> into alarms with delay value xs:dayTimeDuration("P1D")
      else ();
    create relation Entries(account as xs:string := @account) from entries each /*;

    create queue calls kind incoming mode transient response answers;
    create queue payments kind incoming mode transient response answers;
    create queue questions kind incoming mode transient response answers;
    create queue audits kind incoming mode transient response answers;
    create queue answers kind outgoing mode persistent;
    create rule greet for calls enqueue message <hello/> into answers;
    create rule pay for payments (enqueue message . into entries, enqueue message <paid/> into answers);
    create rule look for questions
      enqueue message <n>{count(qs:slice(/question/@of, "account"))}</n> into answers;
    create rule audit for audits enqueue message <n>{count(qs:rows("Entries"))}</n> into answers;
"""
COUNT_PAYMENTS = """
    create queue counts kind incoming mode transient response counted;
    create queue counted kind outgoing mode transient;
    create rule tally for counts enqueue message <n>{count(qs:slice(/count/@of, "payer"))}</n> into counted;
"""


class Shop:
    """The shop runs in transactions of a few messages, and notes the order in which it admits them."""

    def __init__(self, place):
        self.place = place
        self.admitted = []
        self._observe()

    def reopen(self, source=SHOP):
        self.place.change(source)
        self._observe()

    def _observe(self):
        self.place.client.observe(lambda _, effects: self.admitted.extend(effects.admitted))

    def post(self, queue, *documents, waits=True):
        client = self.place.client
        ids = (marked_id(AWAITED) if waits else new_id() for _ in documents)
        client.submit(
            client.validator.receive(queue, xml.encode(), client.now(), {}, id)
            for xml, id in zip(documents, ids, strict=True)
        )

    def start_job(self, waits=False):
        self.post("jobs", f'<job size="{SIZE}"/>', waits=waits)
        self.place.client.step()

    def count(self, queue):
        return sum(message.queue == queue for message in self.admitted)

    def step_until_answers(self, count):
        while self.count("answers") < count:
            assert self.place.client.step()
        return [message.body.decode() for message in self.admitted if message.queue == "answers"]


@pytest.fixture
def shop(in_folder, monkeypatch):
    monkeypatch.setattr(embedded, "TRANSACTION_SECONDS", math.inf)
    monkeypatch.setattr(embedded, "TRANSACTION_BYTES", 1000)
    return Shop(in_folder(SHOP))


@pytest.mark.parametrize("job_is_awaited", [False, True])
def test_callers_that_share_no_slice_with_a_job_are_answered_while_it_runs(shop, job_is_awaited):
    shop.start_job(job_is_awaited)
    shop.post("calls", "<call/>")
    shop.post("payments", '<payment account="new" alarm="yes"/>')
    shop.post("questions", '<question of="other"/>')
    assert shop.step_until_answers(3) == ["<hello/>", "<paid/>", "<n>0</n>"]
    assert shop.count("parts") < SIZE
    assert shop.count("entries") == 1, "the payment is entered before its reply"
    assert shop.count("alarms") == 0, "its timer keeps its place behind those that the job may set"
    shop.place.client.drain()
    assert (shop.count("entries"), shop.count("alarms")) == (SIZE + 1, 1)


@pytest.mark.parametrize(
    ("queue", "request_", "answer"),
    [("questions", f'<question of="{SIZE}"/>', "<n>1</n>"), ("audits", "<audit/>", f"<n>{SIZE}</n>")],
)
def test_a_caller_who_reads_what_the_job_writes_waits_for_that(shop, queue, request_, answer):
    shop.start_job()
    shop.post(queue, request_)
    assert shop.step_until_answers(1) == [answer]


def test_a_caller_waits_only_for_the_messages_of_its_own_slice(shop):
    shop.start_job()
    shop.post("questions", '<question of="2"/>')
    assert shop.step_until_answers(1) == ["<n>1</n>"]
    assert shop.count("entries") < SIZE / 2


def test_a_caller_passes_a_backlog_in_the_inbox_and_a_burst_of_timers(shop, monkeypatch):
    monkeypatch.setattr(embedded, "TRANSACTION_BYTES", MEBIBYTE)
    shop.post("payments", *(f'<payment account="{n}" alarm="yes"/>' for n in range(100)), waits=False)
    shop.place.client.drain()
    shop.place.client.advance(86_401)
    shop.post("jobs", *['<job size="1"/>'] * 100, waits=False)
    monkeypatch.setattr(embedded, "TRANSACTION_SECONDS", 0)  # The task then does next to nothing in its turn.
    for _ in range(2):
        shop.post("calls", "<call/>")
        shop.step_until_answers(shop.count("answers") + 1)
    assert shop.count("reports") + shop.count("jobs") < 20
    monkeypatch.setattr(embedded, "TRANSACTION_SECONDS", math.inf)
    shop.place.client.drain()
    assert (shop.count("reports"), shop.count("jobs")) == (100, 100)


def test_the_job_goes_on_under_a_stream_of_callers(shop):
    shop.start_job()
    for _ in range(5):
        before = shop.count("parts")
        shop.post("calls", *["<call/>"] * 200)
        shop.place.client.step()
        assert shop.count("parts") > before


def test_nothing_goes_ahead_if_nobody_waits(shop):
    shop.start_job()
    shop.post("calls", "<call/>", waits=False)
    shop.step_until_answers(1)
    assert shop.count("entries") == SIZE
    assert not any(new_id().endswith(MARKS) for _ in range(100_000))


@pytest.mark.parametrize("source", [SHOP, SHOP + "create slicing more queue entries value /*/@x;"])
def test_a_caller_who_is_held_back_outlasts_a_restart_and_a_migration(shop, source):
    shop.start_job()
    shop.post("audits", "<audit/>")
    shop.post("payments", '<payment account="new"/>')
    shop.post("audits", "<audit/>")
    for _ in range(2):
        shop.place.client.step()
    assert shop.count("parts") < SIZE
    assert shop.place.runtime.progress().popitem()[1][1] == 0, "the task has read ahead"
    shop.reopen(source)
    shop.place.client.drain()
    assert shop.place.xml("answers") == [f"<n>{SIZE}</n>", "<paid/>", f"<n>{SIZE + 1}</n>"]


@pytest.mark.parametrize(("account", "answer"), [("other", "<n>0</n>"), (SIZE, "<n>1</n>")])
def test_a_key_that_a_job_passes_on_needs_no_slicing_on_its_way(shop, account, answer):
    shop.reopen(SHOP.replace("create slicing partOf queue parts value /*/@account;", ""))
    shop.start_job()
    shop.post("questions", f'<question of="{account}"/>')
    assert shop.step_until_answers(1) == [answer]
    assert (shop.count("parts") < SIZE) == (account == "other")


@pytest.mark.parametrize("entry", ["$e", '<e account="{$e/@account}"/>'])
def test_a_caller_waits_for_each_key_of_a_message_that_has_yet_to_be_split(shop, entry):
    shop.reopen(f"""{SHOP}
        create queue lists kind incoming mode transient;
        create rule each for lists for $e in /l/e return enqueue message {entry} into entries;
    """)
    shop.start_job()
    shop.post("lists", '<l><e account="a"/><e account="b"/></l>', waits=False)
    shop.post("questions", '<question of="b"/>')
    assert shop.step_until_answers(1) == ["<n>1</n>"]


def test_a_caller_waits_for_a_feed_entry_whose_key_is_not_yet_known(shop):
    shop.reopen(SHOP + "create slicing payer queue payments value /*/@account;" + COUNT_PAYMENTS)
    shop.start_job()
    client = shop.place.client
    client.submit([EnqueueEntry(from_outside("payments", b'<payment account="x"/>', client.now(), {}, new_id()))])
    shop.post("counts", '<count of="x"/>')
    client.drain()
    assert [message.body for message in shop.admitted if message.queue == "counted"] == [b"<n>1</n>"]


AT_ONCE = "create rule confirm for jobs enqueue message <done/> into answers;"
AT_THE_END = (
    f"create rule confirm for parts if (/part/@account = {SIZE}) then enqueue message <done/> into answers else ();"
)


@pytest.mark.parametrize(
    ("answers", "rule", "job_is_awaited", "goes_ahead"),
    [
        ("basic mode persistent", AT_ONCE, True, True),
        ("basic mode persistent", AT_ONCE, False, False),
        ("outgoing mode persistent", AT_ONCE, True, False),
        ("outgoing mode persistent", AT_THE_END, True, True),
        ('outgoing mode persistent interface "kafka"', AT_THE_END, True, False),
    ],
)
def test_a_reply_passes_that_of_a_job_unless_a_topic_would_show_it(shop, answers, rule, job_is_awaited, goes_ahead):
    shared = SHOP.replace("transient response reports;", "transient response answers;", 1)
    shop.reopen(shared.replace("outgoing mode persistent", answers) + rule)
    shop.start_job(job_is_awaited)
    shop.post("calls", "<call/>")
    assert shop.step_until_answers(2) == (["<hello/>", "<done/>"] if goes_ahead else ["<done/>", "<hello/>"])
