"""The character classes of XML 1.0, as the members of a character class in a regular expression, and as patterns."""

import re
import sys

NOT_XML_IN_UTF8 = "\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff"
"""Enough for text that was decoded from UTF-8. The range of surrogates makes a pattern slow to compile."""
NOT_XML = NOT_XML_IN_UTF8 + "\ud800-\udfff"
"""The characters that no XML document can hold, not even as a reference."""
NAME_START = (
    "A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f\u2c00-\u2fef"
    "\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
"""The characters that may start a name, without the colon."""
NAME_PART = NAME_START + "\\-.0-9\xb7\u0300-\u036f\u203f\u2040"

NCNAME = f"[{NAME_START}][{NAME_PART}]*"
NOT_XML_CHARACTER = re.compile(f"[{NOT_XML}]")


def is_ncname(text: str) -> bool:
    return (text.isascii() and text.isidentifier()) or re.fullmatch(NCNAME, text) is not None


def is_xml_codepoint(code: int) -> bool:
    return 0 <= code <= sys.maxunicode and not NOT_XML_CHARACTER.match(chr(code))
