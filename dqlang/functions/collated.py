"""Functions that compare strings and other values in a collation (Functions and Operators 5.3, 5.5 and 14.2)."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from decimal import Decimal
from typing import TypeVar, Unpack

from dqlang.context import StaticContext
from dqlang.functions.registry import Traits, function
from dqlang.functions.strings import tokens
from dqlang.functions.traits import Passes
from dqlang.limits import check_characters, check_items
from dqlang.xdm.atomic import NUMERIC_CLASSES, Atomic, Base64Binary
from dqlang.xdm.collations import CODEPOINT
from dqlang.xdm.comparison import equality_keys, same_value
from dqlang.xdm.numbers import Float, Numeric, as_double, as_float

_Implementation = TypeVar("_Implementation", bound=Callable[..., object])
_EXACT = frozenset((int, Decimal))


def _collated(
    name: str, *parameters: str, returns: str, **traits: Unpack[Traits]
) -> Callable[[_Implementation], _Implementation]:
    """Registers a function with and without a last argument that names the collation."""
    traits["static"] = True
    by_default = function(name, *parameters, returns=returns, **traits)
    by_name = function(name, *parameters, "xs:string", returns=returns, **traits)
    return lambda implementation: by_default(by_name(implementation))


@_collated("fn:compare", "xs:string?", "xs:string?", returns="xs:integer?")
def compare(static: StaticContext, left: str | None, right: str | None, uri: str | None = None) -> int | None:
    collation = static.collation(uri)
    return None if left is None or right is None else collation.compare(left, right)


@_collated("fn:collation-key", "xs:string", returns="xs:base64Binary")
def collation_key(static: StaticContext, text: str, uri: str | None = None) -> Base64Binary:
    octets = static.collation(uri).key(text).encode()  # UTF-8 keeps the order of code points.
    check_characters(len(octets))
    return Base64Binary(octets)


@_collated("fn:contains-token", "xs:string*", "xs:string", returns="xs:boolean")
def contains_token(static: StaticContext, texts: Sequence[str], token: str, uri: str | None = None) -> bool:
    key = static.collation(uri).key
    wanted = key(token.strip(" \t\n\r"))
    return any(wanted in map(key, tokens(text)) for text in set(texts))


@_collated("fn:contains", "xs:string?", "xs:string?", returns="xs:boolean")
def contains(static: StaticContext, text: str | None, part: str | None, uri: str | None = None) -> bool:
    return static.collation(uri).contains(text or "", part or "")


@_collated("fn:starts-with", "xs:string?", "xs:string?", returns="xs:boolean")
def starts_with(static: StaticContext, text: str | None, part: str | None, uri: str | None = None) -> bool:
    return static.collation(uri).starts_with(text or "", part or "")


@_collated("fn:ends-with", "xs:string?", "xs:string?", returns="xs:boolean")
def ends_with(static: StaticContext, text: str | None, part: str | None, uri: str | None = None) -> bool:
    return static.collation(uri).ends_with(text or "", part or "")


@_collated("fn:substring-before", "xs:string?", "xs:string?", returns="xs:string")
def substring_before(static: StaticContext, text: str | None, part: str | None, uri: str | None = None) -> str:
    span = static.collation(uri).find(text or "", part or "")
    return text[: span[0]] if text and span else ""


@_collated("fn:substring-after", "xs:string?", "xs:string?", returns="xs:string")
def substring_after(static: StaticContext, text: str | None, part: str | None, uri: str | None = None) -> str:
    span = static.collation(uri).find(text or "", part or "")
    return text[span[1] :] if text and span else ""


@_collated("fn:index-of", "xs:anyAtomicType*", "xs:anyAtomicType", returns="xs:integer*")
def index_of(static: StaticContext, values: Sequence[Atomic], wanted: Atomic, uri: str | None = None) -> list[int]:
    collation = static.collation(uri)
    check_items(len(values))
    if wanted != wanted:
        return []
    are_exact = type(wanted) in _EXACT and _EXACT.issuperset(map(type, values))
    if are_exact or (isinstance(wanted, str) and collation is CODEPOINT):
        return [position for position, value in enumerate(values, 1) if value == wanted]
    return [position for position, value in enumerate(values, 1) if same_value(value, wanted, collation)]


@_collated("fn:distinct-values", "xs:anyAtomicType*", returns="xs:anyAtomicType*", passes=Passes.VALUES, aggregate=True)
def distinct_values(static: StaticContext, values: Sequence[Atomic], uri: str | None = None) -> Sequence[Atomic]:
    """Keeps the first of equal values, in the order of the input."""
    collation = static.collation(uri)
    if isinstance(values, range):
        return values
    numeric_classes = NUMERIC_CLASSES.intersection(map(type, values))
    keys = equality_keys(values, collation)
    if len(numeric_classes) > 1 and not numeric_classes.isdisjoint((float, Float)):
        keys = list(_with_pairwise_promotion(values, keys))
    firsts: dict[Hashable, Atomic] = {}
    for key, value in zip(keys, values, strict=True):
        firsts.setdefault(key, value)
    return list(firsts.values())


def _with_pairwise_promotion(values: Sequence[Atomic], keys: Sequence[Hashable]) -> Iterator[Hashable]:
    """Gives each number the key of an earlier, distinct one that it is `eq` to, if there is any.

    No single promotion will do, as `eq` is not transitive: 1.2 equals both xs:float(1.2) and 1.2e0, which differ.
    """
    kept: dict[tuple[type, type, Numeric], int] = {}
    for index, (value, key) in enumerate(zip(values, keys, strict=True)):
        if isinstance(value, bool) or not isinstance(value, int | Decimal | float) or value != value:
            yield key
            continue
        own = type(value) if isinstance(value, float) else Decimal
        promoted = {other: _promoted(value, (own, other)) for other in (Decimal, Float, float)}
        first = min(kept.get((other, own, number), index) for other, number in promoted.items())
        if first == index:
            kept.update({(own, other, number): index for other, number in promoted.items()})
        yield first


def _promoted(value: Numeric, classes: tuple[type, type]) -> Numeric:
    return as_double(value) if float in classes else as_float(value) if Float in classes else value
