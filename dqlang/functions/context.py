"""Functions that read the static or the dynamic context (Functions and Operators 15)."""

from dqlang.context import Evaluation, Focus, StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency, FocusUse
from dqlang.xdm.atomic import ATOMIC_TYPES, AnyURI, Atomic, Date, DateTime, DayTimeDuration, Time
from dqlang.xdm.casting import cast
from dqlang.xdm.temporal import DateTimeStamp


def _present(focus: Focus | None) -> Focus:
    if focus is None:
        raise XQueryError("XPDY0002", "there is no context item here, so it has no position")
    return focus


@function("fn:position", returns="xs:integer", focus=FocusUse.POSITION)
def position(focus: Focus | None) -> int:
    return _present(focus).position


@function("fn:last", returns="xs:integer", focus=FocusUse.SIZE)
def last(focus: Focus | None) -> int:
    return _present(focus).size


@function("fn:current-dateTime", returns="xs:dateTimeStamp", depends=Dependency.CLOCK)
def current_date_time(evaluation: Evaluation) -> DateTime:
    return DateTimeStamp(evaluation.now * 1000, 0)


@function("fn:current-date", returns="xs:date", depends=Dependency.CLOCK)
def current_date(evaluation: Evaluation) -> Date:
    return Date(evaluation.now * 1000, 0)


@function("fn:current-time", returns="xs:time", depends=Dependency.CLOCK)
def current_time(evaluation: Evaluation) -> Time:
    return Time(evaluation.now * 1000, 0)


@function("fn:implicit-timezone", returns="xs:dayTimeDuration")
def implicit_timezone() -> DayTimeDuration:
    return DayTimeDuration()


@function("fn:default-collation", returns="xs:string", static=True)
def default_collation(static: StaticContext) -> str:
    return static.default_collation


@function("fn:default-language", returns="xs:language")
def default_language() -> Atomic:
    return cast("en", ATOMIC_TYPES["language"])


@function("fn:static-base-uri", returns="xs:anyURI?", static=True, depends=Dependency.BASE_URI)
def static_base_uri(static: StaticContext) -> AnyURI | None:
    return None if static.base_uri is None else AnyURI(static.base_uri)
