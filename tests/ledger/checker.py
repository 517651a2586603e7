"""Holds what a drained ledger has written against what was sent to it, by replaying each account's journal."""

from collections import Counter, defaultdict, deque
from datetime import datetime
from typing import NamedTuple

from lxml import etree

from tests.ledger.traffic import OPENING_BALANCE

_SIGNS = {"debit": -1, "credit": 1, "advice": 0, "refusal": 0}


class Violation(AssertionError):
    def __init__(self, guarantee, problem):
        super().__init__(f"{guarantee}: {problem}")
        self.guarantee = guarantee


class Outcome(NamedTuple):
    journal: list[bytes]
    balances: list[bytes]
    """What is left in that queue's history, as for `advices`."""
    advices: list[bytes]
    error_ids: list[str]
    receipts: list[tuple[str, bytes]]
    """Each delivery's idempotency key and body."""


class Entry(NamedTuple):
    account: str
    number: int
    balance: int
    kind: str
    id: str
    saw: str
    at: float

    @classmethod
    def parse(cls, body):
        get = etree.fromstring(body).get
        at = datetime.fromisoformat(get("at")).timestamp()
        return cls(get("account"), int(get("number")), int(get("balance")), get("kind"), get("id"), get("saw"), at)


def check(traffic, outcome, clock_skew=0):
    """Raises the first `Violation`. The clocks of two workers differ by at most `clock_skew` seconds."""
    entries = [Entry.parse(body) for body in outcome.journal]
    postings = _check_exactly_once(traffic, entries, outcome.error_ids)
    _check_atomicity(traffic, postings, outcome.receipts)
    journals = defaultdict(list)
    for entry in sorted(entries):
        journals[entry.account].append(entry)
    for journal in journals.values():
        _check_read_modify_write(traffic, journal)
        _check_order(traffic, journal, postings)
        _check_snapshots(journal)
    _check_timers(traffic, postings, clock_skew)
    _check_history(journals, outcome)


def _check_exactly_once(traffic, entries, error_ids):
    """Gives the entries by transfer and kind."""
    postings = {id: {} for id in traffic.transfers}
    for entry in entries:
        if entry.id not in postings or entry.kind in postings[entry.id]:
            raise Violation("exactly once", f"one entry too many: {entry}")
        postings[entry.id][entry.kind] = entry
    for id, kinds in postings.items():
        if ("debit" in kinds) == ("refusal" in kinds):
            raise Violation("exactly once", f"{traffic.transfers[id]} has the entries {sorted(kinds)}")
    if not len(error_ids) == len(set(error_ids)) == traffic.poisons:
        problem = f"{traffic.poisons} poison records gave {len(error_ids)} errors, {len(set(error_ids))} different"
        raise Violation("exactly once", problem)
    return postings


def _check_atomicity(traffic, postings, receipts):
    keys = Counter(etree.fromstring(body).get("id") for _, body in set(receipts))
    for id, kinds in postings.items():
        if kinds.keys() not in ({"refusal"}, {"debit", "advice", "credit"}):
            raise Violation("atomicity", f"{traffic.transfers[id]} has the entries {sorted(kinds)}")
        if keys[id] != bool("debit" in kinds and traffic.transfers[id].hold):
            raise Violation("atomicity", f"{traffic.transfers[id]} has receipts under {keys[id]} idempotency keys")


def _check_read_modify_write(traffic, journal):
    balance = OPENING_BALANCE
    for number, entry in enumerate(journal, 1):
        amount = traffic.transfers[entry.id].amount
        was_covered = amount <= balance
        balance += _SIGNS[entry.kind] * amount
        if (entry.number, entry.balance) != (number, balance) or entry.kind == ("refusal" if was_covered else "debit"):
            raise Violation("read-modify-write", f"{entry} should be number {number} and leave {balance}")


def _check_order(traffic, journal, postings):
    latest_cause = -1
    lanes, senders = {}, {}
    for entry in journal:
        transfer = traffic.transfers[entry.id]
        if entry.kind in ("debit", "refusal"):
            if transfer.acknowledged < latest_cause:
                raise Violation("order", f"{entry} follows what was sent after its acknowledgement")
            if transfer.lane is not None and lanes.get(transfer.lane, -1) > transfer.sent:
                raise Violation("order", f"{entry} was overtaken in {transfer.lane}")
            lanes[transfer.lane] = transfer.sent
        elif entry.kind == "advice":
            debit = postings[entry.id]["debit"]
            if senders.get(debit.account, 0) > debit.number:
                raise Violation("order", f"{entry} follows an advice that the same task enqueued later")
            senders[debit.account] = debit.number
        elif postings[entry.id]["advice"].number > entry.number:
            raise Violation("order", f"{entry} has overtaken its advice")
        latest_cause = max(latest_cause, transfer.sent)


def _check_snapshots(journal):
    """A rule sees the earlier history, its trigger, and nothing later."""
    recent, open_advices = deque(maxlen=3), 0
    for entry in journal:
        open_advices += {"advice": 1, "credit": -1}.get(entry.kind, 0)
        if entry.kind != "advice":
            recent.append(entry.id)
        expected = str(open_advices) if entry.kind == "advice" else " ".join(recent)
        if entry.saw != expected:
            raise Violation("snapshot", f"{entry} should have seen {expected}")


def _check_timers(traffic, postings, clock_skew):
    for id, kinds in postings.items():
        hold = traffic.transfers[id].hold
        # Seqnos run a microsecond a message ahead of a clock that stands still.
        if hold and "credit" in kinds and kinds["credit"].at < kinds["debit"].at + hold - clock_skew - 0.01:
            raise Violation("timer", f"{kinds['credit']} came less than {hold} s after {kinds['debit']}")


def _check_history(journals, outcome):
    balances = [etree.fromstring(body) for body in outcome.balances]
    held = sorted((each.get("account"), int(each.get("number")), int(each.get("amount"))) for each in balances)
    if held != sorted(journal[-1][:3] for journal in journals.values()):
        raise Violation("history", "the balances in the history are not the last of each journal")
    if outcome.advices:
        raise Violation("history", f"{len(outcome.advices)} deleted advices are still there")
    if (total := sum(amount for *_, amount in held)) != OPENING_BALANCE * len(held):
        raise Violation("conservation", f"{len(held)} accounts hold {total}")
