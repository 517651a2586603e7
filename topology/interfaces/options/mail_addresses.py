"""Reads the senders and the recipients of an outgoing mail, which an option or a message's property gives."""

import re
from email.utils import getaddresses

_ADDRESS = re.compile(r"[^\s<>@]+@[^\s<>@]+")
_LOCAL_USER = re.compile(r"[\w.+-]+")

Mailbox = tuple[str, str]
"""A name, which may be empty, and an address."""


def parse_mailboxes(text: str) -> list[Mailbox] | None:
    """Gives `None` unless the text is a list of addresses, or one local user.

    A local user must stand alone, or `Meier, Hans <h@example.org>` would send a copy to `Meier`.
    """
    mailboxes = getaddresses([text])
    is_listed = mailboxes and all(_ADDRESS.fullmatch(address) for _, address in mailboxes)
    return mailboxes if text.isprintable() and (is_listed or _LOCAL_USER.fullmatch(text)) else None
