"""Reads Saxon's reports of errors. It gives the code and the place of a dynamic error only on standard error."""

import os
import re
import tempfile
from collections.abc import Mapping

from dqlang.files.stylesheets import Sources
from dqlang.xslt.protocol import FAILED, FORBIDDEN, UNREACHABLE, Failure

_STANDARD_ERROR = 2
_REPORT = re.compile(
    r"^ ?(?:Error|Static error|Type error|Syntax error)\b(?P<place>.*)\n"
    r"  (?:(?P<code>\S+)  )?(?P<text>.*(?:\n  (?!In |at |  ).*)*)",
    re.MULTILINE,
)
_PLACE = re.compile(r"on line (\d+) (?:column \d+ )?of (\S+?):?\s*$")
_CODE = re.compile(r"(?:Q\{(?P<uri>[^}]*)\}|(?P<prefix>[^:]+):)?(?P<local>.+)")
_DATA_URI = re.compile(r"(?:data:application/)?(?:xml;base64,)?[A-Za-z0-9+/]{60,}=*")
_REFUSAL = re.compile("has been (prohibited|disallowed)|Too many open files|protocol that was not enabled|demaq:/")
_CAUSE = re.compile(r"\. (Caused by|I/O error)")
_CODES_OF_ACCESS = ("FODC", "FOUT1170", "SXXP", "XTSE0165", FAILED)
_MAX_CHARACTERS = 2000


class SaxonReports:
    """Takes over standard error, which goes to a file without a name."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            os.dup2(file.fileno(), _STANDARD_ERROR)

    def clear(self) -> None:
        os.ftruncate(_STANDARD_ERROR, 0)
        os.lseek(_STANDARD_ERROR, 0, os.SEEK_SET)

    def failure(self, message: str, messages: list[str], sources: Sources, data_uris: Mapping[str, str]) -> Failure:
        """`message` is that of Saxon's exception, and `messages` are those of `xsl:message`."""
        written = os.pread(_STANDARD_ERROR, os.fstat(_STANDARD_ERROR).st_size, 0).decode(errors="replace")
        self.clear()

        def uri_of(end: str) -> str | None:
            return next((uri for uri, data in data_uris.items() if data.endswith(end)), None)

        if not (report := _REPORT.search(message) or _REPORT.search(written)):
            if "OutOfMemoryError" in written + message or "heap size exceeded" in message:
                raise MemoryError
            code = FORBIDDEN if _REFUSAL.search(message) else FAILED
            return Failure(code, " ".join(message.split())[:_MAX_CHARACTERS])
        text = " ".join(_DATA_URI.sub(lambda found: uri_of(found[0]) or found[0], report["text"]).split())
        name = _CODE.fullmatch(report["code"] or FAILED)
        assert name
        failure = Failure(name["local"], re.sub(r"demaq:((/_)+/)?", "", text)[:_MAX_CHARACTERS], namespace=name["uri"])
        if place := _PLACE.search(report["place"]):
            failure.uri, failure.line = uri_of(place[2]) or sources.principal, int(place[1])
        if "terminated by xsl:message" in text:
            failure.description = messages[-1].strip() if messages else "xsl:message has ended the transformation"
        elif failure.code.startswith(_CODES_OF_ACCESS) and _REFUSAL.search(text):
            failure.code = FORBIDDEN
            failure.description = f"{_CAUSE.split(failure.description)[0]}: {UNREACHABLE}"
        return failure
