"""JSON becomes the tree of `fn:json-to-xml`, and that tree JSON, with every digit and character."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import demaq
from tests.support.payloads import encoded, refusal
from topology.model.limits import Limits
from topology.payloads.json import JsonPayloads

JSON = JsonPayloads()
FN = 'xmlns="http://www.w3.org/2005/xpath-functions"'
ORDER = (
    '{\n "name": "Müller & <Söhne>",\n "total": 10.50,\n "lines": [1E+400, -0, null, true, {}],\n "": "a\\r\\nb/c"\n}\n'
)
XML_TEXT = st.text(st.characters(exclude_categories=("Cs", "Cc", "Cn")) | st.sampled_from('\t\n\r\x7f\x85"\\<&'))


def values_with(texts):
    scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
    return st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(values_with(XML_TEXT).map(json.dumps))
@example(ORDER)
def test_the_tree_is_that_of_the_standard(text):
    variables = {"text": text, "tree": JSON.decode(text.encode()).body.decode()}
    assert demaq.xquery("deep-equal(json-to-xml($text), parse-xml($tree))", variables=variables) == [True]


def test_numbers_keep_their_digits_and_keys_their_order():
    text = b'{"z":10.50,"a":[12345678901234567890.123456789012345678901234567890,-0.0,1e-7,%b]}' % (b"9" * 5000)
    assert encoded(JSON, JSON.decode(text).body) == (text, "application/json")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(values_with(st.text(st.characters())))
def test_any_value_comes_back(value):
    text = json.dumps(value)
    assert json.loads(encoded(JSON, JSON.decode(text.encode()).body).data.decode()) == json.loads(text)


def test_a_character_that_xml_cannot_hold_keeps_its_escape():
    body = JSON.decode(rb'{"\u0000": "C:\\a\b\ud83d", "b": "C:\\a"}').body
    escaped = r'<string key="\u0000" escaped-key="true" escaped="true">C:\\a\b\uD83D</string>'
    assert body.decode() == rf'<map {FN}>{escaped}<string key="b">C:\a</string></map>'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("content_type", ["", "application/json; charset=utf-8"])
def test_json_from_windows_gives_the_same_message(encoding, content_type):
    assert JSON.decode(ORDER.replace("\n", "\r\n").encode(encoding), content_type) == JSON.decode(ORDER.encode())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_the_option_names_the_charset_of_json_that_is_not_unicode(format_with, encoding):
    format = format_with('format "json" encoding "windows-1252"')
    body = format.decode(ORDER.encode(encoding)).body
    assert body == JSON.decode(ORDER.encode()).body and "Müller".encode() in encoded(format, body).data


def test_the_charset_of_a_header_counts():
    assert "correct the charset" in refusal(JSON.decode, ORDER.encode("cp1252"), "application/json; charset=utf-8")
    assert JSON.decode(ORDER.encode("cp1252"), "application/json; charset=windows-1252") == JSON.decode(ORDER.encode())


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "line 1, column 1: it is empty"),
        (b'{"a": 1,\r\n "b": }', "line 2, column 7: expecting value, but found '}'"),
        (b"[1,\n2,\n]", "line 3, column 1: a comma stands before ]"),
        (b'{"a": [1', "line 1, column 9: it ends too early"),
        (b'{"a": "b', "line 1, column 7: unterminated string"),
        (b"{}\n{}", "line 2, column 1: more text follows the value"),
        (b'["NaN",\n NaN]', "line 2, column 2: NaN is no JSON number"),
        (b"[-Infinity]", "line 1, column 2: -Infinity is no JSON number"),
        (b'{"a": {"a": "a"},\n "\\u0061": 2}', 'line 2, column 2: the object has the key "\\u0061" twice'),
        (b'{\n"a": "\xfc"}', "line 2 has bytes that are not UTF-8"),
        (b"<order/>", "line 1, column 1: expecting value, but found '<'"),
    ],
)
def test_broken_json_is_refused_with_its_place_and_cause(data, problem):
    found = refusal(JSON.decode, data)
    assert found.startswith("DQMS0001") and problem in found


def test_the_limits_count_the_tree():
    small = JsonPayloads(limits=Limits(max_message_bytes=1000, max_message_depth=5))
    assert small.decode(b'[[[[["[[[[[[%b"]]]]]' % (b"," * 500))
    assert refusal(small.decode, b"[" * 100_000).startswith("DQMS0003")
    for count in (60, 100_000):
        assert "DQMS0002: as XML" in refusal(small.decode, b"[%b0]" % (b"0," * count))


@pytest.mark.parametrize(("written", "sent"), [(" +007.50 ", b"7.50"), (".5", b"0.5"), ("-5.", b"-5"), ("00", b"0")])
def test_a_number_is_sent_as_json_spells_it(written, sent):
    assert encoded(JSON, f"<number {FN}>{written}</number>").data == sent


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("<order/>", "it is <order>, and no JSON tree"),
        ("<map/>", "it is <map>, and no JSON tree"),
        (f"<map {FN}><null/></map>", "has no key"),
        (f'<map {FN}><null key="a"/><null key="a"/></map>', 'the key "a" twice'),
        (f"<array {FN}><line/></array>", "<line> is no map, array"),
        (f"<array {FN}>1</array>", "text between"),
        (f"<number {FN}>NaN</number>", "no JSON value"),
        (f"<number {FN}/>", "no JSON value"),
        (f'<string {FN} escaped="true">\\x</string>', "an escape that JSON does not know"),
    ],
)
def test_another_shape_is_refused_with_advice(body, problem):
    found = refusal(encoded, JSON, body)
    assert found.startswith("DQMS0009") and problem in found and "enqueue a map or an array" in found
