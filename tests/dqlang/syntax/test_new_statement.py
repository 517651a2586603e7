"""A new kind of statement takes a node, its syntax and its check. All else deals with it as with any other."""

from pathlib import Path

import pytest

from dqlang import ast, printer, syntax
from dqlang.ast.base import node
from dqlang.errors import Diagnostics
from dqlang.syntax.statements import STATEMENTS, StatementSyntax
from dqlang.syntax.updates import reference
from topology.model.checking import diagnose
from topology.model.declarations import Declarations
from topology.model.statement_checks import check_statement


@node
class MonitorDecl(ast.NamedStatement):
    keyword = "monitor"
    queue: ast.Ref
    condition: ast.Expr


def parse_monitor(p, start):
    return MonitorDecl(p.ncname(), reference(p, "a queue"), p.enclosed(), position=p.span(start))


def print_monitor(expressions, monitor):
    return f"create monitor {monitor.name} {monitor.queue.name} {{ {expressions.expression(monitor.condition)} }}"


@check_statement.register
def check_monitor(monitor: MonitorDecl, declared: Declarations):
    declared.resolve(monitor.queue, ast.QueueDecl)


@pytest.fixture(autouse=True)
def _with_monitors(monkeypatch):
    monkeypatch.setitem(STATEMENTS, MonitorDecl.keyword, StatementSyntax(parse_monitor, print_monitor))


def test_it_is_parsed_and_printed():
    text = "create monitor m q { 1 + 2 };\n"
    assert printer.print_module(syntax.parse_module(text, "app.dq")) == text


def test_its_name_its_references_and_its_expressions_are_checked():
    text = "create class m mode transient; create monitor m q { $v, qs:queue('p') };"
    diagnose(Path("app.dq"), diagnostics := Diagnostics(), loader=lambda _: text)
    assert [error.message for error in diagnostics] == [
        "there is already a class named m",
        "there is no queue q",
        "there is no variable $v",
        "there is no queue p",
    ]
