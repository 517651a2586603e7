"""Prints declarations. A `create` statement has its printer beside its parser, in `dqlang.syntax.statements`."""

from dqlang import ast
from dqlang.printer import types
from dqlang.printer.expressions import Printer
from dqlang.syntax.layout import hanging, indented, quoted, words
from dqlang.syntax.statements import STATEMENTS


def declaration(printer: Printer, node: ast.Declaration) -> str:
    if isinstance(node, ast.Statement):
        return f"{STATEMENTS[node.keyword].print(printer, node)};"
    if isinstance(node, ast.Import):
        return f"import {quoted(node.path)};"
    return f"declare {_prolog(printer, node)};"


def _prolog(printer: Printer, node: ast.Declaration) -> str:
    match node:
        case ast.NamespaceDecl(prefix, uri):
            return f"namespace {prefix} = {quoted(uri)}"
        case ast.DefaultNamespaceDecl(kind, uri):
            return f"default {kind} namespace {quoted(uri)}"
        case ast.Setter("base-uri" | "default collation" as setting, values):
            return f"{setting} {quoted(values[0])}"
        case ast.Setter(setting, values):
            return words(setting, setting == "default order" and "empty", ", ".join(values))
        case ast.DecimalFormatDecl(name, properties):
            head = f"decimal-format {types.name(name)}" if name else "default decimal-format"
            return words(head, *(f"{key} = {quoted(value)}" for key, value in properties))
        case ast.OptionDecl():
            return f"option {types.name(node.name)} {quoted(node.value)}"
        case ast.ContextItemDecl():
            return words("context item", node.type and f"as {types.item_type(node.type)}", _value(printer, node))
        case ast.VariableDecl():
            variable = types.variable(ast.Variable(node.name, node.type))
            return words(types.annotations(node.annotations), "variable", variable, _value(printer, node))
    assert isinstance(node, ast.FunctionDecl)
    return words(
        types.annotations(node.annotations),
        node.updating and "updating",
        f"function {types.name(node.name)}({', '.join(map(types.variable, node.parameters))})",
        types.declared(node.returns),
        f"{{\n{indented(printer.expression(node.body))}\n}}" if node.body else "external",
    )


def _value(printer: Printer, node: ast.VariableDecl | ast.ContextItemDecl) -> str:
    return words(node.external and "external", node.value and hanging(":=", printer.single(node.value)))
