"""The options that say in which format messages travel."""

import codecs
import re
from typing import Annotated, Any, ClassVar, NamedTuple

from dqlang.errors import alternatives
from dqlang.xdm.characters import NOT_XML_CHARACTER
from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, Constraint, Options, OptionType

FORMATS = ("xml", "json", "csv", "text", "binary")
_FORMATS_BY_OPTION = {
    "encoding": ("xml", "json", "csv", "text"),
    "separator": ("csv",),
    "header": ("csv",),
    "declaration": ("xml",),
    "doctype": ("xml",),
}
OPTION_NAMES = ("format", "response-format", *_FORMATS_BY_OPTION)

_NO_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape")
"""Python decodes these too, some in quadratic time."""
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_DOCTYPE = (
    r"(?:(?P<root>(?!SYSTEM\b|PUBLIC\b)[^\W\d][\w.:-]*)\s*)?"
    rf"(?P<identifiers>\bSYSTEM\s+{_QUOTED}|\bPUBLIC\s+{_QUOTED}\s+{_QUOTED})?\s*"
)


class Doctype(NamedTuple):
    """A document type declaration without an internal subset."""

    root: str
    """Empty if it is to name the root element of each message."""
    identifiers: str


def format_type(*names: str) -> OptionType:
    """The type of an option that names one of these formats."""
    return types.one_of({name: name for name in names})


def codec_of(charset: str) -> str | None:
    """Python's name for the charset, if it is one."""
    try:
        "".encode(charset)  # Refuses codecs that are not for text, such as `zlib`.
        name = codecs.lookup(charset).name
    except (LookupError, ValueError):
        return None
    return None if name in _NO_CHARSETS else name


def _encoding(text: str) -> str:
    if not (re.fullmatch(r"[A-Za-z][\w.-]*", text.strip(), re.ASCII) and codec_of(text.strip())):
        raise BadValue('takes the name of a charset, such as "UTF-8", "UTF-16" or "windows-1252"')
    return text.strip()


def _separator(text: str) -> str:
    separator = "\t" if text.lower() in ("tab", "\\t") else text
    if len(separator) != 1 or separator.isalnum() or separator in '"\r\n\0':
        raise BadValue('takes "tab", or one character that is no letter, digit, quote or line break')
    return separator


def _header(text: str) -> bool | int:
    if re.fullmatch(r"[1-9][0-9]{0,5}", text.strip()):
        return int(text)
    if text.strip() not in ("yes", "no"):
        raise BadValue('takes "yes", "no" or the number of the line that holds the header')
    return text.strip() == "yes"


def _doctype(text: str) -> Doctype:
    text = text.strip()
    if whole := re.fullmatch(r"<!DOCTYPE\s+(.*)>", text, re.DOTALL):
        text = whole[1]
    elif re.fullmatch(r'[^\s"<>]*[./:][^\s"<>]*', text):
        text = f'SYSTEM "{text}"'
    match = re.fullmatch(_DOCTYPE, text)
    if not (match and text) or NOT_XML_CHARACTER.search(text):
        raise BadValue("takes the URL of a DTD, or a whole <!DOCTYPE …> without an internal subset")
    return Doctype(match["root"] or "", match["identifiers"] or "")


def _fits_a_format(option: str, *, has_responses: bool) -> Constraint:
    def check(value: object, *formats: str | None) -> str | None:
        if value is None or not {*formats}.isdisjoint(_FORMATS_BY_OPTION[option]):
            return None
        return f"applies only to the format {alternatives(_FORMATS_BY_OPTION[option])}"

    return Constraint(option, check, (option, "format", "response-format") if has_responses else (option, "format"))


def _declares_its_encoding(declaration: bool | None, encoding: str | None) -> str | None:
    is_evident = codec_of(encoding or "utf-8") in ("utf-8", "utf-8-sig", "utf-16", "ascii")
    return (
        f'cannot be "no", since XML in {encoding} must declare that'
        if declaration is False and not is_evident
        else None
    )


class FormatSettings(Options):
    """The options that choose a format and shape its bytes. Each that is `None` is not given."""

    format: Annotated[str, format_type(*FORMATS)] = "xml"
    encoding: Annotated[str | None, OptionType(_encoding)] = None
    separator: Annotated[str | None, OptionType(_separator)] = None
    header: Annotated[bool | int | None, OptionType(_header)] = None
    """Whether CSV has a header, or else the line in which it stands."""
    declaration: Annotated[bool | None, types.one_of({"yes": True, "no": False})] = None
    doctype: Annotated[Doctype | None, OptionType(_doctype)] = None

    constraints: ClassVar[Any] = (Constraint("declaration", _declares_its_encoding),)


class FormatOptions(FormatSettings):
    """The options of any queue whose messages may travel in another format than XML."""

    constraints: ClassVar[Any] = tuple(_fits_a_format(option, has_responses=False) for option in _FORMATS_BY_OPTION)


class ResponseFormatOptions(FormatSettings):
    """The options of such a queue whose messages also have replies or answers."""

    response_format: Annotated[str | None, format_type(*FORMATS)] = None

    constraints: ClassVar[Any] = tuple(_fits_a_format(option, has_responses=True) for option in _FORMATS_BY_OPTION)
