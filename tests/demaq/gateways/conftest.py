from contextlib import ExitStack

import pytest

from demaq.tools.broker import free_port
from tests.demaq.gateways.partners import MailPartner, Partner
from tests.demaq.gateways.running import HUB, SECRET, embedded, on_kafka


@pytest.fixture(scope="session", params=["embedded", "kafka"])
def hub(request, tmp_path_factory):
    """`hub.dq`, running. Tests share it, and know their own messages by their correlations."""
    folder, mail_port = tmp_path_factory.mktemp("hub"), free_port()
    with ExitStack() as stack:
        partner, mail_partner = stack.enter_context(Partner()), stack.enter_context(MailPartner())
        variables = {
            "partner": partner.url,
            "secret": SECRET,
            "folder": str(folder),
            "mail-port": str(mail_port),
            "partner-mail-port": str(mail_partner.port),
        }
        if request.param == "embedded":
            hub = stack.enter_context(embedded(HUB, folder / "data", variables))
        else:
            hub = stack.enter_context(on_kafka(HUB, folder, request.getfixturevalue("bootstrap"), variables))
        hub.folder, hub.mail_port, hub.partner, hub.mail_partner = folder, mail_port, partner, mail_partner
        yield hub
