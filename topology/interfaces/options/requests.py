"""The options of the queues that send HTTP requests."""

import re
from typing import Annotated

from dqlang.errors import alternatives
from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, OptionType
from topology.interfaces.options.clients import ClientOptions
from topology.interfaces.options.formats import ResponseFormatOptions

MAX_CONCURRENCY = 256
METHODS_WITHOUT_BODY = ("GET", "HEAD", "DELETE")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


def parse_method(text: str) -> str:
    """Raises `BadValue`."""
    if (method := text.strip().upper()) not in _METHODS:
        raise BadValue(f"takes {alternatives(_METHODS)}")
    return method


def _concurrency(text: str) -> int:
    if not (re.fullmatch("[0-9]{1,3}", text.strip()) and 1 <= int(text) <= MAX_CONCURRENCY):
        raise BadValue(f"takes a number from 1 to {MAX_CONCURRENCY}")
    return int(text)


def _statuses(text: str) -> frozenset[int]:
    words = text.replace(",", " ").split()
    if not all(re.fullmatch("[2-5][0-9][0-9]", word) for word in words):
        raise BadValue('takes statuses from 200 to 599, such as "404 409 422"')
    return frozenset(map(int, words))


class RequestOptions(ClientOptions):
    """The options that outgoing `http` and `soap` queues share."""

    method: Annotated[str, OptionType(parse_method)] = "POST"
    timeout: types.Seconds = types.DELIVERY_SECONDS
    concurrency: Annotated[int | None, OptionType(_concurrency)] = None
    answers: Annotated[frozenset[int], OptionType(_statuses)] = frozenset()
    """The statuses that are answers, and not failures."""


class HttpOutOptions(ResponseFormatOptions, RequestOptions):
    """The options of an outgoing `http` queue."""
