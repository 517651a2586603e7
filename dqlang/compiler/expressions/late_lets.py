"""Moves a `let` into the branches that use it, so that a branch pays for, and fails on, only what it needs."""

from dataclasses import replace

from dqlang import ast
from dqlang.semantics.scopes import free_variables

_MAX_BRANCHES = 50


def with_late_lets(flwor: ast.Flwor) -> ast.Flwor:
    choice = flwor.result
    if not isinstance(choice, ast.IfExpr) or len(choice.branches) > _MAX_BRANCHES:
        return flwor
    branch, *others = choice.branches
    sides = [branch.result, replace(choice, branches=tuple(others)) if others else choice.otherwise]
    used_by = [free_variables(side) for side in sides]
    needed, rebound = free_variables(branch.condition), set[tuple[str, str]]()
    moved: list[list[ast.Clause]] = [[], []]
    clauses, kept = list(flwor.clauses), list[ast.Clause]()
    while clauses and isinstance(let := clauses[-1], ast.LetClause):
        name, inputs = let.variable.name.expanded, free_variables(clauses.pop())
        users = [index for index, used in enumerate(used_by) if name in used]
        # Copying a FLWOR into both sides could double the code at each level of nesting.
        is_copied = len(users) > 1 and any(isinstance(node, ast.Flwor) for node in ast.walk(let))
        if name in needed or not users or is_copied or rebound & {name, *inputs}:
            kept.insert(0, let)
            needed |= inputs
            rebound.add(name)
        else:
            for index in users:
                moved[index].insert(0, let)
                used_by[index] |= inputs
    if not any(moved):
        return flwor
    then, otherwise = (
        ast.Flwor(tuple(lets), side, position=side.position) if lets else side
        for lets, side in zip(moved, sides, strict=True)
    )
    result = ast.IfExpr((replace(branch, result=then),), otherwise, position=choice.position)
    return replace(flwor, clauses=(*clauses, *kept), result=result)
