"""Calls a payload format as a gateway does."""

import pytest

from dqlang.errors import InvalidMessage
from topology.messages.validator import from_outside


def encoded(format, body, **properties):
    labels = {name.replace("_", "-"): value for name, value in properties.items()}
    return format.encode(from_outside("q", body.encode() if isinstance(body, str) else body, 0, labels))


def refusal(action, *arguments, **keywords):
    """The code and the text of the refusal."""
    with pytest.raises(InvalidMessage) as raised:
        action(*arguments, **keywords)
    return f"{raised.value.code}: {raised.value}"
