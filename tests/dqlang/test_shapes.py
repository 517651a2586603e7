"""A message that matches a shape is well-formed, and gives rules what its tree would."""

import re
from random import Random

import pytest
from lxml import etree

from dqlang import ast, syntax
from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.program import compile_program
from dqlang.xdm import documents, shapes
from dqlang.xdm.shapes import Matched, Shapes
from tests.support.queries import PROLOG, random_expression
from topology.formats.messages import Message

ORDER = """<?xml version="1.0"?>\r
<o xmlns:p="urn:p" id="7" kind = 'a&amp;b > "c"' xml:lang="de">\r
  <l n="1" s="x">2.50</l><l n="2" s=""><q>3</q> <q></q></l><p:l n="x">é &lt; "ü"</p:l><e/>
  <d xmlns="urn:d"><l n="3">5</l><plain xmlns=""/></d>
</o>"""
JUNK = (
    *("", "1", "2.5", " x ", "é", "😀", "&amp;", "&amp;lt;", "&gt;&quot;&apos;", "'", '"', "\t", "\n", "]", "]]"),
    *("\r", "\r\n", "&#65;", "&#0;", "&", "&x;", "&amp", "<", ">", "]]>", "\0", "\x01", "\x85", "\ufffe", "\uffff"),
    *("\ud800", "\ue0002", "<q/>", "<!---->", "<![CDATA[x]]>", '" id="8', "</l><l>"),
)
PATHS = (
    *("/o/@id", "/o/@kind", "/o/@xml:lang", "/o/l", "/o/l/@s", "/o/l/q", "/o/l/q/text()", "/o/l/text()", "/o/text()"),
    *("/o/p:l", "/*/*:l/@n", "/o/e", "/o/e/text()", "/o/*:d", "/o/*:d/*", "/o/none", "/none/l", "o/*", "/o"),
)


@pytest.fixture(autouse=True)
def learning_at_once(monkeypatch):
    monkeypatch.setattr(shapes, "SAMPLING", 1)
    monkeypatch.setattr(shapes, "SIGHTINGS", 1)


def taught(body, known=None):
    known = known or Shapes()
    known.learn(body, documents.parse(body))
    return known


def varied(random, junk=JUNK):
    """The order with some of its values replaced."""
    pieces = re.split(r"""((?<= [ns]=")[^"]*|(?<=id=")[^"]*|(?<=kind = ')[^']*|(?<=>)[^<>\n]*(?=</[lqp]))""", ORDER)
    for _ in range(random.randint(0, 3)):
        pieces[random.randrange(1, len(pieces), 2)] = "".join(random.choices(junk, k=random.randint(1, 2)))
    return "".join(pieces).encode(errors="surrogatepass")


def rule(expression, *, optimize):
    source = f"""{PROLOG} create rule r for q
        let $v := /o/l return enqueue message <r>{{ ({expression}) ! serialize(., map {{ "method": "adaptive" }}) }}</r>
        into q;"""
    module = syntax.parse_module(source, "app.dq")
    return compile_program(ast.Program("app", (module,)), {}, rule_seconds=10, optimize=optimize)


def outcome(program, body):
    evaluation = Evaluation(Message("id", "q", body, {}, {}, "id", 0), None, 0)
    try:
        [update] = program.rules["r"](evaluation)
    except XQueryError as error:
        return error.code, evaluation
    return etree.canonicalize(update.body.decode()), evaluation


def is_well_formed(body):
    try:
        documents.parse(body)
    except etree.XMLSyntaxError:
        return False
    return True


def test_only_well_formed_messages_match():
    known, random = taught(ORDER.encode()), Random(0)
    bodies = [varied(random) for _ in range(4000)]
    matched = [body for body in bodies if known.match(body)]
    assert 1000 < len(matched) < 3000
    assert all(map(is_well_formed, matched))


@pytest.mark.parametrize("path", PATHS)
def test_a_path_gives_the_same_from_a_shape_as_from_a_tree(path):
    expression = f"count({path}), exists({path}), data({path}), {path} ! string()"
    plain, fast, random = rule(expression, optimize=False), rule(expression, optimize=True), Random(1)
    for body in filter(is_well_formed, [ORDER.encode(), *(varied(random) for _ in range(150))]):
        assert outcome(fast, body)[0] == outcome(plain, body)[0], body


def test_random_rules_give_the_same_from_a_shape_as_from_a_tree():
    random, without_a_tree = Random(2), 0
    for _ in range(160):
        expression = random_expression(random, 2)
        plain, fast = rule(expression, optimize=False), rule(expression, optimize=True)
        taught(ORDER.encode(), fast.shapes["q"])
        body = varied(random, ["", "1", "2.5", "x", "&lt;"])
        result, evaluation = outcome(fast, body)
        assert result == outcome(plain, body)[0], expression
        without_a_tree += isinstance(evaluation.content, Matched)
    assert without_a_tree > 5


@pytest.mark.parametrize(
    "body",
    [
        b"<a>x<b/></a>",
        b"<a><!-- c --></a>",
        b"<a><?p?></a>",
        b"<a><![CDATA[x]]></a>",
        b'<!DOCTYPE a [<!ATTLIST a b CDATA "c">]><a/>',
        b'<?xml version="1.0" encoding="ISO-8859-1"?><a>x</a>',
        "<a>x</a>".encode("utf-16"),
        '<?xml version="1.0"?><a>x</a>'.encode("utf-16-le"),
        b"<a>%b</a>" % (b"x" * 40_000),
    ],
)
def test_other_messages_are_left_to_the_parser(body):
    assert taught(body).match(body) is None


def test_real_messages_have_shapes(shared):
    bodies = [file.read_bytes() for file in sorted((shared / "samples" / "camt").rglob("*.xml"))]
    assert sum(taught(body).match(body) is not None for body in bodies) > len(bodies) / 2


def test_matching_ends_where_rules_need_the_tree_anyway():
    program, body = rule("data(/o/@id), data(/o/l)", optimize=True), ORDER.encode()
    outcome(program, body)
    assert program.shapes["q"].match(body)
    for _ in range(300):
        outcome(program, body)
    assert program.shapes["q"].match(body) is None
