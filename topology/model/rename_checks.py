"""Checks the `formerly` clauses of queues and classes."""

from dqlang import ast
from dqlang.errors.codes import DUPLICATE_NAME, MISPLACED
from topology.model.application import ERRORS
from topology.model.declarations import RESERVED_NAME, Declarations


def check_former_names(declared: Declarations) -> None:
    """Reports each former name that does not tell where stored data goes."""
    successors: dict[str, str] = {}
    for declaration in declared.program.declarations:
        if isinstance(declaration, ast.QueueDecl | ast.ClassDecl):
            for former in declaration.formerly:
                if found := _problem(former.name, declaration.name, successors.get(former.name), declared):
                    declared.error(*found, former)
                successors.setdefault(former.name, declaration.name)


def _problem(old: str, new: str, rival: str | None, declared: Declarations) -> tuple[str, str] | None:
    """A code and a text. `rival` is the one that has claimed the former name before."""
    if old == new:
        return DUPLICATE_NAME, f"{new} cannot be formerly itself; `formerly` takes the name that it had before"
    if ERRORS in (old, new):
        return MISPLACED, f"{ERRORS} is built in, so it cannot be renamed, and no queue can be renamed to it"
    if RESERVED_NAME.fullmatch(old):
        return DUPLICATE_NAME, "demaq and names that start with demaq. are taken"
    if holder := declared.queues.get(old) or declared.classes.get(old):
        advice = "to use the name again, deploy the rename first, and then remove `formerly`"
        return DUPLICATE_NAME, f"{new} is formerly {old}, but there still is a {holder.keyword} {old}; {advice}"
    if rival == new:
        return DUPLICATE_NAME, f"the former name {old} is given twice"
    if rival:
        return DUPLICATE_NAME, f"both {rival} and {new} are formerly {old}, but only one can take over its messages"
    return None
