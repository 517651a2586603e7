"""Functions on truth values (Functions and Operators 7)."""

from collections.abc import Sequence

from dqlang.functions.registry import function
from dqlang.functions.traits import Demand
from dqlang.xdm.items import Item, effective_boolean_value


@function("fn:true", returns="xs:boolean")
def true() -> bool:
    return True


@function("fn:false", returns="xs:boolean")
def false() -> bool:
    return False


@function("fn:boolean", "item()*", returns="xs:boolean", demand=Demand.TRUTH)
def boolean(items: Sequence[Item]) -> bool:
    return effective_boolean_value(items)


@function("fn:not", "item()*", returns="xs:boolean", demand=Demand.TRUTH)
def negation(items: Sequence[Item]) -> bool:
    return not effective_boolean_value(items)
