"""fn:parse-ietf-date (Functions and Operators 9.9): the dates of mail and HTTP headers."""

import re

from dqlang.errors import XQueryError
from dqlang.functions.format_date import DAY_NAMES, MONTH_NAMES
from dqlang.functions.registry import function
from dqlang.xdm.atomic import excerpt
from dqlang.xdm.casting import collapse_whitespace
from dqlang.xdm.temporal import DateTime

_MONTHS = [name[:3].lower() for name in MONTH_NAMES]
_ZONE_HOURS = {
    "ut": 0,
    "utc": 0,
    "gmt": 0,
    "est": 5,
    "edt": 4,
    "cst": 6,
    "cdt": 5,
    "mst": 7,
    "mdt": 6,
    "pst": 8,
    "pdt": 7,
}
"""The offsets of the named timezones, in hours west of UTC."""

_ZONE = "|".join(_ZONE_HOURS)
_WEEKDAY = f"(?:(?:{'|'.join(f'{name}|{name[:3]}' for name in DAY_NAMES)}),? )?"
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)", f"(?P<month>{'|'.join(_MONTHS)})", r"(?P<year>\d\d(?:\d\d)?)"
_DASH = "(?: | ?- ?)"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    rf"(?: ?(?:(?P<zone>{_ZONE})|(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: ?\( ?(?:{_ZONE}) ?\))?))?"
)
_FORMS = (f"{_WEEKDAY}{_DAY}{_DASH}{_MONTH}{_DASH}{_YEAR} {_TIME}", f"{_WEEKDAY}{_MONTH}{_DASH}{_DAY} {_TIME} {_YEAR}")


def _lexical(parts: dict[str, str]) -> str:
    """The same moment, spelled as an xs:dateTime."""
    year = parts["year"] if len(parts["year"]) == 4 else "19" + parts["year"]
    date = f"{year}-{_MONTHS.index(parts['month']) + 1:02}-{parts['day']:0>2}"
    time = f"{parts['hour']:0>2}:{parts['minute']}:{parts['second']:0>2}"
    hours = parts["hours"] or _ZONE_HOURS.get(parts["zone"], 0)
    return f"{date}T{time}{parts['sign'] or '-'}{hours:0>2}:{parts['minutes']:0>2}"


@function("fn:parse-ietf-date", "xs:string?", returns="xs:dateTime?")
def parse_ietf_date(text: str | None) -> DateTime | None:
    if text is None:
        return None
    for form in _FORMS:
        if match := re.fullmatch(form, collapse_whitespace(text).lower(), re.ASCII | re.IGNORECASE):
            try:
                return DateTime.parse(_lexical(match.groupdict("")))
            except ValueError:
                break
    raise XQueryError("FORG0010", f'"{excerpt(text)}" is not a date such as "Wed, 06 Jun 1994 07:29:35 GMT"')
