from codecs import BOM_UTF8

import pytest

from dqlang.errors import InvalidMessage
from dqlang.xdm import documents
from topology.payloads.charsets import UnknownCharset, self_describing


def document(declared, encoding, text="Müller"):
    declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    return f"{declaration}<a>{text}</a>".encode(encoding)


@pytest.mark.parametrize("label", [None, "", "US-ASCII", "binary", "unknown-8bit"])
@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1"])
def test_without_a_label_the_declaration_decides(label, encoding):
    assert self_describing(document(encoding, encoding), label) == document(encoding, encoding)


@pytest.mark.parametrize(
    ("body", "label", "text"),
    [
        (document("UTF-8", "utf-8-sig"), "iso-8859-1", "Müller"),
        (document(None, "utf-16"), "klingon", "Müller"),
        (document(None, "cp1252", "5 €"), "windows-1252", "5 €"),
        (document("ISO-8859-1", "utf-8"), "utf8", "Müller"),
        (document("UTF-8", "ascii", "M&#252;ller"), "iso-8859-1", "Müller"),
    ],
)
def test_the_mark_goes_before_the_header_and_that_before_the_declaration(body, label, text):
    assert documents.parse(self_describing(body, label)).text == text


@pytest.mark.parametrize(
    ("declared", "encoding", "label"),
    [
        ("ISO-8859-1", "latin-1", "utf-8"),
        (None, "latin-1", "utf-8"),
        ("UTF-8", "latin-1", "us-ascii"),
        ("UTF-8", "utf-8", "iso-8859-1"),
        ("utf8", "cp1252", "windows-1252"),
        ("UTF-8", "utf-7", "utf-7"),
        (None, "utf-8", "utf-16"),
    ],
)
def test_a_refusal_names_both_labels(declared, encoding, label):
    with pytest.raises(InvalidMessage, match=f"header says {label}, and it declares {declared or 'no encoding'}"):
        self_describing(document(declared, encoding), label)


@pytest.mark.parametrize(
    ("body", "declared"),
    [
        (BOM_UTF8 + document("ISO-8859-1", "latin-1"), "ISO-8859-1"),
        (document("UTF-16", "utf-16") + b"\n", "UTF-16"),
        (document("windows-1252", "latin-1", "\x81"), "windows-1252"),
        (b"\n" + document(None, "latin-1"), "no encoding"),
    ],
)
def test_bytes_that_do_not_fit_their_mark_or_declaration_are_refused_alike(body, declared):
    with pytest.raises(InvalidMessage, match=f"header says binary, and it declares {declared}"):
        self_describing(body, "binary")


@pytest.mark.parametrize("label", ["klingon", "zlib", "punycode", "undefined", "a\0"])
def test_what_is_no_charset_is_unknown(label):
    with pytest.raises(UnknownCharset):
        self_describing(b"<a/>", label)
