"""The options of `smtp` queues."""

from typing import Annotated

from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, Options, OptionType, UniqueAddress
from topology.interfaces.options.mail_addresses import parse_mailboxes


def _mailboxes(text: str) -> str:
    if text.strip() and not parse_mailboxes(text.strip()):
        raise BadValue("takes a list of mail addresses, or one local user; quote a name that holds a comma")
    return text


MailAddress = Annotated[str, OptionType(lambda text: text.strip().lower())]
Mailboxes = Annotated[str, OptionType(_mailboxes)]


class SmtpInOptions(Options):
    """The options of an incoming `smtp` queue."""

    port: types.Port = 2525
    recipient: MailAddress = ""
    """An address, or a name at any domain. An empty one stands for any recipient."""

    constraints = (UniqueAddress(("recipient", "port"), "must differ from that of {other}, which has the same port"),)


class SmtpOutOptions(Options):
    """The options of an outgoing `smtp` queue. A message's properties override `from` and `to`."""

    host: types.HostName = "localhost"
    port: types.Port = 25
    from_: Mailboxes = ""
    to: Mailboxes = ""
    user: types.OptionalText = None
    password: types.Password = ""
