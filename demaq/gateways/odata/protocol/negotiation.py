"""Reads `Accept`, `$format` and `Prefer`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from demaq.gateways.odata.protocol.errors import not_supported, quoted
from demaq.gateways.web.refusals import Refusal

JSON = "application/json"
CSV = "text/csv"
_ABBREVIATIONS = {"json": JSON, "csv": CSV}
_RANGES = {JSON: JSON, "application/*": JSON, "*/*": JSON, CSV: CSV, "text/*": CSV}
_LEVELS = ("minimal", "full", "none")


class Representation(NamedTuple):
    """A representation is the format in which a caller wants rows."""

    content_type: str
    is_csv: bool = False
    metadata: str = "minimal"
    quotes_numbers: bool = False
    """`IEEE754Compatible`: integers and decimals are JSON strings, so JavaScript does not round them."""


class Preferences(NamedTuple):
    """The preferences of a `Prefer` header. Those that are unknown or malformed are ignored, as RFC 7240 demands."""

    is_stale: bool
    page_size: int | None
    returned: str | None
    """`minimal` or `representation`."""
    continues_on_error: bool


@lru_cache(256)
def representation(accept: str, format: str | None, offers_csv: bool = True) -> Representation:
    """`format` is the value of `$format`, which overrides `Accept`. Raises `Refusal`."""
    for name, parameters in accepted_types(accept if format is None else format):
        chosen = _RANGES.get(name if format is None else _ABBREVIATIONS.get(name, name))
        if chosen == CSV and offers_csv:
            return Representation(f"{CSV};charset=utf-8", is_csv=True)
        if chosen == JSON and (level := parameters.get("metadata", "minimal")) in _LEVELS:
            quotes_numbers = parameters.get("ieee754compatible") == "true"
            content_type = f"{JSON};odata.metadata={level}{';IEEE754Compatible=true' if quotes_numbers else ''}"
            return Representation(content_type, False, level, quotes_numbers)
    if format is not None:
        raise not_supported(f"the $format {quoted(format)}")
    raise Refusal(406, f"this resource comes as {JSON}{f' or {CSV}' if offers_csv else ''}, which Accept rules out")


def accepted_types(accept: str) -> list[tuple[str, dict[str, str]]]:
    """The media ranges of an `Accept` header with their parameters, in lower case. The most wanted is first."""
    ranges = []
    for item in (accept.lower() or "*/*").split(","):
        name, *parameters = item.split(";")
        ranges.append((name.strip(), dict(_pairs(parameters))))
    wanted = [(name, parameters) for name, parameters in ranges if _quality(parameters)]
    return sorted(wanted, key=lambda item: (-_quality(item[1]), item[0].count("*")))


@lru_cache(256)
def preferences(prefer: str) -> Preferences:
    stated = dict(_pairs([item.partition(";")[0] for item in reversed(prefer.lower().split(","))]))
    size, returned = stated.get("maxpagesize", ""), stated.get("return")
    return Preferences(
        is_stale=stated.get("stale") in ("", "true"),
        page_size=int(size) if re.fullmatch("[1-9][0-9]{0,18}", size) else None,
        returned=returned if returned in ("minimal", "representation") else None,
        continues_on_error=stated.get("continue-on-error") in ("", "true"),
    )


def _pairs(items: list[str]) -> Iterator[tuple[str, str]]:
    """OData 4.01 lets callers leave out the prefix `odata.`."""
    for name, _, value in (item.partition("=") for item in items):
        yield name.strip().removeprefix("odata."), value.strip().strip('"')


def _quality(parameters: dict[str, str]) -> float:
    text = parameters.get("q", "1")
    return float(text) if re.fullmatch(r"[01](\.[0-9]*)?|\.[0-9]+", text) else 1.0
