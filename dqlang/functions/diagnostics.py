"""Raising errors and tracing (Functions and Operators 3)."""

import logging
from collections.abc import Sequence
from typing import NoReturn

from dqlang.errors import W3C_ERRORS, XQueryError
from dqlang.functions.registry import function
from dqlang.functions.traits import Passes
from dqlang.limits import check_items
from dqlang.xdm.atomic import QName
from dqlang.xdm.items import Item

_UNIDENTIFIED = QName(W3C_ERRORS, "FOER0000", "err")
_TRACED_ITEMS = 100

_log = logging.getLogger("dqlang.trace")


@function("fn:error", returns="item()*", raises=True)
@function("fn:error", "xs:QName?", returns="item()*", raises=True)
@function("fn:error", "xs:QName?", "xs:string", returns="item()*", raises=True)
@function("fn:error", "xs:QName?", "xs:string", "item()*", returns="item()*", raises=True)
def error(code: QName | None = None, description: str = "fn:error was called", value: Sequence[Item] = ()) -> NoReturn:
    check_items(len(value))
    name = code or _UNIDENTIFIED
    raise XQueryError(name.local, description, namespace=name.uri, prefix=name.prefix, value=list(value))


@function("fn:trace", "item()*", returns="item()*", passes=Passes.ITEMS)
@function("fn:trace", "item()*", "xs:string", returns="item()*", passes=Passes.ITEMS)
def trace(items: Sequence[Item], label: str = "trace") -> Sequence[Item]:
    """Logs a warning, the lowest level that Python shows when logging is not configured."""
    shown = ", ".join(map(repr, items[:_TRACED_ITEMS])) or "()"
    _log.warning("%s: %s%s", label, shown, ", ..." if len(items) > _TRACED_ITEMS else "")
    return items
