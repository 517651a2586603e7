"""The syntax of `create relation`, `create view` and `create service`, in both directions."""

from itertools import groupby

from dqlang import ast
from dqlang.syntax import flwor, paths, settings, types
from dqlang.syntax.layout import bracketed, hanging, lines, words
from dqlang.syntax.parser import Parser
from dqlang.syntax.scanner import NAME_PATTERN, TokenKind
from dqlang.syntax.settings import ExpressionPrinter
from dqlang.syntax.updates import reference

_ACCESSES = ("read", "write")
_ARGUMENT_ENDS = (",", ")")


def relation(p: Parser, start: int) -> ast.RelationDecl:
    name = p.ncname("the relation's name")
    _refuse_no_columns(p)
    columns, source, each = p.listed(lambda: _column(p)), None, None
    if p.accept("from"):
        source = reference(p, "a queue or a slicing")
        each = p.single() if p.accept("each") else None
    elif p.sees("each"):
        raise p.error("`each` needs `from QUEUE` or `from SLICING` before it")
    return ast.RelationDecl(name, columns, source, each, position=p.span(start))


def _column(p: Parser) -> ast.ColumnDecl:
    start, name = p.offset(), p.ncname("a column's name")
    if not p.sees("as"):
        raise p.expected(f"`as` and the type of the column {name}, such as xs:string")
    declared = types.declared_type(p)
    return ast.ColumnDecl(name, declared, p.single() if p.accept(":=") else None, position=p.span(start))


def _refuse_no_columns(p: Parser) -> None:
    if p.sees("(", ")"):
        raise p.error("a relation or a view needs at least one column")


def print_relation(printer: ExpressionPrinter, declared: ast.RelationDecl) -> str:
    return words(
        f"create relation {declared.name}{_print_columns(printer, declared.columns)}",
        declared.source and f"from {declared.source.name}",
        declared.each and hanging("each", printer.single(declared.each)),
    )


def _print_columns(printer: ExpressionPrinter, columns: tuple[ast.ColumnDecl, ...]) -> str:
    def column(node: ast.ColumnDecl) -> str:
        if not node.type and node.value == ast.VariableRef(ast.Name("", node.name)):
            return f"${node.name}"
        head = words(node.name, printer.declared_type(node.type))
        return hanging(f"{head} :=", printer.single(node.value)) if node.value else head

    return bracketed("(", lines(map(column, columns), ","), ")")


def view(p: Parser, start: int) -> ast.ViewDecl:
    name = p.ncname("the view's name")
    _refuse_no_columns(p)
    head = p.listed(lambda: _head_column(p))
    if not (p.text.startswith(":-", p.offset()) and p.accept(":", "-")):
        raise p.expected("`:-`")
    atoms, conditions = p.separated(lambda: _atom(p)), list[ast.LetClause | ast.WhereClause]()
    while p.peek().text in ("let", "where"):
        at = p.offset()
        if p.take().text == "let":
            conditions += p.separated(lambda: flwor.let_binding(p))
        else:
            conditions.append(ast.WhereClause(p.single(), position=p.span(at)))
    if p.sees("and"):
        raise p.error("atoms are separated by commas")
    if p.sees(","):
        raise p.error("atoms stand before `let` and `where`, and conditions are joined with `and`")
    return ast.ViewDecl(name, atoms, tuple(conditions), head, position=p.span(start))


def _head_column(p: Parser) -> ast.ColumnDecl:
    start = p.offset()
    if p.sees("$"):
        variable = paths.variable_reference(p)
        if p.peek().text not in _ARGUMENT_ENDS and not p.text.startswith(":-", p.offset()):
            raise p.expected("`,` or `)`, since any other column is written `NAME [as TYPE] := EXPRESSION`")
        return ast.ColumnDecl(variable.name.local, None, variable, position=p.span(start))
    name, declared = p.ncname("a variable, or `NAME := EXPRESSION`"), types.declared_type(p)
    if not p.accept(":="):
        raise p.error("a column of a view is written `$variable` or `NAME [as TYPE] := EXPRESSION`", start)
    return ast.ColumnDecl(name, declared, p.single(), position=p.span(start))


def _atom(p: Parser) -> ast.Atom:
    start = p.offset()
    if p.sees("$"):
        raise p.error("expected the name of a relation or a view; a condition is written `where …`, without a comma")
    if p.sees("!") or (p.sees("not", "(") and _is_table_call(p, 2)):
        raise p.error("an atom is negated as in `not NAME(…)`, without parentheses around it")
    is_negated = p.peek(1).text != "(" and p.accept("not")
    table = reference(p, "a relation or a view")
    arguments = p.listed(lambda: _argument(p))
    for argument in arguments:
        if (argument.column is None) != (arguments[0].column is None):
            assert argument.position
            raise p.error("either all arguments of an atom name their column, or none", p.offset_of(argument.position))
    return ast.Atom(table, arguments, is_negated, position=p.span(start))


def _is_table_call(p: Parser, ahead: int) -> bool:
    """Whether a name and `(` stand there that are no call of a built-in function, which is in lower case."""
    return p.peek(ahead).text[:1].isupper() and p.peek(ahead + 1).text == "(" and ":" not in p.peek(ahead).text


def _argument(p: Parser) -> ast.AtomArgument:
    first, column = p.peek(), None
    if NAME_PATTERN.fullmatch(first.text) and p.peek(1).text == ":":
        column = p.take().text
        p.take()
    elif first.kind is TokenKind.NAME and p.peek(1).text in ("=", ":="):
        raise p.error(f"an argument names its column with a colon: `{first.text}: …`", p.peek(1).start)
    elif first.kind is TokenKind.NAME and ":" in first.text and p.peek(1).text in _ARGUMENT_ENDS:
        raise p.error(f"white space follows the colon behind a column: `{first.text.replace(':', ': ')}`")
    if p.sees("_") and p.peek(1).text in _ARGUMENT_ENDS:
        p.take()
        return ast.AtomArgument(None, column, position=p.span(first.start))
    starts_with_variable, value = p.sees("$"), p.single()
    stands_alone = starts_with_variable and isinstance(value, ast.VariableRef)
    return ast.AtomArgument(value, column, stands_alone, position=p.span(first.start))


def print_view(printer: ExpressionPrinter, declared: ast.ViewDecl) -> str:
    atoms = lines((print_atom(printer, atom) for atom in declared.atoms), ",")
    head = f"create view {declared.name}{_print_columns(printer, declared.columns)} :-"
    return hanging(head, lines([atoms, *map(printer.clause, declared.conditions)]))


def print_atom(printer: ExpressionPrinter, atom: ast.Atom) -> str:
    def argument(node: ast.AtomArgument) -> str:
        text = printer.single(node.value) if node.value else "_"
        is_ambiguous = isinstance(node.value, ast.VariableRef | ast.Step) and not node.stands_alone
        return words(node.column and f"{node.column}:", f"({text})" if is_ambiguous else text)

    arguments = bracketed("(", lines(map(argument, atom.arguments), ","), ")")
    return words(atom.is_negated and "not", atom.table.name + arguments)


def service(p: Parser, start: int) -> ast.ServiceDecl:
    name, tables, options = p.ncname("the service's name"), list[ast.ServedTable](), list[ast.Option]()
    while not tables or p.peek().text in _ACCESSES:
        tables += _served_tables(p, is_writable=p.choice(*_ACCESSES) == "write")
        options += settings.options(p, _ACCESSES)
    return ast.ServiceDecl(name, tuple(tables), tuple(options), position=p.span(start))


def _served_tables(p: Parser, *, is_writable: bool) -> tuple[ast.ServedTable, ...]:
    def served() -> ast.ServedTable:
        start, table = p.offset(), reference(p, "a relation or a view")
        owner = reference(p, "a column") if p.accept("by") else None
        return ast.ServedTable(table, is_writable, owner, position=p.span(start))

    return p.separated(served)


def print_service(printer: ExpressionPrinter, declared: ast.ServiceDecl) -> str:
    parts = []
    for is_writable, tables in groupby(declared.tables, lambda served: served.is_writable):
        names = (words(served.table.name, served.owner and f"by {served.owner.name}") for served in tables)
        parts.append(f"{_ACCESSES[is_writable]} {', '.join(names)}")
    parts += settings.print_options(printer, declared.options)
    return hanging(f"create service {declared.name}", lines(parts))
