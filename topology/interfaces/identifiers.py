"""Maps the names of tables and columns to OData identifiers, which have neither `-` nor `.`."""

import unicodedata
from collections.abc import Collection, Sequence

MAX_IDENTIFIER_LENGTH = 128
_FIRST = {"Lu", "Ll", "Lt", "Lm", "Lo", "Nl"}
_LATER = _FIRST | {"Nd", "Mn", "Mc", "Pc", "Cf"}
_LITERALS = ("true", "false", "null", "INF", "NaN", "not")
"""A `$filter` could not name a property that is spelled like one of these."""


def odata_identifiers(names: Sequence[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Gives each name an identifier of its own, in the same order.

    A name that is an identifier stays. In any other, `_` replaces each character that is not allowed. If the result is
    in use, it gets the suffix `_2`, `_3` and so on.
    """
    used = {*taken, *_LITERALS}
    identifiers = {name: name for name in names if name == _legal(name) and name not in used}
    used.update(identifiers)
    for name in (name for name in names if name not in identifiers):
        identifier, number = _legal(name), 1
        while identifier in used:
            number += 1
            identifier = f"{_legal(name)[: MAX_IDENTIFIER_LENGTH - len(str(number)) - 1]}_{number}"
        used.add(identifier)
        identifiers[name] = identifier
    return {name: identifiers[name] for name in names}


def _legal(name: str) -> str:
    return "".join(
        character if unicodedata.category(character) in (_LATER if position else _FIRST) else "_"
        for position, character in enumerate(name[:MAX_IDENTIFIER_LENGTH])
    )
