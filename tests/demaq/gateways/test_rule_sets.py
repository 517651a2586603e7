"""What the callers of a gateway see of a queue's rule sets."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.demaq.gateways.running import embedded
from tests.demaq.language.test_rule_sets import rules
from topology.validation.rule_sets import QueueRuleSets

APP = """
create queue checked kind incoming mode persistent schematron "r.sch";
create queue plain kind incoming mode persistent;
"""
PADDING = "x" * 200_000


@pytest.fixture
def running(tmp_path):
    (tmp_path / "app.dq").write_text(APP)
    (tmp_path / "r.sch").write_text(rules('<assert id="R-1" test="xs:integer(@n) gt 0">Not positive.</assert>'))
    with embedded(tmp_path / "app.dq", tmp_path / "data") as running:
        yield running


@pytest.mark.parametrize(("amount", "reason"), [("0", b"R-1 Not positive."), ("x", b"FORG0001 at r.sch:1")])
def test_a_refusal_tells_the_caller_what_the_rule_set_has_met(amount, reason, running):
    response = running.post("/queues/checked", f'<pay n="{amount}"/>'.encode())
    assert response.status == 400 and b"DQMS0008" in response.body and reason in response.body


@pytest.mark.parametrize("padding", ["", PADDING], ids=["small", "large"])
def test_a_slow_rule_set_holds_up_no_other_queue(padding, running, monkeypatch):
    has_begun, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(QueueRuleSets, "check", lambda *_: (has_begun.set(), may_end.wait()))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(running.send, "checked", f'<pay n="1">{padding}</pay>'.encode())
        try:
            assert has_begun.wait(60)
            running.send("plain", b"<a/>")
            running.send("plain", f"<a>{PADDING}</a>".encode())
        finally:
            may_end.set()
    assert [message.id for message in running.settled("checked")] == [slow.result()]
