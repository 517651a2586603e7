"""The options of `smtp` queues."""

from typing import Annotated

from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, Constraint, OptionType, UniqueAddress
from topology.interfaces.options.file_or_text import Certificates
from topology.interfaces.options.formats import FORMATS, FormatOptions, format_type
from topology.interfaces.options.mail_addresses import parse_mailboxes

MAIL = "mail"
"""The format whose messages are whole mails, with text, HTML and attachments."""


def _mailboxes(text: str) -> str:
    if text.strip() and not parse_mailboxes(text.strip()):
        raise BadValue("takes a list of mail addresses, or one local user; quote a name that holds a comma")
    return text


def _names_a_message(filename: str, format: str) -> str | None:
    return 'does not apply to the format "mail"; name each <attachment>' if filename and format == MAIL else None


MailAddress = Annotated[str, OptionType(lambda text: text.strip().lower())]
Mailboxes = Annotated[str, OptionType(_mailboxes)]


class SmtpOptions(FormatOptions):
    """The options that incoming and outgoing `smtp` queues share."""

    format: Annotated[str, format_type(*FORMATS, MAIL)] = "xml"


class SmtpInOptions(SmtpOptions):
    """The options of an incoming `smtp` queue."""

    port: types.Port = 2525
    recipient: MailAddress = ""
    """An address, or a name at any domain. An empty one stands for any recipient."""
    attachments: types.OptionalText = None
    """The name of a queue, which the checker resolves."""
    unpack: types.YesOrNo = False

    constraints = (UniqueAddress(("recipient", "port"), "must differ from that of {other}, which has the same port"),)


class SmtpOutOptions(SmtpOptions):
    """The options of an outgoing `smtp` queue. A message's properties override `from`, `to` and `filename`."""

    host: types.HostName = "localhost"
    port: types.Port = 25
    from_: Mailboxes = ""
    to: Mailboxes = ""
    user: types.OptionalText = None
    password: types.Password = ""
    tls: Annotated[str, types.one_of({name: name for name in ("auto", "required", "off")})] = "auto"
    ca: Certificates = None
    filename: types.Text = ""
    """It makes the message an attachment."""

    constraints = (Constraint("filename", _names_a_message),)
