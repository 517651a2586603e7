"""The semantic pass finds every static error in one run, also in code that is never compiled or run."""

import pytest

from dqlang import ast, query, syntax
from dqlang.errors import Diagnostics, XQueryError
from dqlang.program import compile_program
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.model import analyze
from dqlang.semantics.symbols import SymbolTable

MISTAKES = [
    ("XQST0038", 'declare default collation "nope";'),
    ("XQST0097", 'declare decimal-format d percent = "ab";'),
    ("XQST0113", "declare context item := 1;"),
    ("XQST0116", "declare %public %private variable $a := 1;"),
    ("XPST0051", "declare variable $b as xs:nope external;"),
    ("XPST0017", "declare function local:f() external;"),
    ("XUST0028", "declare updating function local:g() as item() { () };"),
    ("XPST0080", "declare function local:h() { 1 cast as xs:NOTATION };"),
    ("XQST0040", 'create rule a for q enqueue message <a b="1" b="2"/> into q;'),
    ("XQST0076", 'create rule b for q for $x in 1 order by $x collation "nope" return ();'),
    ("XUST0002", "create rule c for q 1;"),
    ("XUST0001", "create rule d for q count(delete message .);"),
    ("XPST0017", "create rule e for q local:unknown();"),
    ("XPST0008", "create rule f for q if (false()) then delete message $nope else ();"),
]


def program():
    return ast.Program("app", (syntax.parse_module("\n".join(text for _, text in MISTAKES), "app.dq"),))


def test_each_mistake_is_reported_once_on_its_own_line():
    analyze(EffectAnalysis(SymbolTable(program())), diagnostics := Diagnostics())
    assert [(error.span.line, error.code) for error in diagnostics] == list(
        enumerate((code for code, _ in MISTAKES), 1)
    )


def test_compiling_raises_one_error_that_lists_them_all():
    with pytest.raises(XQueryError) as caught:
        compile_program(program(), {}, rule_seconds=1)
    assert all(f"app.dq:{line}:" in str(caught.value) for line in range(1, len(MISTAKES) + 1))


def test_the_default_of_a_variable_that_is_given_is_checked():
    with pytest.raises(XQueryError, match="XQST0052"):
        query.evaluate("declare variable $v external := 1 cast as xs:nope; $v", variables={"v": 1})
