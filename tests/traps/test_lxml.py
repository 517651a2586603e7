"""What lxml does unasked, and that messages come through whole."""

import copy

import pytest
from lxml import etree

import demaq
from dqlang.xdm import documents

TYPED = b'<a xmlns:t="urn:t" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><b xsi:type="t:B"/>tail</a>'


def passed_on(tmp_path, body, expression):
    source = tmp_path / "copy.dq"
    source.write_text(
        "create queue in kind incoming mode transient; create queue out kind basic mode persistent;"
        f"create rule copy for in enqueue message {expression} into out;"
    )
    with demaq.open(source) as app:
        app.send("in", body)
        app.drain()
        (message,) = app.messages("out")
        return message.body


def test_messages_are_parsed_as_bytes():
    declared = '<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>'
    with pytest.raises(ValueError):
        etree.fromstring(declared)
    assert documents.parse(declared.encode("latin-1")).text == "é"


@pytest.mark.parametrize("expression", ["/a/b", "<new>{/a/b}</new>"])
def test_a_copy_keeps_prefixes_that_only_values_use_and_drops_the_tail(tmp_path, expression):
    by_library = etree.tostring(copy.deepcopy(etree.fromstring(TYPED)[0]))
    assert b"urn:t" not in by_library and by_library.endswith(b"tail")
    body = passed_on(tmp_path, TYPED, expression)
    assert next(etree.fromstring(body).iter("b")).nsmap["t"] == "urn:t"
    assert b"tail" not in body


def test_a_text_node_may_pass_ten_megabytes():
    body = b"<a>%b</a>" % (b"x" * 11_000_000)
    with pytest.raises(etree.XMLSyntaxError):
        etree.fromstring(body)
    assert len(documents.parse(body).text) == 11_000_000
