"""Holds optimized rules against elementpath, an XPath engine that shares no code with Demaq's.

elementpath gets the history as one document, in which an `<m>` stands for each message's document node.
"""

import tempfile
from pathlib import Path
from xml.etree import ElementTree

import elementpath
import pytest
from elementpath.xpath31 import XPath31Parser
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import demaq
from tests.oracle.expressions import expressions, messages
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.model.explaining import readings

DECLARATIONS = """
    create queue in kind incoming mode persistent;
    create queue asks kind incoming mode transient;
    create queue drops kind incoming mode transient;
    create queue out kind basic mode persistent;
    create slicing byKey queue in value /*/@k;
    create rule drop for drops delete message qs:queue("in")[*/@n = qs:message()/*/@n];
"""
HISTORIES = st.sampled_from(['qs:slice("k", "byKey")', 'qs:queue("in")'])
RULES = st.lists(st.tuples(expressions(), HISTORIES, st.booleans()), min_size=8, max_size=8)
STEPS = st.lists(
    st.tuples(st.sampled_from(["in"] * 4 + ["asks"] * 3 + ["drops"]), messages()), min_size=12, max_size=20
)
SEEDED = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],  # A failure names its one expression, which is small.
    suppress_health_check=list(HealthCheck),
)


def shown(template, history, trigger):
    return f"string-join(({template.format(S=history, T=trigger)}) ! string(), '|')"


def source(rules):
    """Half of the rules reach the history through a function."""
    statements = [DECLARATIONS]
    for n, (template, history, is_in_function) in enumerate(rules):
        value = shown(template, history, "qs:message()")
        if is_in_function:
            statements.append(f"declare function local:f{n}($s, $t) {{ {shown(template, '$s', '$t')} }};")
            value = f"local:f{n}({history}, .)"
        statements.append(f"create rule r{n} for asks enqueue message <r>{{{value}}}</r> into out;")
    return "\n".join(statements)


def oracle(template, history, trigger):
    document = ElementTree.fromstring(f"<h>{''.join(f'<m>{xml}</m>' for xml in history)}<t>{trigger}</t></h>")
    variables = "let $s := /h/m, $t := /h/t return "
    return elementpath.select(
        ElementTree.ElementTree(document), variables + shown(template, "$s", "$t"), parser=XPath31Parser
    )


def number_of(xml):
    return ElementTree.fromstring(xml).get("n")


@pytest.mark.filterwarnings("ignore:The recursion limit will not be reset")  # Compiling a rule raises it.
def test_optimized_rules_give_what_elementpath_gives():
    accesses = []

    @SEEDED
    @given(RULES, STEPS)
    def compare(rules, steps):
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "app.dq")).write_text(source(rules), encoding="utf-8")
            accesses.extend(readings(CompiledApplication(load_application(file), None)))
            with demaq.open(file) as app:
                history, expected = [], []
                for queue, xml in steps:
                    app.send(queue, xml)
                    app.drain()
                    if queue == "in":
                        history.append(xml)
                    elif queue == "drops":
                        history = [kept for kept in history if number_of(kept) != number_of(xml)]
                    else:
                        expected += [(template, oracle(template, history, xml)) for template, _, _ in rules]
                assert [error.xml for error in app.messages("errors")] == []
                results = [ElementTree.fromstring(result.body).text or "" for result in app.messages("out")]
        for result, (template, value) in zip(results, expected, strict=True):
            assert result == value, template

    compare()
    for access in ("an index", "a running sum", "a running count", "its last match", "a projection", "every message"):
        assert any(access in line for line in accesses), access
