"""Axes and document order, checked against a plain list of all nodes of a random tree."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demaq
from dqlang.xdm import axes, construction, documents, nodes, order, trees
from dqlang.xdm.atomic import QName
from dqlang.xdm.axes import ANY_NODE, NodeTest
from dqlang.xdm.nodes import Attribute, Document

BESIDE_ROOT = st.lists(st.sampled_from(["<!--c-->", "<?a b?>"]), max_size=2).map("".join)
CONTENT = st.recursive(
    st.sampled_from(["t", "<!--c-->", "<?a b?>", "<a/>", '<b x="1" a="2"/>', '<a xmlns="urn:n"/>']),
    lambda inner: st.tuples(st.sampled_from("ab"), st.lists(inner, max_size=4)).map(
        lambda pair: f"<{pair[0]}>{''.join(pair[1])}</{pair[0]}>"
    ),
    max_leaves=10,
)
TESTS = [
    ANY_NODE,
    NodeTest("element"),
    NodeTest("element", "", "a"),
    NodeTest("element", None, "a"),
    NodeTest("element", "urn:n"),
    NodeTest("text"),
    NodeTest("processing-instruction", None, "a"),
    NodeTest("attribute", "", "a"),
]


def parsed(xml):
    return Document(documents.parse(xml.encode()))


@st.composite
def roots(draw):
    """A parsed document, a parentless element, or a document with any children."""
    content = "".join(draw(st.lists(CONTENT, max_size=4)))
    document = parsed(f"{draw(BESIDE_ROOT)}<a>{content}</a>{draw(BESIDE_ROOT)}")
    element = construction.to_element(construction.draft(QName("", "a"), [[document]]))
    return draw(st.sampled_from([document, element, construction.document(nodes.children(document.root))]))


def lineages(node, above=()):
    """Each node in document order, with its ancestors, nearest first."""
    yield node, above
    for below in [*nodes.attributes(node), *nodes.children(node)]:
        yield from lineages(below, (node, *above))


def expected_axes(node, ancestors):
    everything = list(ancestors)
    index = everything.index(node)
    before = [other for other in reversed(everything[:index]) if not isinstance(other, Attribute)]
    after = [other for other in everything[index + 1 :] if not isinstance(other, Attribute)]
    descendants = [other for other in after if node in ancestors[other]]
    family = None if isinstance(node, Attribute) else ancestors[node]
    return {
        "self": [node],
        "child": [other for other in descendants if ancestors[other][0] == node],
        "attribute": [other for other in everything if isinstance(other, Attribute) and ancestors[other][0] == node],
        "descendant": descendants,
        "descendant-or-self": [node, *descendants],
        "parent": ancestors[node][:1],
        "ancestor": ancestors[node],
        "ancestor-or-self": [node, *ancestors[node]],
        "following": [other for other in after if other not in descendants],
        "preceding": [other for other in before if other not in ancestors[node]],
        "following-sibling": [other for other in after if ancestors[other] == family],
        "preceding-sibling": [other for other in before if ancestors[other] == family],
    }


@settings(derandomize=True, max_examples=60, deadline=None)
@given(roots())
def test_every_axis_from_every_node(root):
    ancestors = dict(lineages(root))
    for node in ancestors:
        assert nodes.root(node) == root
        for name, expected in expected_axes(node, ancestors).items():
            for test in TESTS:
                assert list(axes.AXES[name](node, test)) == list(filter(test.matches, expected)), name


@settings(derandomize=True, max_examples=60, deadline=None)
@given(roots(), st.randoms(use_true_random=True))
def test_sorting_restores_document_order(root, random):
    shuffled = [node for _ in range(2) for node, _ in lineages(root)]
    random.shuffle(shuffled)
    assert order.document_order(shuffled) == [node for node, _ in lineages(root)]


def test_messages_come_in_seqno_order_and_before_constructed_nodes():
    constructed = construction.comment("first made")
    late, early = parsed("<late/>"), parsed("<early/>")
    assert order.precedes(late, constructed)
    trees.label_message(late.root, 1_800_000_000_000_001)
    trees.label_message(early.root, 1_800_000_000_000_000)
    assert order.union([constructed, late.root], [early.root, late]) == [early.root, late, late.root, constructed]


def test_children_of_a_wide_element_sort_and_compare():
    children = list(parsed(f"<r>{'<c/>' * 20_000}</r>").root)
    assert order.document_order(reversed(children)) == children
    assert all(order.precedes(child, children[-1]) for child in children[-2000:-1])


def test_a_deep_document_is_walked_without_recursion():
    document = parsed("<r>" + "<a>" * 2000 + "x" + "</a>" * 2000 + "<end/></r>")
    everything = list(axes.descendant(document, ANY_NODE))
    assert list(axes.preceding(everything[-1], ANY_NODE)) == everything[-2:0:-1]
    assert order.document_order(everything[::-1]) == everything


@pytest.mark.parametrize("xml", ["<a>x<!--c-->y<?p q?><b>z</b></a>", "<!--c--><a>x<![CDATA[y]]>z</a><?p q?>"])
def test_string_value_skips_comments_and_instructions(xml):
    assert nodes.string_value(parsed(xml)) == "xyz"


def test_a_message_cannot_pose_as_a_constructed_document():
    document = parsed(f"<{trees.HOLDER}><a/></{trees.HOLDER}>")
    assert nodes.parent(document.root[0]) is document.root


@pytest.mark.parametrize(
    "path",
    ["/a/größe", "//größe", "/a/größe/@maß", "/*/(größe, .//größe)[1]", "//@maß", "/a/Q{urn:ü}b", "//*/@Q{urn:ü}c"],
)
def test_names_beyond_ascii(tmp_path, path):
    message = '<a xmlns:u="urn:ü"><größe maß="1" u:c="1">1</größe><u:b>1</u:b></a>'
    assert demaq.xquery(f"string({path})", message) == ["1"]
    (tmp_path / "app.dq").write_text(f"""create queue q kind incoming mode transient;
        create queue out kind outgoing mode persistent;
        create rule r for q enqueue message <r n="{{count({path})}}">{{string({path})}}</r> into out;""")
    with demaq.open(tmp_path / "app.dq") as app:
        for _ in range(3):  # Later messages are matched against the shape of the first.
            app.send("q", message)
        app.drain()
        assert [found.xml for found in app.messages("out")] == ['<r n="1">1</r>'] * 3
