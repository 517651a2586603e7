"""Makes the gateway of `demaq up` follow the lists of callers beside the source, as that of `demaq run` does."""

from pathlib import Path

from dqlang import ast
from dqlang.syntax.files import load
from topology.interfaces.callers.lists import is_caller_list
from topology.interfaces.registry import Configured
from topology.plans.folder import PlanFolder


def link_caller_lists(app: Path, plan: PlanFolder) -> None:
    """Replaces the plan's copies by links. With a copy, a caller who is struck from the list would stay admitted."""
    originals = _lists(load(app))
    for owner, copy in _lists(plan.application.program).items():
        if owner in originals:
            copy.unlink(missing_ok=True)
            copy.symlink_to(originals[owner].absolute())


def _lists(program: ast.Program) -> dict[tuple[str, str], Path]:
    """The lists that literals name by relative paths, by the keyword and the name of their queue or service."""
    return {
        (owner.keyword, owner.name): Path(module.file).parent / name
        for module in program.modules
        for owner in module.declarations
        if isinstance(owner, Configured)
        for option in owner.options
        if option.name == "callers" and isinstance(option.value, ast.Literal)
        if not (is_caller_list(name := str(option.value.value)) or Path(name).is_absolute())
    }
