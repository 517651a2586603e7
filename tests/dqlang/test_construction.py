import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dqlang.serialization.body import message_body
from dqlang.xdm import construction, documents, markup, nodes
from dqlang.xdm.atomic import QName
from dqlang.xdm.construction import Mode, draft, to_element, to_markup
from dqlang.xdm.items import Array, Map
from tests.support.errors import code_of

OUT = QName("", "out")
XML_TEXT = st.text(st.sampled_from("a <>&\"'\t\r\n]\x85\u2028é𝄞"))


def parsed(xml):
    return documents.parse(xml.encode())


def test_a_prefix_used_only_in_a_value_survives():
    item = parsed('<r xmlns:p="urn:t" xmlns:xsi="urn:xsi"><item xsi:type="p:x"/>tail</r>')[0]
    copy = to_element(draft(OUT, [[item]], declared={"other": "urn:t", "p": "urn:else"}))[0]
    assert nodes.in_scope_namespaces(copy)["p"] == "urn:t"
    assert copy.tail is None
    assert documents.parse(message_body(item)).nsmap["p"] == "urn:t"


@pytest.mark.parametrize("xml", ["<a><b/></a>", '<p:a xmlns:p="urn:p"><b/></p:a>', '<a xmlns=""><b/></a>'])
def test_a_copy_stays_out_of_the_default_namespace(xml):
    original = parsed(xml)
    copy = to_element(draft(QName("urn:d", "out"), [[original]]))[0]
    templated = parsed(f'<out xmlns="urn:d">{construction.content_markup([original], "urn:d")}</out>')[0]
    assert (copy.tag, copy[0].tag) == (templated.tag, templated[0].tag) == (original.tag, "b")


@pytest.mark.parametrize(
    ("mode", "prefixes"),
    [
        (Mode(), {"used", "unused", "outer"}),
        (Mode(inherit=False), {"used", "unused"}),
        (Mode(preserve=False), {"used", "outer"}),
        (Mode(preserve=False, inherit=False), {"used"}),
    ],
)
def test_copy_namespaces_modes(mode, prefixes):
    original = parsed('<used:a xmlns:used="urn:1" xmlns:unused="urn:2"><b/></used:a>')
    copy = to_element(draft(OUT, [[original]], declared={"outer": "urn:3"}), mode)[0]
    assert nodes.in_scope_namespaces(copy).keys() == prefixes
    assert ("outer" in nodes.in_scope_namespaces(copy[0])) == mode.inherit


def test_a_taken_prefix_is_replaced():
    attribute = construction.attribute(QName("urn:2", "x", "p"), "1")
    assert to_markup(draft(QName("urn:1", "a", "p"), [[attribute]])) == (
        '<p:a xmlns:p="urn:1" xmlns:p_1="urn:2" p_1:x="1"/>'
    )


def test_an_attribute_keeps_its_prefix_among_several_for_one_namespace():
    element = parsed('<a xmlns:p="urn:n" xmlns:q="urn:n" q:x="1" p:y="2"/>')
    assert [str(attribute.name) for attribute in nodes.attributes(element)] == ["q:x", "p:y"]


def test_spaces_stand_only_between_adjacent_atomic_values():
    content = [[1, Array([[2], ["", 3]]), construction.text(["t"]), 4], [5]]
    assert to_markup(draft(OUT, content)) == "<out>1 2  3t45</out>"


@settings(derandomize=True, deadline=None)
@given(XML_TEXT)
def test_text_stays_text(text):
    name = QName(f"urn:{text}", "a", "p")
    element = to_element(draft(name, [[text]], [(OUT, text)]))
    copy = to_element(draft(OUT, [[element]]))[0]
    assert (nodes.node_name(copy), nodes.string_value(copy), copy.get("out")) == (name, text, text)


def test_text_over_ten_megabytes_is_copied():
    text = "x" * 10_500_000
    assert to_element(draft(OUT, [[parsed(f"<a>{text}</a>")]]))[0].text == text


def test_nesting_stops_at_the_limit():
    def wrapped(depth):
        return to_element(draft(OUT, [[parsed("<a>" * depth + "</a>" * depth)]]))

    assert sum(1 for _ in wrapped(markup.MAX_DEPTH - 1).iter()) == markup.MAX_DEPTH
    assert code_of(lambda: wrapped(markup.MAX_DEPTH)) == "DQLM0002"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (["x", construction.attribute(OUT, "")], "XQTY0024"),
        ([construction.attribute(OUT, ""), construction.attribute(OUT, "")], "XQDY0025"),
        ([construction.namespace("p", ["urn:1"]), construction.namespace("p", ["urn:2"])], "XQDY0102"),
        ([construction.namespace("", ["urn:1"])], "XQDY0102"),
        ([Map({})], "XQTY0105"),
        (["\x00"], "FOCH0001"),
        (["\ud800"], "FOCH0001"),
    ],
)
def test_wrong_content(content, code):
    assert code_of(lambda: to_element(draft(OUT, [content]))) == code


def test_constructed_nodes_have_no_parent():
    made = [to_element(draft(OUT, [])), construction.comment("c"), construction.processing_instruction("p", "")]
    assert [nodes.parent(node) for node in made] == [None] * 3
    assert [nodes.root(node) for node in made] == made


def test_a_document_becomes_a_body_with_what_stands_beside_its_root():
    body = "<!--c--><a>é</a><?p q?>"
    assert message_body(nodes.Document(parsed(body))) == body.encode()
    assert message_body(construction.document([" ", parsed(body)])) == "<a>é</a>".encode()


@pytest.mark.parametrize("content", [[], ["text", parsed("<a/>")], [parsed("<a/>"), parsed("<b/>")]])
def test_a_body_has_one_element(content):
    assert code_of(lambda: message_body(construction.document(content))) == "XPTY0004"
