import math
from collections import Counter
from itertools import islice

import pytest
from lxml import etree

from demaq.tools.load.values import Domain, RandomSource
from demaq.tools.load.workload import read_workload
from dqlang.errors import Error

MIX = '<mix queue="q"><m/></mix>'


@pytest.fixture
def workload(tmp_path):
    def read(content, scale=1):
        (tmp_path / "w.xml").write_text(f'<workload app="a.dq">\n{content}</workload>', encoding="utf-8")
        return read_workload(tmp_path / "w.xml", scale)

    return read


def bodies(messages, count=None):
    return [body.decode() for _, body in islice(messages, count)]


def test_the_seed_fixes_the_choices_and_the_run_the_unique_values(workload):
    found = workload('<number name="n" from="1" to="999999"/><unique name="u"/><mix queue="q"><m u="{u}">{n}</m></mix>')

    def drawn(seed, run):
        trees = [etree.fromstring(body) for body in bodies(found.mix(seed, run), 20)]
        return [tree.text for tree in trees], {tree.get("u") for tree in trees}

    assert drawn(1, "a") == drawn(1, "a")
    assert drawn(1, "a")[0] == drawn(1, "b")[0] != drawn(2, "a")[0]
    assert len(drawn(1, "a")[1] | drawn(1, "b")[1]) == 40


def test_kinds_come_by_their_weights(workload):
    found = workload("".join(f'<mix queue="q{weight}" weight="{weight}"><m/></mix>' for weight in (7, 0, 2.5, 0.5)))
    counts = Counter(queue for queue, _ in islice(found.mix(1), 10_000))
    assert counts == pytest.approx({"q7": 7000, "q2.5": 2500, "q0.5": 500}, abs=150)


@pytest.mark.parametrize("skew", [0, 0.5, 1, 1.001, 2.5])
def test_skew_follows_zipfs_law(skew):
    domain, dice, draws = Domain(8, str, skew), RandomSource("seed", "run"), 20_000
    counts = Counter(domain.draw(dice) for _ in range(draws))
    weights = [rank**-skew for rank in range(1, 9)]
    for index, weight in enumerate(weights):
        expected = draws * weight / sum(weights)
        assert counts.pop(str(index)) == pytest.approx(expected, abs=4 * math.sqrt(expected))
    assert not counts


@pytest.mark.parametrize("skew", [0.99, 5])
def test_a_huge_skewed_range_needs_no_table(workload, skew):
    found = workload(f'<number name="n" from="1" to="{10**14}" skew="{skew}"/><mix queue="q"><m>{{n}}</m></mix>')
    assert all(1 <= int(body[3:-4]) <= 10**14 for body in bodies(found.mix(1), 1000))


@pytest.mark.parametrize(
    ("value", "scale", "expected"),
    [
        ('<number name="v" from="-1" to="1"/>', 1, "-1 0 1"),
        ('<number name="v" from="0.99" to="1.01"/>', 1, "0.99 1.00 1.01"),
        ('<number name="v" from="1" to="1.2"/>', 1, "1.0 1.1 1.2"),
        ('<number name="v" from="1" to="300" scaled="true"/>', 0.01, "1 2 3"),
        ('<number name="v" from="1" to="3" scaled="true"/>', 0.01, "1"),
        ('<number name="v" from="1" to="2"/>', 10, "1 2"),
        ('<date name="v" from="2024-02-28" to="2024-03-01"/>', 1, "2024-02-28 2024-02-29 2024-03-01"),
        ('<choice name="v">\n a |b<!-- | c --> | ü </choice>', 1, "a b ü"),
    ],
)
def test_a_setup_runs_through_each_value(workload, value, scale, expected):
    found = workload(value + '<setup queue="q" each="v"><m>{v}</m></setup>', scale)
    assert bodies(found.setup(1)) == [f"<m>{text}</m>" for text in expected.split()]
    assert found.setup_size == len(expected.split())


def test_values_stay_text(workload):
    found = workload(
        """<choice name="v">&lt;a b="c"&gt;&amp;amp; ]]&gt; ' {v}&#9;{0}&#10;&lt;?repeat 2?&gt;</choice>
           <unique name="u"/><mix queue="q"><m a="{v}" b='{u}'>{v}</m></mix>"""
    )
    message = etree.fromstring(next(found.mix(1, run='"<&'))[1])
    assert message.text == message.get("a") == '<a b="c">&amp; ]]> \' {v}\t{0}\n<?repeat 2?>'
    assert (message.get("b"), len(message)) == ('"<&-1', 0)


def test_a_template_keeps_its_names_braces_and_mixed_content(workload):
    found = workload(
        """<mix queue="q" xmlns:p="urn:p">
             <p:m> <!-- {nothing} --> <a>{{"b": {{}}}}</a> <t>x <i>y</i> <i>z</i></t> <?repeated no?> </p:m></mix>"""
    )
    assert bodies(found.mix(1), 1) == [
        '<p:m xmlns:p="urn:p"><a>{"b": {}}</a><t>x <i>y</i> <i>z</i></t><?repeated no?></p:m>'
    ]


def test_a_value_holds_through_the_outermost_part_that_names_it(workload):
    found = workload(
        """<unique name="order"/><unique name="line"/>
           <mix queue="q">
             <m><?repeat 2?><l id="{line}" of="{order}"><?repeat 0 2?><x>{line}</x></l><o>{order}</o></m>
           </mix>"""
    )
    messages = [etree.fromstring(body) for body in bodies(found.mix(1), 30)]
    for message in messages:
        assert message.xpath("l/@of") == [message.findtext("o")] * 2
        assert len(set(message.xpath("l/@id"))) == 2
        assert not message.xpath("l[x != @id]")
    assert {len(line) for message in messages for line in message.iter("l")} == {0, 1, 2}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_the_encoding_and_line_ends_of_the_file_do_not_matter(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n<workload app="a.dq">'
    text += '<choice name="é">\r\nü\r\n</choice><setup queue="q"><m>\r\n<a>ß{é}</a>\r\n</m></setup></workload>'
    (tmp_path / "w.xml").write_bytes(text.encode(encoding))
    assert bodies(read_workload(tmp_path / "w.xml").setup(1)) == ["<m><a>ßü</a></m>"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('<unique name="item"/><mix queue="q"><m>{itme}</m></mix>', "no value is named itme; did you mean item?"),
        ('<mix queue="q"><m>{0.__class__}</m></mix>', "no value is named 0.__class__"),
        ('<mix queue="q"><m>a } b</m></mix>', "write }} for the character"),
        ('<mix queue="q"><m><?repeat 3 1?><a/></m></mix>', "expected <?repeat COUNT?>"),
        ('<mix queue="q"><m><?repeat end?><a/></m></mix>', "expected <?repeat COUNT?>"),
        ('<mix queue="q"><m><?repeat 9999?><a><?repeat 9999?><b/></a></m></mix>', "more than 1,000,000"),
        ('<mix queue="q"><m><a/><?repeat 2?></m></mix>', "must stand before the element"),
        ('<mix queue="q"><?repeat 2?><m/></mix>', "not a message"),
        ('<mix queue="q"><m/><m/></mix>', "holds one message"),
        ('<mix queue="q"/>', "holds no message"),
        ("<mix><m/></mix>", "needs the attribute queue"),
        ('<mix queue="q" wieght="2"><m/></mix>', "did you mean weight?"),
        ('<mix queue="q" weight="-1"><m/></mix>', "must not be negative"),
        ('<mix queue="q" weight="nan"><m/></mix>', "weight must be a number"),
        ('<unique name="u"/><setup queue="q" each="u"><m/></setup>', "each names a <number>"),
        (f'<unique name="u"/><unique name="u"/>{MIX}', "already a value named u"),
        (f'<unique name="a.b"/>{MIX}', "a name holds letters"),
        (f'<number name="n" from="2" to="1"/>{MIX}', "from must not lie above to"),
        (f'<number name="n" from="1" to="2" skew="6"/>{MIX}', "skew must lie between"),
        (f'<number name="n" from="1" to="2" scaled="yes"/>{MIX}', 'must be "true" or "false"'),
        (f'<date name="d" from="2025-02-30" to="2026-01-01"/>{MIX}', "from must be a date"),
        (f'<choice name="c"><option>a</option></choice>{MIX}', "holds its options"),
        ("<numbr/>", "did you mean number?"),
        ("<mix>", "not well-formed"),
    ],
)
def test_a_mistake_is_named_with_its_line(workload, content, problem):
    with pytest.raises(Error, match=r"w\.xml:2: ") as raised:
        workload(content)
    assert problem in str(raised.value)
