"""Finds the rules for the nodes of a document. Each node is visited once, and meets only the rules for its name."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from dqlang.errors import XQueryError
from dqlang.limits import out_of_time
from dqlang.runtime.failures import is_limit
from dqlang.schematron.running.validation import Validation
from dqlang.xdm import axes, nodes
from dqlang.xdm.axes import NodeTest
from dqlang.xdm.index import Feature
from dqlang.xdm.nodes import Attribute, Comment, Document, Element, Node, ProcessingInstruction, Text

Test = Callable[[Validation, Node], bool]
Check = Callable[[Validation, Node], None]
"""Evaluates some assertions, and reports their findings."""
_MAX_REMEMBERED = 5000
_MAX_REMEMBERED_CHARACTERS = 1000


class GuardedRule:
    """A guarded rule runs each of its guarded assertions only in a document that has one of that one's features."""

    def __init__(self, others: Check, guarded: Sequence[tuple[frozenset[Feature], Check]]) -> None:
        self._checks = [others, *(check for _, check in guarded)]
        self._places: dict[Feature, list[int]] = {}
        for place, (features, _) in enumerate(guarded, 1):
            for feature in features:
                self._places.setdefault(feature, []).append(place)
        self._features = frozenset(self._places)

    def run(self, validation: Validation, node: Node) -> None:
        checks = validation.guarded.get(self)
        if checks is None:
            present = self._features & validation.index.features
            places = {0}.union(*map(self._places.__getitem__, present))
            checks = validation.guarded[self] = [self._checks[place] for place in sorted(places)]
        for check in checks:
            check(validation, node)


class Candidate(NamedTuple):
    """A candidate is one alternative of a rule's context. A node that passes all its tests matches."""

    classes: frozenset[type]
    own: NodeTest
    parent: NodeTest | None
    by_name: Test | None
    """Gives the same for all elements of one name and prefix."""
    remainder: Test | None
    rule: Check

    def admits_name(self, validation: Validation, node: Node) -> bool:
        if type(node) not in self.classes or not self.own.matches(node):
            return False
        if self.parent and ((parent := nodes.parent(node)) is None or not self.parent.matches(parent)):
            return False
        return self.by_name is None or _holds(self.by_name, validation, node)


_Choices = list[tuple[int, list[tuple[Test | None, Check]]]]
"""The place of each pattern that may have a rule for a node, with the candidates that are left, in their order."""


class RuleDispatcher:
    """A dispatcher runs the patterns of one phase. It remembers the candidates for the names that it has met."""

    def __init__(self, patterns: Sequence[Sequence[Candidate]]) -> None:
        self._patterns = patterns
        self._classes = frozenset[type]().union(*(each.classes for pattern in patterns for each in pattern))
        names = {each.own.key: each.own for pattern in patterns for each in pattern if Attribute in each.classes}
        self._attribute_tests = [axes.ANY_NODE] if None in names else list(names.values())
        self._choices: dict[Hashable, _Choices] = {}

    def run(self, validation: Validation) -> None:
        known, budget = self._choices, validation.budget
        for naming, alike in self._groups(validation):
            choices = known.get(naming)
            if choices is None:
                choices = self._choose(validation, naming, alike[0])
            for validation.pattern, candidates in choices:
                for node in alike:
                    if budget.is_spent:
                        raise out_of_time()
                    validation.node, validation.assertion = node, None
                    for remainder, rule in candidates:
                        if remainder is None or _holds(remainder, validation, node):
                            rule(validation, node)
                            break

    def _groups(self, validation: Validation) -> Iterator[tuple[Hashable, Sequence[Node]]]:
        """Yields the nodes of the kinds that have rules, in groups that no test of names can tell apart."""
        document = validation.document()
        if Document in self._classes:
            yield Document, [document]
        yield from validation.index.by_naming.items()
        for test in self._attribute_tests:
            for element in validation.index.having(document.root, test.key) if test.key else document.root.iter("*"):
                for attribute in axes.attribute(element, test):
                    yield ("attribute", str(element.tag), getattr(attribute, "key", None), None), [attribute]
        if not self._classes.isdisjoint((Text, Comment, ProcessingInstruction)):
            for node in axes.descendant(document, axes.ANY_NODE):
                if type(node) is not Element:
                    parent = getattr(nodes.parent(node), "tag", None)
                    yield (nodes.kind(node), parent, getattr(node, "target", None), None), [node]

    def _choose(self, validation: Validation, naming: Hashable, node: Node) -> _Choices:
        validation.check_time()
        validation.assertion = None
        admitted = (
            [(each.remainder, each.rule) for each in pattern if each.admits_name(validation, node)]
            for pattern in self._patterns
        )
        choices = [(place, candidates) for place, candidates in enumerate(admitted) if candidates]
        if len(self._choices) >= _MAX_REMEMBERED:
            self._choices.clear()
        if len(str(naming)) <= _MAX_REMEMBERED_CHARACTERS:
            self._choices[naming] = choices
        return choices


def _holds(test: Test, validation: Validation, node: Node) -> bool:
    """As in XSLT, a node for which a context's predicate fails does not match."""
    try:
        return test(validation, node)
    except XQueryError as error:
        if is_limit(error):
            raise
        validation.depth = 0
        return False
