"""Path conditions: the facts that hold at an update, by which two updates can be shown never to happen together."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from dqlang import ast
from topology.keys.focus import only_items
from topology.keys.terms import TRIGGER, is_single, plain_steps, split_path, step_name

Fact = tuple[Hashable, Hashable]
"""A question that has one answer for each trigger, and that answer."""
_ROOT_NAME = "the name of the root element"


class Conditions(NamedTuple):
    """The path conditions of one place in a rule: the branches that lead there, and what these imply."""

    branches: tuple[Fact, ...] = ()
    """The branch taken at each choice that the rule makes only once. The numbers mean nothing in another rule."""
    facts: tuple[Fact, ...] = ()
    """Facts about the trigger, which hold in all of its rules."""
    is_repeated: bool = False
    """Whether the place is in a loop, so that one run of the rule may take several branches of a choice."""

    def in_branch(self, choice: int, number: int) -> "Conditions":
        return self if self.is_repeated else self._replace(branches=(*self.branches, (choice, number)))

    def given(self, condition: ast.Expr) -> "Conditions":
        return self._replace(facts=(*self.facts, *_implied_by(only_items(condition))))

    def for_each(self, source: ast.Expr, allowing_empty: bool) -> "Conditions":
        known = self if allowing_empty else self._replace(facts=(*self.facts, *_implied_by_items(source)))
        return known if is_single(source) else known.repeated()

    def repeated(self) -> "Conditions":
        return self._replace(is_repeated=True)

    def under_any_collation(self) -> "Conditions":
        """Drops the facts about texts, since under a collation a text may equal two different literals."""
        return self._replace(facts=tuple(fact for fact in self.facts if fact[0] == _ROOT_NAME))


def _implied_by(condition: ast.Expr) -> Iterator[Fact]:
    match condition:
        case ast.Logical("and", operands):
            for operand in operands:
                yield from _implied_by(operand)
        case ast.Comparison("=" | "eq" as operator, path, ast.Literal(str(text))):
            yield from _implied_by_items(path)
            if plain_steps(path) and (operator == "eq" or is_single(path)):
                yield path, text
        case ast.FunctionCall(ast.Name(ast.FN, "exists"), (items,)) | items:
            yield from _implied_by_items(items)


def _implied_by_items(term: ast.Expr) -> Iterator[Fact]:
    """The facts that follow if the term has an item."""
    start, steps = split_path(term)
    if start == TRIGGER and steps and steps[0].axis == "child" and (name := step_name(steps[0])):
        yield _ROOT_NAME, name
