import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.limits.time_limit import WATCHDOG, CpuBudget
from dqlang.query import evaluate
from dqlang.runtime.entry import entered
from dqlang.runtime.variables import parsed
from dqlang.schematron.running import validation
from tests.support.rule_sets import compiled


def pattern(context, test, lets="", message=""):
    return f'<pattern><rule context="{context}">{lets}<report id="R" test="{test}">{message}</report></rule></pattern>'


def locations(rule_set, node):
    return [finding.location for finding in rule_set.findings(node, None, 0)]


def test_findings_come_by_pattern_then_by_node_then_by_assertion(tmp_path):
    rule_set = compiled(
        tmp_path,
        """<pattern>
             <rule context="b | a | @k">
               <assert id="1" test="not(c)"/><assert id="2" flag="fatal" role="x" test="false()"> two
                 words </assert>
             </rule>
           </pattern>
           <pattern><rule context="/"><report id="3" test="r"/></rule></pattern>""",
    )
    findings = rule_set.findings(parsed("<r><a k=''><c/></a><b/><a/></r>"), None, 0)
    assert [(finding.id, finding.location) for finding in findings] == [
        *[("1", "/r/a[1]"), ("2", "/r/a[1]"), ("2", "/r/a[1]/@k"), ("2", "/r/b[1]"), ("2", "/r/a[2]"), ("3", "/")]
    ]
    assert findings[1] == ("2", "fatal", "x", "/r/a[1]", "two words")


def test_each_location_finds_its_node(tmp_path):
    document = parsed(
        "<!--c--><r xmlns:q='urn:p' xmlns:o='urn:o' xml:lang='en'>x<q:a q:k='1'/><a/>y<q:a o:k='2'/><o:a/><?pi?></r>"
    )
    found = locations(compiled(tmp_path, pattern("/ | node() | @*", "true()")), document)
    assert {"/r/p:a[2]/@Q{urn:o}k", "/r/@xml:lang", "/r/text()[2]"} <= set(found)
    nodes = [evaluate(f"declare namespace p = 'urn:p'; {location}", document) for location in found]
    assert nodes == [[node] for node in evaluate(". | //node() | //@*", document)]


@pytest.mark.parametrize(
    "query", ["/e/r", "<r><a>x</a></r>", "document { <r><a>x</a></r> }", "(document { <r><a>x</a></r> })/r"]
)
def test_an_element_is_validated_as_a_document_of_its_own(tmp_path, query):
    rule_set = compiled(tmp_path, pattern("/r/a", "count(//a) = 1 and string(/) = 'x' and not(ancestor::e)"))
    [node] = evaluate(query, "<e><a/><r><a>x</a></r>tail</e>")
    assert locations(rule_set, node) == ["/r/a[1]"]


@pytest.mark.parametrize("query", ["/r/@k", "document { <r/>, <r/> }", "comment { 'c' }"])
def test_other_nodes_are_refused(tmp_path, query):
    [node] = evaluate(query, "<r k=''/>")
    with pytest.raises(XQueryError, match="XPTY0004: a rule set validates a document or an element"):
        locations(compiled(tmp_path, pattern("r", "true()")), node)


def test_an_error_names_the_assertion_that_meets_it_even_in_a_shared_expression(tmp_path):
    rule_set = compiled(
        tmp_path,
        """<pattern><rule context="none"><assert id="A" test="sum(//a) > 0"/></rule>
           <rule context="a"><assert id="B" test="sum(//a) > 0"/></rule></pattern>""",
    )
    with pytest.raises(XQueryError, match=r"rules.sch:3:\d+: FORG0001: .*in the assert B for /r/a\[1\]"):
        locations(rule_set, parsed("<r><a>x</a></r>"))


def test_a_local_variable_does_not_change_what_a_variable_of_the_rule_means(tmp_path):
    rule = pattern("b", "every $k in '2' satisfies $near = 'one'", '<let name="near" value="../a[@k = $k]"/>')
    rule_set = compiled(tmp_path, """<let name="k" value="'1'"/>""" + rule)
    assert locations(rule_set, parsed("<r><a k='1'>one</a><a k='2'>two</a><b/></r>")) == ["/r/b[1]"]


def test_a_variable_that_is_not_used_cannot_fail(tmp_path):
    lets = "<let name='n' value='xs:integer(.)'/>"
    rule_set = compiled(tmp_path, pattern("a", "if (@k) then $n = 1 else false()", lets))
    assert locations(rule_set, parsed("<r><a>x</a><a k=''>1</a></r>")) == ["/r/a[2]"]


def test_shared_nodes_fail_only_for_a_consumer_that_reads_that_far(tmp_path):
    rule_set = compiled(tmp_path, pattern("b", "some $a in //a[xs:integer(.) > 0] satisfies $a = current()"))
    assert locations(rule_set, parsed("<r><a>1</a><a>x</a><b>1</b></r>")) == ["/r/b[1]"]
    with pytest.raises(XQueryError, match="FORG0001"):
        locations(rule_set, parsed("<r><a>1</a><a>x</a><b>2</b></r>"))


@pytest.mark.parametrize("context", ["r", "r[every $n in 1 to 1000000000 satisfies $n > 0]"])
def test_the_time_limit_holds_inside_a_rule_set(tmp_path, context):
    rule_set = compiled(tmp_path, pattern(context, "every $n in 1 to 1000000000 satisfies $n > count(*)"))
    with pytest.raises(XQueryError, match="DQLM0001"):
        entered(lambda _: locations(rule_set, parsed("<r/>")), 0.05)(Evaluation(None, None, 0))


def test_a_time_limit_that_one_document_has_met_does_not_stay_with_a_code_list(tmp_path):
    codes = "<let name='codes' value=\"parse-xml('&lt;c>&lt;v>1&lt;/v>&lt;/c>')\"/>"
    rule_set = compiled(tmp_path, codes + pattern("r", "$codes/c/v[string(.)][. = current()]"))
    budget = CpuBudget(math.inf)

    def spend(frame, *_):
        budget.is_spent |= frame.f_code.co_name == "gathered"

    thread, outer = WATCHDOG.local.thread, sys.getprofile()
    thread.budget = budget
    sys.setprofile(spend)
    try:
        with pytest.raises(XQueryError, match="DQLM0001"):
            locations(rule_set, parsed("<r>1</r>"))
    finally:
        sys.setprofile(outer)
        thread.budget = None
    assert locations(rule_set, parsed("<r>1</r>")) == ["/r"]


def test_too_many_findings_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "MAX_FINDINGS", 3)
    rule_set = compiled(tmp_path, pattern("a", "true()"))
    assert len(locations(rule_set, parsed(f"<r>{'<a/>' * 3}</r>"))) == 3
    with pytest.raises(XQueryError, match="DQLM0003: the document has more than 3 findings"):
        locations(rule_set, parsed(f"<r>{'<a/>' * 4}</r>"))


def test_threads_share_a_rule_set_and_nothing_of_their_documents(tmp_path):
    message = "<value-of select='$all, sum(//a), count(../a), $own'/>"
    content = "<let name='all' value='count(//a)'/>" + pattern("a", "1", "<let name='own' value='1 * .'/>", message)
    rule_set = compiled(tmp_path, content)

    def texts(size):
        return {finding.text for finding in rule_set.findings(parsed(f"<r>{'<a>2</a>' * size}</r>"), None, 0)}

    sizes = range(200, 240)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(texts, sizes)) == [{f"{size} {2 * size} {size} 2"} for size in sizes]


def lines_run(rule_set, size):
    """Counts the lines of Python that a validation runs."""
    document = parsed(f"<r>{''.join(f'<l><id>i{n}</id><n>{n}</n></l>' for n in range(size))}</r>")
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        findings = locations(rule_set, document)
    finally:
        sys.settrace(outer)
    assert len(findings) >= size - 1
    return count


@pytest.mark.parametrize(
    ("context", "test"),
    [
        ("l", "n &lt;= sum(//n)"),
        ("l", "n &lt;= sum(../l/n)"),
        ("l", "n &lt;= sum($siblings/n)"),
        ("l", "n &lt;= sum(ancestor::r/l/n)"),
        ("l", "id = /r/l/id"),
        ("l", "count(//l[id = current()/id]) = 1"),
        ("l", "count(../l[id = $id]) = 1"),
        ("l", "count($lines[id = $id]) = 1"),
        ("l", "count(//l[xs:integer(n) = xs:integer(current()/n)]) = 1"),
        ("l", "not(id = preceding-sibling::l/id)"),
        ("l", "not(following-sibling::l[id = $id])"),
        ("id", "not(preceding::id = .)"),
        ("l", "preceding-sibling::l"),
        ("l", "preceding-sibling::l[1]/n != n"),
        ("l", "following-sibling::l[1]/n != n"),
        ("l[position() > 1]", "true()"),
        ("r[not(l/none)]/l/id", "true()"),
        ("l", "every $first in //l[n = 0] satisfies $first/n &lt;= n"),
    ],
)
def test_the_cost_is_linear_in_the_nodes(tmp_path, context, test):
    lets = "<let name='id' value='id'/><let name='siblings' value='../l'/>"
    rule_set = compiled(tmp_path, "<let name='lines' value='//l'/>" + pattern(context, test, lets))
    assert lines_run(rule_set, 200) < 4.4 * lines_run(rule_set, 50)
