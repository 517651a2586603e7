"""Reads the senders and the recipients of an outgoing mail, which an option or a message's property gives."""

import re
from email.utils import getaddresses

_ADDRESS = re.compile(r"[^\s<>@]+@[^\s<>@]+")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_LOCAL_USER = re.compile(r"[\w.+-]+")

Mailbox = tuple[str, str]
"""A name, which may be empty, and an address."""


def parse_mailboxes(text: str) -> list[Mailbox] | None:
    """Gives `None` unless the text is a list of addresses, or one local user.

    A local user must stand alone, or `Meier, Hans <h@example.org>` would send a copy to `Meier`. Addresses
    need commas between them, or `eve@example.org <h@example.org>` would send a copy to what was meant as a name.
    """
    try:
        mailboxes = getaddresses([text])
    except RecursionError:  # Comments within comments.
        return None
    addresses = {address for _, address in mailboxes}
    is_listed = 0 < len(addresses) <= _QUOTED.sub("", text).count(",") + 1 and all(map(_ADDRESS.fullmatch, addresses))
    return mailboxes if text.isprintable() and (is_listed or _LOCAL_USER.fullmatch(text)) else None
