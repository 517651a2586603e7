"""The aborted transactions that close the segments of idle topics."""

from topology.kafka import rolling
from topology.kafka.rolling import SegmentRoller


def test_due_topics_share_a_transaction_unless_they_may_refuse_it(monkeypatch):
    def transactions_at(seconds):
        written = []
        monkeypatch.setattr(rolling, "monotonic", lambda: seconds)
        roller.roll([(topic, 0) for topic in ages], written.append)
        return [[record.topic for record in records] for records in written]

    monkeypatch.setattr(rolling, "monotonic", lambda: 0)
    ages = {"state": 20, "a.in": 20, "history": 20, "b.in": 20, "slow": 60}
    roller = SegmentRoller(ages, writable={"state", "history", "slow"})
    assert transactions_at(9) == []
    assert transactions_at(10) == [["state", "history"], ["a.in"], ["b.in"]]
    assert transactions_at(19) == []
    assert transactions_at(30)[0] == ["state", "history", "slow"]
