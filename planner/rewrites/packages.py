"""What `pack` and `ship` share: a rule that runs on its trigger packed together with slices."""

import dataclasses
from collections.abc import Collection

from dqlang import ast
from dqlang.compiler.history.requirements import required_count
from dqlang.xdm.collations import CODEPOINT_URI
from planner.rewrites.editing import Editor, sequence, template
from planner.rewrites.forecast import Forecast
from planner.rewrites.sites import Refused, listed
from planner.rewrites.slice_keys import Lookups
from topology.model.application import ERRORS, Application, Rule
from topology.model.graph import error_queue, error_queues
from topology.model.reach import Reach


class Packing:
    """The rewriting of one rule. Everything generated stands before it, and reports errors where it does."""

    def __init__(self, application: Application, rule: Rule, at_hand: Collection[str], asked: Collection[str]) -> None:
        if handled := error_queues(application).intersection(rule.queues):
            raise Refused(f"{rule.name} handles the errors in {listed(handled)}")
        if rule.at_hand:
            raise Refused(f"{rule.name} has already been rewritten")
        self._application = application
        self._rule = rule
        self._errors = _error_queue(application, rule)
        self._moved = _with_named_slicing(rule)
        reach = Reach(application.program)
        if any(call.name in ("slice", "slicekey") and not call.arguments for call in reach.calls(self._moved.body)):
            raise Refused(f"{rule.name} uses its own slice in a function or a global variable")
        self.editor = Editor(application)
        self.lookups = Lookups(self.editor, reach, self._moved, at_hand, asked)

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
        """As slices tell keys apart: by code points, whatever the module's collation is."""
        prolog = self.editor.module_of(self._rule.declaration).declarations
        is_collated = any(isinstance(found, ast.Setter) and found.name == "default collation" for found in prolog)
        collation = f', "{CODEPOINT_URI}"' if is_collated else ""
        return self.expression(f"fn:distinct-values($keys{collation})", keys=keys)

    def slice(self, slicing: str, key: ast.Expr) -> ast.Expr:
        content = f'{{qs:pack(qs:slice($key, "{slicing}"))}}'
        return self.expression(f'<qs:slice slicing="{slicing}" key="{{qs:key($key)}}">{content}</qs:slice>', key=key)

    def contents(self, round: int) -> ast.Expr:
        """Of a package: the trigger, and the slices that are there after so many round trips.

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
        """A profile does not count it. A slice that keeps its last N messages is taken to have them."""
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
    """Off its slicing, a rule has no slice and no key of its own."""
    key = f'qs:slicekey("{rule.slicing}")'
    spelled_out = {(ast.QS, "slicekey"): key, (ast.QS, "slice"): f'qs:slice({key}, "{rule.slicing}")'}

    def name_slicing(node: ast.Node) -> ast.Node:
        if isinstance(node, ast.FunctionCall) and not node.arguments and node.name.expanded in spelled_out:
            return template(spelled_out[node.name.expanded], node.position)
        if isinstance(node, ast.FunctionRef) and node.arity == 0 and node.name.expanded in spelled_out:
            return template(f"function() {{ {spelled_out[node.name.expanded]} }}", node.position)
        return node

    return ast.map_children(rule.declaration, lambda child: ast.transform(child, name_slicing))
