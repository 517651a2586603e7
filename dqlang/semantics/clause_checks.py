"""Finds the errors of a relation or of a view's clause that show without a look at other tables."""

from collections.abc import Iterable, Iterator

from dqlang import ast
from dqlang.errors import Diagnostics, alternatives, suggestion
from dqlang.errors.codes import BAD_SETTING, DUPLICATE_NAME, MISPLACED, TYPE_MISMATCH, UNSAFE_VARIABLE
from dqlang.functions.traits import Dependency
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.results import is_partial
from dqlang.semantics.scopes import bound_by, focus_use
from dqlang.semantics.tables import AggregateFunction
from dqlang.tables.schema import Column, ColumnType
from dqlang.xdm.atomic import ATOMIC_TYPES
from dqlang.xdm.collations import CODEPOINT_URI

MAX_COLUMNS = 1000
MAX_ATOMS = 100

_OF_OWN_MESSAGE = Dependency.MESSAGE | Dependency.TIMESTAMP
_TYPES = frozenset(ColumnType)


def declared_column(node: ast.ColumnDecl) -> Column | None:
    """The column as it is declared, or `None` if it has no type, or one that no column can have."""
    match node.type:
        case ast.SequenceType(ast.AtomicType(ast.Name(ast.XS, local)), "" | "?" as mark) if f"xs:{local}" in _TYPES:
            return Column(node.name, ColumnType(f"xs:{local}"), mark == "?")
    return None


def aggregate_of(node: ast.Node | None) -> AggregateFunction | None:
    """The function that a node calls, if that is one which aggregates in a head."""
    if node and ast.is_call(node, ast.FN, *AggregateFunction) and not is_partial(node):
        return AggregateFunction(node.name.local)
    return None


class ClauseChecker:
    """Checks one `create relation` or `create view` statement at a time."""

    def __init__(self, effects: EffectAnalysis, diagnostics: Diagnostics) -> None:
        self._effects = effects
        self._symbols = effects.symbols
        self._diagnostics = diagnostics

    def check_relation(self, relation: ast.RelationDecl) -> None:
        self._check_columns(relation, names_count=True)
        for column in relation.columns:
            if column.value and not relation.source:
                problem = f"clients give the rows of {relation.name}, so no column has `:=`; is `from QUEUE` missing?"
                self._error(MISPLACED, problem, column)
            elif relation.source and not column.value:
                problem = f"the column {column.name} needs `:= EXPRESSION`, which takes its value from a message"
                self._error(MISPLACED, problem, column)
        source = relation.source.name if relation.source else None
        for use in self._effects.builtin_uses(relation, Dependency.EVALUATION & ~_OF_OWN_MESSAGE):
            names = use.builtin.names
            is_own_key = (
                use.builtin.depends == Dependency.KEYS and names and (names.place is None or use.name == source)
            )
            if not (is_own_key and source in self._symbols.slicings):
                problem = f"{use.builtin.name} cannot be used in the relation {relation.name}"
                self._error(MISPLACED, f"{problem}, which sees one message alone", use.node)

    def check_clause(self, view: ast.ViewDecl, *, is_first: bool, is_alone: bool) -> None:
        self._check_columns(view, names_count=is_first)
        if len(view.atoms) > MAX_ATOMS:
            self._error(BAD_SETTING, f"a clause has at most {MAX_ATOMS} atoms", view.atoms[MAX_ATOMS])
        self._check_bindings(view)
        self._check_safety(view)
        for column in view.columns:
            self._check_aggregates(column, view, is_alone=is_alone)
        self._check_inputs(view)

    def _check_inputs(self, view: ast.ViewDecl) -> None:
        """A view depends on nothing but its atoms and global variables."""
        uses = list(self._effects.builtin_uses(view, Dependency.EVALUATION))
        for builtin, node in uses:
            problem = f"{builtin.name} cannot be used in the view {view.name}, which depends on its atoms alone"
            advice = "; join a relation that holds the time" if Dependency.CLOCK in builtin.depends else ""
            self._error(MISPLACED, problem + advice, node)
        for expression in () if uses else filter(focus_use, _expressions(view)):
            name = ast.bare_name(expression)
            advice = f'; write ${name} for a variable, or "{name}" for a string' if name else ""
            advice = "; count() counts the matches" if aggregate_of(expression) is AggregateFunction.COUNT else advice
            self._error(MISPLACED, f"a view has no context item{advice}", expression)
        for setting in self._symbols.settings(self._symbols.module_of(view)):
            if (
                isinstance(setting, ast.Setter)
                and setting.name == "default collation"
                and setting.values != (CODEPOINT_URI,)
            ):
                problem = "views compare strings by code points; declare them in a file without a default collation"
                self._error(MISPLACED, problem, setting)

    def _check_columns(self, table: ast.TableDecl, *, names_count: bool) -> None:
        if len(table.columns) > MAX_COLUMNS:
            self._error(BAD_SETTING, f"a {table.keyword} has at most {MAX_COLUMNS} columns", table.columns[MAX_COLUMNS])
        seen = set()
        for column in table.columns:
            if names_count and column.name in seen:
                self._error(DUPLICATE_NAME, f"{table.name} has two columns named {column.name}", column)
            elif names_count and column.name == "xmlns":
                self._error(MISPLACED, "no column can be named xmlns, since no attribute can", column)
            seen.add(column.name)
            if column.type and not declared_column(column) and not _is_unknown_type(column.type):
                problem = f"the type of a column is {alternatives(ColumnType)}, with ? if it may be empty"
                self._error(TYPE_MISMATCH, problem, column.type)

    def _check_bindings(self, view: ast.ViewDecl) -> None:
        in_atoms = [name for atom in view.atoms for argument in atom.arguments if (name := argument.variable)]
        for name in in_atoms:
            if name.expanded in self._symbols.variables:
                problem = f"${name} is a global variable; rename this one, or write (${name}) to compare with that"
                self._error(DUPLICATE_NAME, problem, name)
        bound = {name.expanded for name in bound_by(view)}
        for variable in (clause.variable for clause in view.conditions if isinstance(clause, ast.LetClause)):
            if variable.name.expanded in self._symbols.variables:
                self._error(DUPLICATE_NAME, f"${variable.name} is a global variable; rename this one", variable)
            elif variable.name.expanded in bound:
                self._error(DUPLICATE_NAME, f"${variable.name} is bound already; compare it with `where`", variable)
            bound.add(variable.name.expanded)

    def _check_safety(self, view: ast.ViewDecl) -> None:
        unbound = [node for node, symbol in self._symbols.references(view) if symbol is None]
        if not unbound:
            return
        program = self._symbols.tree
        assert isinstance(program, ast.Program)
        lets = {clause.variable.name.expanded for clause in view.conditions if isinstance(clause, ast.LetClause)}
        atom_of = {id(node): atom for atom in view.atoms for node in ast.walk(atom)}
        known = [f"${local}" for _, local in (*(name.expanded for name in bound_by(view)), *lets)]
        for node in unbound:
            if not isinstance(node, ast.VariableRef) or program.may_declare("variable", node.name.local):
                continue
            name, atom = f"${node.name}", atom_of.get(id(node))
            if node.name.expanded in lets and atom:
                reason = "it comes from a `let`, and an atom uses only the variables of positive atoms and global ones"
            elif node.name.expanded in lets:
                reason = "it is used before its `let`"
            else:
                reason = "it stands alone in no positive atom, and no `let` binds it"
                similar = suggestion(name, [*known, *(f"${local}" for _, local in self._symbols.variables)])
                reason += "; write _ for any value" if atom and atom.is_negated else similar
            self._error(UNSAFE_VARIABLE, f"the variable {name} is unsafe: {reason}", node)

    def _check_aggregates(self, column: ast.ColumnDecl, view: ast.ViewDecl, *, is_alone: bool) -> None:
        for node in ast.walk(column):
            if not (function := aggregate_of(node)):
                continue
            assert isinstance(node, ast.FunctionCall)
            if node is not column.value:
                problem = (
                    f"{function}() aggregates only as the whole value of a column; compute with it in another view"
                )
                self._error(MISPLACED, f"{problem}, or use `let` for the {function} within one match", node)
            elif node.arity > 1:
                self._error(MISPLACED, f"the aggregate {function}() takes one argument", node)
            elif not is_alone:
                problem = f"{view.name} has several clauses, so it cannot aggregate; unite them in another view"
                self._error(MISPLACED, problem, node)

    def _error(self, code: str, problem: str, node: ast.Node) -> None:
        self._diagnostics.error(code, problem, node.position)


def _expressions(view: ast.ViewDecl) -> Iterator[ast.Expr]:
    holders: Iterable[ast.Node] = (*(a for atom in view.atoms for a in atom.arguments), *view.conditions, *view.columns)
    return (child for holder in holders for child in ast.children(holder) if isinstance(child, ast.Expr))


def _is_unknown_type(written: ast.SequenceType) -> bool:
    """Such a type has an error of its own, as it would anywhere."""
    item = written.item
    return isinstance(item, ast.AtomicType) and (item.name.uri != ast.XS or item.name.local not in ATOMIC_TYPES)
