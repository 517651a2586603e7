"""Reads the subject of a certificate as a distinguished name, from RFC 4514's spelling or one of OpenSSL's."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

Subject = tuple[tuple[tuple[str, str], ...], ...]
"""A name in a form that is equal for all its spellings: groups of attributes, each a type and a value."""

_TYPES = {
    "2.5.4.3": "CN commonName",
    "2.5.4.4": "SN surname",
    "2.5.4.5": "serialNumber",
    "2.5.4.6": "C countryName",
    "2.5.4.7": "L localityName",
    "2.5.4.8": "ST S stateOrProvinceName",
    "2.5.4.9": "street streetAddress",
    "2.5.4.10": "O organizationName",
    "2.5.4.11": "OU organizationalUnitName",
    "2.5.4.12": "title T",
    "2.5.4.13": "description",
    "2.5.4.15": "businessCategory",
    "2.5.4.17": "postalCode",
    "2.5.4.18": "postOfficeBox",
    "2.5.4.41": "name",
    "2.5.4.42": "GN G givenName",
    "2.5.4.43": "initials",
    "2.5.4.44": "generationQualifier",
    "2.5.4.45": "x500UniqueIdentifier",
    "2.5.4.46": "dnQualifier",
    "2.5.4.65": "pseudonym",
    "2.5.4.72": "role",
    "2.5.4.97": "organizationIdentifier",
    "0.9.2342.19200300.100.1.1": "UID userId",
    "0.9.2342.19200300.100.1.25": "DC domainComponent",
    "1.2.840.113549.1.9.1": "emailAddress E email",
    "1.2.840.113549.1.9.2": "unstructuredName",
    "1.3.6.1.4.1.311.60.2.1.1": "jurisdictionL jurisdictionLocalityName",
    "1.3.6.1.4.1.311.60.2.1.2": "jurisdictionST jurisdictionStateOrProvinceName",
    "1.3.6.1.4.1.311.60.2.1.3": "jurisdictionC jurisdictionCountryName",
}
_OIDS = {name.lower(): oid for oid, names in _TYPES.items() for name in names.split()}
_TYPE = rf"(?:{'|'.join(_OIDS)}|(?:oid\.)?[0-9]+(?:\.[0-9]+)+)"
_START = re.compile(rf"/?{_TYPE}\s*=", re.IGNORECASE)
_AFTER_COMMAS = re.compile(
    rf'\s*({_TYPE})\s*=\s*+("(?:[^"\\]|\\.)*+"\s*|(?:[^,;+\\"]|\\.)*+)([,;+](?!\Z)|\Z)', re.IGNORECASE
)
_AFTER_SLASHES = re.compile(rf"({_TYPE})\s*=((?:[^\\]|\\.)*?)([/+](?={_TYPE}\s*=)|\Z)", re.IGNORECASE)
_ESCAPE = re.compile(rb"\\(?:x?([0-9A-Fa-f]{2})|(.))")
_DER_STRING = re.compile(r"#(?:0c|13|16)(?:[0-7][0-9a-f]|81[0-9a-f]{2})((?:[0-9a-f]{2})*)", re.IGNORECASE)
"""A UTF8String, PrintableString or IA5String, which is how Java prints the value of a type that it has no name for."""


def starts_like_subject(text: str) -> bool:
    return bool(_START.match(text))


def parse_subject(text: str) -> Subject:
    """Takes `CN=a,O=b`, `O = b, CN = a` and `/O=b/CN=a`. Raises `ValueError`."""
    return subject_of(_groups(text))


def subject_of(groups: Iterable[Iterable[tuple[str, str]]]) -> Subject:
    """Takes the form that `ssl` gives. RFC 4514 starts with the last group, OpenSSL with the first; both count."""
    name = tuple(tuple(sorted((_oid(type), _folded(value)) for type, value in group)) for group in groups)
    return min(name, name[::-1])


def spelled(groups: Iterable[Iterable[tuple[str, str]]]) -> str:
    """Writes the form that `ssl` gives as RFC 4514 does."""
    parts = ("+".join(f"{_short(type)}={_escaped(value)}" for type, value in group) for group in groups)
    return ",".join(reversed(list(parts)))


def _short(type: str) -> str:
    return _TYPES.get(_oid(type), type).split()[0]


def _escaped(value: str) -> str:
    return re.sub(r'[,;+"\\#]', r"\\\g<0>", value.strip())


def _groups(text: str) -> Iterator[list[tuple[str, str]]]:
    pattern, position = (_AFTER_SLASHES, 1) if text.startswith("/") else (_AFTER_COMMAS, 0)
    group: list[tuple[str, str]] = []
    while position < len(text):
        if not (match := pattern.match(text, position)):
            raise ValueError("no distinguished name")
        group.append((match[1], _value(match[2].strip())))
        position = match.end()
        if match[3] != "+":
            yield group
            group = []


def _value(text: str) -> str:
    if encoded := _DER_STRING.fullmatch(text):
        return bytes.fromhex(encoded[1]).decode()
    text = text[1:-1] if text.startswith('"') and text.endswith('"') else text
    return _ESCAPE.sub(lambda escape: escape[2] or bytes.fromhex(escape[1].decode()), text.encode()).decode()


def _oid(type: str) -> str:
    return _OIDS.get(type.lower(), type.lower().removeprefix("oid."))


def _folded(value: str) -> str:
    """X.509 compares values without regard to letter case and to runs of white space."""
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())
