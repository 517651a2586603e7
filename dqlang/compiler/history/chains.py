"""Takes an expression apart into a head and a chain of links, each of which works on the items of the one before."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dqlang import ast
from dqlang.compiler.history.nodes import HistoryEdge
from dqlang.semantics.results import AtomicResults, is_positional, stays_in_tree, uses_position
from dqlang.semantics.scopes import focus_use

Link = ast.Path | ast.SimpleMap | ast.Filter | ast.Flwor


def unlinked(node: ast.Expr) -> tuple[ast.Expr, list[Link]]:
    """Returns the head and the links, innermost first."""
    links: list[Link] = []
    while True:
        match node:
            case ast.Path(left) | ast.SimpleMap(left) | ast.Filter(left) | ast.Flwor((ast.ForClause(source=left), *_)):
                links.append(node)
                node = left
            case _:
                return node, links[::-1]


def linked(head: ast.Expr, links: Iterable[Link]) -> ast.Expr:
    """Puts the links behind another head."""
    for link in links:
        if isinstance(link, ast.Flwor):
            assert isinstance(link.clauses[0], ast.ForClause)
            head = replace(link, clauses=(replace(link.clauses[0], source=head), *link.clauses[1:]))
        else:
            head = replace(link, base=head) if isinstance(link, ast.Filter) else replace(link, left=head)
    return head


def step_links(steps: Iterable[ast.Step]) -> list[Link]:
    return [ast.Path(ast.ContextItem(), step, position=step.position) for step in steps]


def edge_selected_by(predicate: ast.Expr) -> HistoryEdge | None:
    """Recognizes `[1]` and `[last()]`."""
    if predicate == ast.Literal(1):
        return HistoryEdge.FIRST
    return HistoryEdge.LAST if ast.is_call(predicate, ast.FN, "last", arity=0) else None


def are_itemwise(links: Sequence[Link], atomic: AtomicResults) -> bool:
    """Whether the links treat each message by itself, so that their result is that of one message after the other.

    `/` sorts its nodes and drops repeated ones, so it must give atomic values, or nodes of the message itself.
    """
    is_inside = True
    for link in links:
        if not isinstance(link, ast.Filter):
            is_inside = is_inside and not isinstance(link, ast.Flwor) and stays_in_tree(link.right)
        if not _is_itemwise(link) or (isinstance(link, ast.Path) and not (is_inside or link.right in atomic)):
            return False
    return True


def _is_itemwise(link: Link) -> bool:
    if isinstance(link, ast.Filter):
        return not is_positional(link.predicate)
    if not isinstance(link, ast.Flwor):
        return not uses_position(link.right)
    first, *others = link.clauses
    if not isinstance(first, ast.ForClause) or first.at or first.allowing_empty:
        return False
    is_simple = all(isinstance(each, ast.ForClause | ast.LetClause | ast.WhereClause) for each in others)
    return is_simple and not any(map(focus_use, (*others, link.result)))


def leading_equality(links: Sequence[Link]) -> tuple[list[Link], ast.Comparison] | None:
    """Returns the steps up to the first predicate, and the test for equality that this predicate starts with."""
    steps: list[Link] = []
    for link in links:
        if isinstance(link, ast.Path) and isinstance(link.right, ast.Step):
            steps.append(replace(link, right=replace(link.right, predicates=())))
            predicates = link.right.predicates
        elif isinstance(link, ast.Filter):
            predicates = (link.predicate,)
        else:
            break
        if predicates:
            test = predicates[0]
            while isinstance(test, ast.Logical) and test.operator == "and":
                test = test.operands[0]
            if isinstance(test, ast.Comparison) and test.operator in ("=", "eq") and not is_positional(predicates[0]):
                return steps, test
            break
    return None
