"""Nodes that are served from a projection or from a count cannot be told from those of the stored messages."""

import pytest
from lxml import etree

MESSAGES = (
    '<a xmlns:p="urn:p"><v p:k="1" t="p:x">x &amp; <p:b/>y</v><v t=""/></a>',
    '<a><v t="&lt;&#9;"><!--c--><w xmlns="urn:w">z</w></v></a>',
)
PROLOG = """
    declare function local:either($a, $b) { if (qs:message()/a) then $a else $b };
    declare function local:wrapped($v as element(v)) { <w>{$v}</w> };
"""


@pytest.mark.parametrize(
    "content",
    [
        "S/a/v, map {}?x",
        '<n xmlns="urn:n">{S/*:a/*:v, map {}?x}</n>',
        "S/a/v/text(), map {}?x",
        "let $t := (S/a/v/@t, 1) return string-join($t, '|')",
        "for $v in S/a/v order by $v descending return local:wrapped($v)",
        "count(local:either(S/a/v, 1)), boolean(local:either(S/a/v/text(), 0)), boolean((S/a/none, S/a/v/@t))",
        "for $v at $n in S/a/v return $n",
    ],
)
def test_the_result_is_that_of_a_scan(content, start):
    """A predicate makes the pass give up on its selection."""
    queue = 'qs:queue("in")'
    rules = (
        f"create rule {name} for in enqueue message <r>{{{content.replace('S/', f'{source}/')}}}</r> into out;"
        for name, source in (("projected", queue), ("scanned", f"{queue}[position() > 0]"))
    )
    app = start(PROLOG + "".join(rules))
    app.feed(*MESSAGES)
    results = [etree.tostring(etree.fromstring(xml), method="c14n") for xml in app.xml()]
    assert len(results) == 4
    assert results[0::2] == results[1::2]
