"""What the callers of a gateway see of a queue's rule sets."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from lxml import etree

from tests.demaq.gateways.running import embedded
from tests.demaq.language.test_rule_sets import rules
from topology.validation.rule_sets import QueueRuleSets

APP = """
create queue checked kind incoming mode persistent schematron "r.sch";
create queue soap kind incoming mode persistent interface "soap" schematron "r.sch";
create queue plain kind incoming mode persistent;
"""
ENVELOPE = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'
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


@pytest.mark.parametrize(("queue", "form"), [("checked", "{}"), ("soap", ENVELOPE)])
def test_a_refusal_has_the_findings_as_elements(queue, form, running):
    response = running.post(f"/queues/{queue}", form.format('<pay n="0"/>').encode())
    [finding] = etree.fromstring(response.body).xpath("//error/finding")
    assert (finding.attrib, finding.text) == ({"id": "R-1", "location": "/pay"}, "Not positive.")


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
