"""The scoping rules of local variables and of the focus. They need no program, so they serve any tree."""

from collections.abc import Iterator, Mapping

from dqlang import ast, functions
from dqlang.errors import W3C_ERRORS
from dqlang.functions.traits import FocusUse
from dqlang.runtime.failures import DETAILS

VariableKey = tuple[str, str]
"""A variable's namespace and local name."""
Bindings = Mapping[VariableKey, ast.Name]
"""The local variables in scope, each as the name in the clause, parameter or case that binds it."""

_ERROR_VARIABLES = [ast.Name(W3C_ERRORS, detail, "err") for detail in DETAILS]
_BINDERS = frozenset(
    [
        ast.Flwor,
        ast.Quantified,
        ast.GroupByClause,
        ast.WindowClause,
        ast.InlineFunction,
        ast.FunctionDecl,
        ast.TypeCase,
        ast.Catch,
        ast.ViewDecl,
    ]
)


def bound_by(node: ast.Node) -> list[ast.Name]:
    """The variables that a clause or a part of one binds, or that a function, a case or a `catch` binds inside.

    A view binds the variables that stand alone in its positive atoms, in all of its atoms and behind them.
    """
    names: list[ast.Name | None] = []
    match node:
        case ast.ForClause(variable, at=at):
            names = [variable.name, at]
        case ast.LetClause(variable) | ast.GroupingKey(variable, ast.Expr()):
            names = [variable.name]
        case ast.CountClause(name) | ast.TypeCase(name):
            names = [name]
        case ast.WindowCondition():
            names = [node.item, node.at, node.previous, node.next]
        case ast.WindowClause():
            names = [node.variable.name, *bound_by(node.start), *(bound_by(node.end) if node.end else ())]
        case ast.GroupByClause(keys):
            names = [name for key in keys for name in bound_by(key)]
        case ast.InlineFunction(parameters) | ast.FunctionDecl(_, parameters):
            names = [parameter.name for parameter in parameters]
        case ast.ViewDecl(_, atoms):
            arguments = (argument for atom in atoms if not atom.is_negated for argument in atom.arguments)
            first: dict[VariableKey, ast.Name] = {}
            for name in filter(None, (argument.variable for argument in arguments)):
                first.setdefault(name.expanded, name)
            return list(first.values())
        case ast.Catch():
            return _ERROR_VARIABLES
    return [name for name in names if name]


def scoped_children(parent: ast.Node) -> Iterator[tuple[ast.Node, list[ast.Name]]]:
    """Each child, with the variables that come into scope at it and stay in scope to the end of the parent."""
    previous = bound_by(parent) if isinstance(parent, ast.ViewDecl) else []
    for child in ast.children(parent):
        match parent:
            case ast.Flwor() | ast.Quantified() | ast.GroupByClause() | ast.ViewDecl():
                yield child, previous
                previous = [] if isinstance(child, ast.Expr) else bound_by(child)
            case ast.WindowClause() if isinstance(child, ast.WindowCondition):
                yield child, bound_by(child)
            case ast.InlineFunction(body=body) | ast.FunctionDecl(body=body) if child is body:
                yield child, bound_by(parent)
            case ast.TypeCase(result=result) | ast.Catch(result=result) if child is result:
                yield child, bound_by(parent)
            case _:
                yield child, []


def walk_scoped(root: ast.Node) -> Iterator[tuple[ast.Node, Bindings]]:
    """Every node in the order of `ast.walk`, with the variables that are bound for it within `root`."""
    stack: list[tuple[ast.Node, Bindings]] = [(root, {})]
    while stack:
        node, bindings = stack.pop()
        yield node, bindings
        if type(node) in _BINDERS:
            inner = []
            for child, names in scoped_children(node):
                if names:
                    bindings = {**bindings, **{name.expanded: name for name in names}}
                inner.append((child, bindings))
            stack += inner[::-1]
        else:
            stack += [(child, bindings) for child in ast.children(node)[::-1]]


def referenced_variable(node: ast.Node) -> ast.Name | None:
    """The variable that a node refers to. A grouping key without a value refers to one, too."""
    if isinstance(node, ast.VariableRef):
        return node.name
    return node.variable.name if isinstance(node, ast.GroupingKey) and node.value is None else None


def free_variables(*roots: ast.Node) -> set[VariableKey]:
    """The variables that the nodes use and do not bind themselves."""
    return {
        name.expanded
        for root in roots
        for node, bindings in walk_scoped(root)
        if (name := referenced_variable(node)) and name.expanded not in bindings
    }


def focus_use(root: ast.Node) -> FocusUse:
    """The parts of its own focus that an expression uses. A step, a predicate or a function's body has another."""
    used, pending = FocusUse.NONE, [root]
    while pending:
        match node := pending.pop():
            case ast.Root():
                used |= FocusUse.ROOT
            case ast.ContextItem() | ast.Step():
                used |= FocusUse.ITEM
            case ast.Path(left) | ast.SimpleMap(left) | ast.Filter(left):
                pending.append(left)
            case ast.InlineFunction():
                pass
            case _:
                if isinstance(node, ast.Lookup) and node.base is None:
                    used |= FocusUse.ITEM
                elif builtin := functions.builtin_of(node):
                    used |= builtin.focus_use
                pending += ast.children(node)
    return used
