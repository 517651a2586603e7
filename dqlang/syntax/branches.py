"""`if`, `switch`, `typeswitch` and `try`."""

from dqlang import ast
from dqlang.syntax import types
from dqlang.syntax.namespaces import ELEMENT
from dqlang.syntax.parser import Parser


def conditional(p: Parser, start: int) -> ast.IfExpr:
    branches = []
    while p.sees("if", "("):
        at = p.take().start
        condition = p.operand()
        p.expect("then")
        branches.append(ast.Branch(condition, p.single(), position=p.span(at)))
        if not p.accept("else"):
            raise p.expected("`else` (write `else ()` for nothing)", "else")
    return ast.IfExpr(tuple(branches), p.single(), position=p.span(start))


def switch(p: Parser, start: int) -> ast.Switch:
    p.take()
    operand, cases = p.operand(), list[ast.SwitchCase]()
    while not cases or p.sees("case"):
        at = p.offset()
        p.expect("case")
        values = p.separated(p.single, "case")
        p.expect("return")
        cases.append(ast.SwitchCase(values, p.single(), position=p.span(at)))
    p.expect("default", "return")
    return ast.Switch(operand, tuple(cases), p.single(), position=p.span(start))


def typeswitch(p: Parser, start: int) -> ast.Typeswitch:
    p.take()
    operand, cases = p.operand(), list[ast.TypeCase]()
    while not cases or p.sees("case"):
        cases.append(_type_case(p, "case"))
    return ast.Typeswitch(operand, tuple(cases), _type_case(p, "default"), position=p.span(start))


def try_catch(p: Parser, start: int) -> ast.TryCatch:
    p.take()
    body, catches = p.enclosed(), list[ast.Catch]()
    while not catches or p.sees("catch"):
        at = p.offset()
        p.expect("catch")
        catches.append(ast.Catch(p.separated(lambda: p.name_test(ELEMENT), "|"), p.enclosed(), position=p.span(at)))
    return ast.TryCatch(body, tuple(catches), position=p.span(start))


def _type_case(p: Parser, keyword: str) -> ast.TypeCase:
    start = p.offset()
    p.expect(keyword)
    variable = p.variable_name() if p.sees("$") else None
    if variable and keyword == "case":
        p.expect("as")
    matched = p.separated(lambda: types.sequence_type(p), "|") if keyword == "case" else ()
    p.expect("return")
    return ast.TypeCase(variable, matched, p.single(), position=p.span(start))
