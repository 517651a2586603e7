"""Character maps, Unicode normalization and the output encoding (Serialization 3.1, 4: character expansion)."""

import itertools
from collections.abc import Callable

from dqlang.errors import XQueryError
from dqlang.serialization.parameters import Parameters
from dqlang.xdm.unicode import normalized


def expand(text: str, parameters: Parameters, escape: Callable[[str], str]) -> str:
    """Replaces the mapped characters, and normalizes and escapes the runs between them."""
    mapped = parameters.use_character_maps
    if not mapped:
        return escape(_normalized(text, parameters))
    return "".join(
        "".join(mapped[character] for character in run) if is_mapped else escape(_normalized("".join(run), parameters))
        for is_mapped, run in itertools.groupby(text, mapped.__contains__)
    )


def _normalized(text: str, parameters: Parameters) -> str:
    form = parameters.normalization_form
    return text if form == "none" else normalized(form, text)


def encodable(text: str, parameters: Parameters) -> bool:
    try:
        text.encode(parameters.encoding)
    except UnicodeError:
        return False
    return True


def require_encodable(text: str, parameters: Parameters) -> str:
    """Refuses characters that the encoding lacks, where no escape can stand, as in names and comments."""
    if not encodable(text, parameters):
        raise XQueryError("SERE0008", f'"{text[:40]}" cannot be written in {parameters.encoding}')
    return text


def with_references(text: str, parameters: Parameters) -> str:
    """Each character that the encoding lacks becomes a character reference."""
    return text.encode(parameters.encoding, "xmlcharrefreplace").decode(parameters.encoding)
