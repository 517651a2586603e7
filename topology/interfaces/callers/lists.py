"""Reads a list of callers: on each line a name, and then the hash of a secret or the subject of a certificate."""

import codecs
import json
import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from topology.interfaces.callers.hashes import SecretHash, parse_hash
from topology.interfaces.callers.subjects import Subject, parse_subject, starts_like_subject

MAX_NAME_CHARACTERS = 200
_PROBLEMS_SHOWN = 5
_BARE_NAME = re.compile(r"[\w.@+/-]+")
_LINE = re.compile(rf'(?:"(?P<quoted>[^"]*)"|(?P<bare>{_BARE_NAME.pattern}))[\s:,;=]++(?P<value>.+)')
_COMMENT = re.compile(r"^#.*|\s#(\s.*)?$")
_EMPTY_CELLS = re.compile(r"(?<![\\,;])[,;]+$")
_AFTER_HASH = re.compile(r"""["']?[\s,;]*(\s#.*)?""")
_HASH = re.compile(r"""["']?(\$argon2[^\s"';]*[^\s"';,])(.*)""")
_RANDOM_SECRET = re.compile("[0-9a-f]{64}")
_SUBJECT_LABEL = re.compile(r"(subject|cert|dn)[\s:=]+", re.IGNORECASE)
_TITLES = re.compile(r'"?(name|caller)"?[\s,;]+"?(hash|secret|subject)"?[\s,;]*', re.IGNORECASE)


class CallerSecret(NamedTuple):
    """A caller's secret is a line with a hash."""

    name: str
    hash: SecretHash


class CallerList:
    """A caller list holds the good lines of a file, indexed, and describes the bad ones without quoting them."""

    def __init__(self, content: bytes) -> None:
        self.secrets: dict[bytes, list[CallerSecret]] = defaultdict(list)
        """By the tag of the hash."""
        self.subjects: dict[Subject, str] = {}
        self._problems: list[str] = []
        text = unicodedata.normalize("NFC", content.decode(json.detect_encoding(content), errors="replace"))
        for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
            try:
                self._add(_COMMENT.sub("", line.replace("\ufeff", "").strip()).strip())
            except ValueError as problem:
                self._problems.append(f"line {number} {problem}")

    @property
    def problem(self) -> str | None:
        more = len(self._problems) - _PROBLEMS_SHOWN
        return "; ".join(self._problems[:_PROBLEMS_SHOWN] + [f"and {more:,} more are bad"] * (more > 0)) or None

    def _add(self, line: str) -> None:
        if not (line := _EMPTY_CELLS.sub("", line)) or _TITLES.fullmatch(line):
            return
        if "\ufffd" in line:
            raise ValueError("is not in UTF-8 or UTF-16; save the file as UTF-8")
        if _RANDOM_SECRET.fullmatch(line):
            raise ValueError("seems to be a secret; remove it, and add callers with `demaq secret NAME --append FILE`")
        match = _LINE.fullmatch(line)
        if not match or (starts_like_subject(line) and not _is_credential(match["value"])):
            raise ValueError("needs a name, and then a hash or the subject of a certificate")
        name, value = match["bare"] or match["quoted"], match["value"]
        require_name(name)
        if hashed := _HASH.fullmatch(value):
            if not _AFTER_HASH.fullmatch(hashed[2]):
                raise ValueError("goes on after its hash; give each hash a line of its own")
            secret = CallerSecret(name, parse_hash(hashed[1]))
            self.secrets[secret.hash.tag].append(secret)
        elif "$argon2" in value:
            raise ValueError("has more than one word before its hash; put such a name in double quotes")
        elif self.subjects.setdefault(_subject(value), name) != name:
            raise ValueError("has the subject that an earlier line gives to another caller")


def is_caller_list(text: str) -> bool:
    """Tells the content of a list from the name of a file."""
    line = _LINE.fullmatch(_EMPTY_CELLS.sub("", text.strip()))
    return not text.strip() or "\n" in text or "$argon2" in text or bool(line and _is_credential(line["value"]))


def require_name(name: str) -> None:
    """Raises `ValueError`, whose message continues "the line". Basic authentication ends a name at its first colon."""
    is_plain = name.isprintable() and name == name.strip() and not re.search('[:"#]', name)
    if not (is_plain and 0 < len(name) <= MAX_NAME_CHARACTERS):
        raise ValueError(f'needs a name of 1 to {MAX_NAME_CHARACTERS} printable characters other than : " and #')


def caller_line(name: str, hash: str) -> str:
    return f"{name} {hash}" if _BARE_NAME.fullmatch(name) else f'"{name}" {hash}'


def addition(content: bytes, line: str) -> bytes:
    """The bytes that add a line to a list, in its encoding and with its line ends."""
    encoding = json.detect_encoding(content)
    text = content.decode(encoding, errors="replace")
    end = "\r\n" if "\r\n" in text else "\n"
    added = f"{end if text and text[-1] not in end else ''}{line}{end}"
    if content.startswith(codecs.BOM_UTF16_BE):
        return added.encode("utf-16-be")
    return added.encode(encoding).removeprefix("".encode(encoding))  # Some encoders start with a byte order mark.


def _is_credential(value: str) -> bool:
    return "$argon2" in value or starts_like_subject(_subject_text(value))


def _subject_text(value: str) -> str:
    """A spreadsheet puts a cell in quotes, and doubles those within. OpenSSL prints a label."""
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1].replace('""', '"')
    return value[label.end() :] if (label := _SUBJECT_LABEL.match(value)) else value


def _subject(value: str) -> Subject:
    if not starts_like_subject(text := _subject_text(value)):
        raise ValueError("has neither an Argon2 hash nor a subject; `demaq secret NAME --stdin` hashes a plain secret")
    try:
        return parse_subject(text)
    except ValueError:
        raise ValueError("has a subject that is no distinguished name, such as CN=acme,O=Acme\\, Inc.") from None
