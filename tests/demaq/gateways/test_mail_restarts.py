"""A mail that some recipients have got, while its gateway is replaced."""

import pytest

from tests.demaq.gateways.partners import MailPartner
from tests.demaq.gateways.running import embedded, start_gateway
from tests.support.waiting import eventually

APP = """
    declare variable $port external;
    create queue relay kind incoming mode transient;
    create queue mails kind outgoing mode transient interface "smtp" host "127.0.0.1" port $port;
    create rule relay for relay enqueue message . into mails with to value string(/m/@to);
"""
GREYLISTINGS = 1000


@pytest.fixture
def partner():
    with MailPartner() as partner:
        partner.replies_by_recipient = {"late@x": ["450 greylisted"] * GREYLISTINGS}
        yield partner


def recipients(partner):
    return [addresses for addresses, _ in partner.mails]


def send_and_await_retries(app, partner):
    """A later mail is settled while the first stays open."""
    app.send("relay", '<m to="prompt@x, late@x"/>')
    eventually(lambda: len(partner.replies_by_recipient["late@x"]) < GREYLISTINGS - 1)
    app.send("relay", '<m to="next@x"/>')
    eventually(lambda: len(partner.mails) == 2)
    left = len(partner.replies_by_recipient["late@x"])
    eventually(lambda: len(partner.replies_by_recipient["late@x"]) < left)


def test_a_restart_spares_those_who_have_the_mail(partner, tmp_path):
    (tmp_path / "app.dq").write_text(APP)
    place = (tmp_path / "app.dq", tmp_path / "data", {"port": str(partner.port)})
    with embedded(*place) as running:
        send_and_await_retries(running.app, partner)
    partner.replies_by_recipient.clear()
    with embedded(*place):
        eventually(lambda: len(partner.mails) == 3)
    assert recipients(partner) == [["prompt@x"], ["next@x"], ["late@x"]]


def test_another_gateway_spares_those_who_have_the_mail(partner, deploy):
    deployed = deploy(APP, variables={"port": str(partner.port)})
    deployed.start_workers()
    first, _ = start_gateway(deployed)
    send_and_await_retries(deployed.app, partner)
    first.stop()
    partner.replies_by_recipient.clear()
    start_gateway(deployed)
    eventually(lambda: len(partner.mails) == 3)
    assert recipients(partner) == [["prompt@x"], ["next@x"], ["late@x"]]
