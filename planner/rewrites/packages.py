"""Rewrites a rule to run on a package of its trigger and some slices, for both `pack` and `ship`."""

import dataclasses
from collections.abc import Collection

from dqlang import ast
from dqlang.compiler.history.requirements import required_count
from dqlang.functions.traits import OWN_SLICING, Dependency
from dqlang.semantics.effects import builtin_use
from dqlang.xdm.collations import CODEPOINT_URI
from planner.rewrites.editing import Editor, sequence, template
from planner.rewrites.forecast import Forecast
from planner.rewrites.sites import Refused, listed
from planner.rewrites.slice_keys import Lookups
from topology.keys.terms import with_named_slicing
from topology.model.application import ERRORS, Application, Rule
from topology.model.graph import error_queue, error_queues


class Packing:
    """Rewrites one rule. Each generated declaration stands before the rule, and has the rule's error queue."""

    def __init__(self, application: Application, rule: Rule, at_hand: Collection[str], asked: Collection[str]) -> None:
        if handled := error_queues(application).intersection(rule.queues):
            raise Refused(f"{rule.name} handles the errors in {listed(handled)}")
        if rule.at_hand:
            raise Refused(f"{rule.name} has already been rewritten")
        self._application = application
        self._rule = rule
        self._errors = _error_queue(application, rule)
        self._moved = _with_named_slicing(rule)
        uses = application.effects.builtin_uses(self._moved.body, Dependency.KEYS)
        if any(use.builtin.names == OWN_SLICING for use in uses):
            raise Refused(f"{rule.name} uses its own slice in a function or a global variable")
        self.editor = Editor(application)
        self.lookups = Lookups(self.editor, application.effects, self._moved, at_hand, asked)

    def declare(self, declaration: ast.Declaration) -> None:
        self.editor.insert(self._rule.declaration, dataclasses.replace(declaration, position=self._moved.position))

    def queue(self, role: str, unpacks: Collection[str] = ()) -> str:
        name = self.editor.fresh(self._rule.name, role)
        self.declare(ast.QueueDecl(name, ast.QueueKind.BASIC, False, unpacks=tuple(map(ast.Ref, sorted(unpacks)))))
        return name

    def rule(self, role: str, target: str, body: ast.Expr) -> str:
        name = self.editor.fresh(self._rule.name, role)
        self.declare(ast.RuleDecl(name, ast.Ref(target), self._errors, body))
        return name

    def expression(self, text: str, **holes: ast.Expr) -> ast.Expr:
        return template(text, self._moved.position, **holes)

    def distinct(self, keys: ast.Expr) -> ast.Expr:
        """The distinct keys. Slices compare keys by code points, whatever the module's collation is."""
        prolog = self.editor.module_of(self._rule.declaration).declarations
        is_collated = any(isinstance(found, ast.Setter) and found.name == "default collation" for found in prolog)
        collation = f', "{CODEPOINT_URI}"' if is_collated else ""
        return self.expression(f"fn:distinct-values($keys{collation})", keys=keys)

    def slice(self, slicing: str, key: ast.Expr) -> ast.Expr:
        content = f'{{qs:pack(qs:slice($key, "{slicing}"))}}'
        return self.expression(f'<qs:slice slicing="{slicing}" key="{{qs:key($key)}}">{content}</qs:slice>', key=key)

    def contents(self, round: int) -> ast.Expr:
        """The contents of a package: the trigger, and the slices that are there after so many round trips.

        Those at hand are looked up just as the rule does it, which lets the locality check prove the same keys.
        """
        each = self.expression("$qs:key")
        fetched = (
            self.expression(
                "for $qs:key in $keys return $slice", keys=self.distinct(keys), slice=self.slice(name, each)
            )
            for name, keys in self.lookups.fetched(round).items()
        )
        trigger = self.expression("<qs:trigger>{qs:pack(qs:message())}</qs:trigger>")
        return sequence([trigger, *self.lookups.own(self.slice).values(), *fetched])

    def slice_length(self, slicing: str) -> int:
        """Estimates the number of messages in a slice: N if it keeps its last N, and otherwise one."""
        condition = self._application.slicings[slicing].declaration.require
        return (required_count(condition) if condition else None) or 1

    def slice_size(self, slicing: str, forecast: Forecast) -> float:
        return self.slice_length(slicing) * max(map(forecast.size, self._application.slicings[slicing].queues))

    def finish(self, queue: str, forecast: Forecast) -> ast.Program:
        """Puts the user's rule on the queue of finished packages."""
        rule = self._rule
        self.editor.replace(
            rule.declaration, dataclasses.replace(self._moved, target=ast.Ref(queue), errorqueue=self._errors)
        )
        for source in rule.queues:
            forecast.move(rule.name, source, queue, forecast.share(source, rule.queues))
        return self.editor.program()


def _error_queue(application: Application, rule: Rule) -> ast.Ref | None:
    name, *others = {error_queue(application.queues[queue], rule) for queue in rule.queues}
    if others:
        raise Refused(f"the errors of {rule.name} go to {listed([name, *others])}, depending on its trigger")
    return None if name == ERRORS else ast.Ref(name)


def _with_named_slicing(rule: Rule) -> ast.RuleDecl:
    """The rule with its slicing named in each call that means its own, so that it can be moved to a queue."""

    def name_slicing(node: ast.Node) -> ast.Node:
        if not (rule.slicing and (use := builtin_use(node)) and use.builtin.names == OWN_SLICING):
            return node
        call = with_named_slicing(use.builtin, rule.slicing)
        named = call if isinstance(node, ast.FunctionCall) else ast.InlineFunction((), None, call)
        return ast.transform(named, lambda part: dataclasses.replace(part, position=node.position))

    return ast.map_children(rule.declaration, lambda child: ast.transform(child, name_slicing))
