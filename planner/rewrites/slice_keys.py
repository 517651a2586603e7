"""Derives from a rule the expression that lists the keys it will look up (the paper's 5.1.3 and Figure 4).

The paper's set D holds the variables that depend on a slice. Here each variable has a level instead: the number of
round trips after which its value is known. D, in round n, is the variables of a level above n. So a key may depend
on an earlier lookup, even in the same slicing.

The derived expression may list more keys than the rule uses, never fewer, and it never fails.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from dqlang import ast, functions
from dqlang.functions.traits import Dependency
from dqlang.printer import print_expression
from dqlang.semantics.effects import EffectAnalysis, builtin_use, node_effects
from dqlang.semantics.scopes import VariableKey, bound_by, free_variables
from planner.rewrites.editing import Editor, sequence, template
from planner.rewrites.guards import guarded, tolerant, tolerant_clause
from planner.rewrites.sites import Refused

_NOTHING = ast.SequenceExpr()
_FOCUS = ("", ".")


class _Need(NamedTuple):
    """The round trips and the variables that it takes to compute a value."""

    level: float = 0
    hidden_in: frozenset[int] = frozenset()
    """The ids of the enclosing expressions whose variables it uses, and that the derived expression leaves out."""


_Scope = Mapping[VariableKey, _Need]
Leaf = Callable[[str, ast.Expr], ast.Expr]
"""Builds the expression that takes the place of a lookup, given its slicing and its key."""


def _key_itself(slicing: str, key: ast.Expr) -> ast.Expr:
    return template("fn:data($key) ! qs:key(.)", key=key)


class _Found(NamedTuple):
    need: _Need
    keys: ast.Expr = _NOTHING


class Lookups:
    """The slice lookups of one rule, whose body names the slicing in each."""

    def __init__(
        self,
        editor: Editor,
        effects: EffectAnalysis,
        rule: ast.RuleDecl,
        at_hand: Collection[str],
        asked: Collection[str],
    ) -> None:
        """The slicings `at_hand` can be read at once, those `asked` after a round trip, and the others not at all."""
        self.editor, self.effects, self.rule = editor, effects, rule
        self.at_hand, self.asked = at_hand, asked
        self.levels: defaultdict[str, set[int]] = defaultdict(set)
        """For each of those slicings, after how many round trips the slices of its lookups are there."""
        self._helpers: dict[ast.FunctionDecl, str] = {}
        _Derivation(self, 0, "", range(0), _key_itself).visit(rule.body, {})

    @property
    def rounds(self) -> int:
        return max((level for levels in self.levels.values() for level in levels), default=0)

    def own(self, leaf: Leaf) -> dict[str, ast.Expr]:
        """By slicing, a `leaf` for each slice that is there with no round trip."""
        return self._keys(0, range(1), leaf)

    def fetched(self, round: int) -> dict[str, ast.Expr]:
        """By slicing, the keys of the slices that so many round trips have brought."""
        return self._keys(round, range(1, round + 1))

    def wanted(self, round: int) -> dict[str, ast.Expr]:
        """By slicing, the keys to ask for next."""
        return self._keys(round, range(round + 1, round + 2))

    def helper(self, beside: ast.FunctionDecl, parameters: Sequence[ast.Variable], keys: ast.Expr) -> str:
        """The local name of a new function that lists the keys which the one `beside` it looks up."""
        helper = ast.FunctionDecl(beside.name, tuple(parameters), None, keys, position=beside.position)
        if helper not in self._helpers:
            local = self._helpers[helper] = self.editor.fresh(beside.name.local, "keys")
            self.editor.insert(beside, dataclasses.replace(helper, name=dataclasses.replace(beside.name, local=local)))
        return self._helpers[helper]

    def _keys(self, round: int, levels: range, leaf: Leaf = _key_itself) -> dict[str, ast.Expr]:
        return {
            slicing: _guarded(_Derivation(self, round, slicing, levels, leaf).visit(self.rule.body, {}).keys)
            for slicing in sorted(self.levels)
            if self.levels[slicing].intersection(levels)
        }


class _Derivation:
    """One walk through the rule, for the lookups in one slicing whose results have certain levels."""

    def __init__(self, lookups: Lookups, round: int, slicing: str, levels: range, leaf: Leaf) -> None:
        self._lookups = lookups
        self._effects = lookups.effects
        self._round = round
        self._slicing = slicing
        self._levels = levels
        self._leaf = leaf
        self._calls: dict[tuple[int, tuple[_Need, ...]], _Found] = {}

    def visit(self, node: ast.Node, scope: _Scope) -> _Found:
        need, keys = self._visit(node, scope)
        return _Found(_Need(need.level, need.hidden_in - {id(node)}), keys)

    def _visit(self, node: ast.Node, scope: _Scope) -> _Found:
        match node:
            case ast.VariableRef(name) if name.expanded in scope:
                return _Found(scope[name.expanded])
            case ast.VariableRef() | ast.FunctionRef():
                return _Found(self._of_reference(node, scope))
            case ast.FunctionCall():
                return self._call(node, scope)
            case ast.Flwor(clauses, result) | ast.Quantified(_, clauses, result):
                return self._clauses(node, clauses, result, scope)
            case ast.IfExpr(branches, otherwise):
                return self._branches(branches, otherwise, scope)
            case ast.Path(left, right) | ast.SimpleMap(left, right) | ast.Filter(left, right):
                return self._for_each(left, right, scope)
            case ast.Step():
                return self._step(node, scope)
            case ast.DirectElement() if node.namespaces:
                need, keys = self._children(node, scope)
                return _Found(need, _in_namespaces_of(node, keys))
            case ast.ContextItem() | ast.Root() | ast.Lookup(None):
                return _merged([_Found(scope.get(_FOCUS, _Need())), self._children(node, scope)])
        return self._children(node, {**scope, **_hidden(node, bound_by(node))})

    def _children(self, node: ast.Node, scope: _Scope) -> _Found:
        """Figure 4, (1) and (3): an operation gives no keys but those that its operands look up."""
        return _merged([self.visit(child, scope) for child in ast.children(node)])

    def _is_known(self, need: _Need) -> bool:
        return need.level <= self._round and not need.hidden_in

    def _of_reference(self, node: ast.VariableRef | ast.FunctionRef, scope: _Scope) -> _Need:
        effects = self._effects.of(node)
        if Dependency.HISTORY in effects.depends:
            raise self._refusal(node, f"reads history through the global variable or function item {node.name}")
        return self._of_builtin(node, scope) if effects.is_repeatable else _Need(math.inf)

    def _of_builtin(self, node: ast.Node, scope: _Scope) -> _Need:
        """The need of a built-in function itself, unless it looks up a slice by its key."""
        effects, builtin = node_effects(node), functions.builtin_of(node)
        if Dependency.HISTORY in effects.depends or not effects.is_repeatable:
            return _Need(math.inf)
        return scope.get(_FOCUS, _Need()) if builtin and builtin.focus_use else _Need()

    def _call(self, call: ast.FunctionCall, scope: _Scope) -> _Found:
        arguments = [self.visit(argument, scope) for argument in call.arguments]
        if any(isinstance(argument, ast.Placeholder) for argument in call.arguments):
            reference = ast.FunctionRef(call.name, len(arguments), position=call.position)
            return _merged([*arguments, _Found(self._of_reference(reference, scope))])
        if (use := builtin_use(call)) and (key := use.key_argument):
            need = next(found.need for found, given in zip(arguments, call.arguments, strict=True) if given is key)
            return _merged([*arguments, self._lookup(call, use.name, key, need)])
        if isinstance(function := self._effects.symbols.function(call), ast.FunctionDecl):
            return _merged([*arguments, self._declared(call, function, tuple(found.need for found in arguments))])
        return _merged([*arguments, _Found(self._of_builtin(call, scope))])

    def _lookup(self, call: ast.FunctionCall, slicing: str | None, key: ast.Expr, need: _Need) -> _Found:
        """Figure 4, (2). `need` is the key's."""
        if slicing is None or slicing not in (*self._lookups.at_hand, *self._lookups.asked):
            return _Found(_Need(math.inf))
        if need.level == math.inf:
            raise self._refusal(call, f"takes its key for {slicing} from what cannot be known beforehand")
        if need.hidden_in:
            problem = "depends on a group, a window, a count, a case, an error or an inline function's parameter"
            raise self._refusal(call, f"has a key for {slicing} that {problem}")
        level = 0 if need.level == 0 and slicing in self._lookups.at_hand else int(need.level) + 1
        self._lookups.levels[slicing].add(level)
        is_wanted = slicing == self._slicing and level in self._levels
        return _Found(_Need(level), self._leaf(slicing, key) if is_wanted else _NOTHING)

    def _declared(self, call: ast.FunctionCall, function: ast.FunctionDecl, needs: tuple[_Need, ...]) -> _Found:
        if self._effects.is_recursive(function):
            effects = self._effects.of(function)
            if Dependency.HISTORY in effects.depends:
                raise self._refusal(call, f"reads history in the recursive function {call.name}")
            return _Found(_Need(0 if effects.is_repeatable else math.inf))
        if function.body and (id(function), needs) not in self._calls:
            scope = {parameter.name.expanded: need for parameter, need in zip(function.parameters, needs, strict=True)}
            self._calls[id(function), needs] = self.visit(function.body, scope)
        need, keys = self._calls.get((id(function), needs), _Found(_Need()))
        if keys == _NOTHING:
            return _Found(need)
        known = [place for place, argument in enumerate(needs) if self._is_known(argument)]
        local = self._lookups.helper(function, [function.parameters[place] for place in known], keys)
        arguments = tuple(call.arguments[place] for place in known)
        return _Found(need, ast.FunctionCall(dataclasses.replace(call.name, local=local), arguments))

    def _clauses(self, flwor: ast.Node, clauses: Sequence[ast.Clause], result: ast.Expr, scope: _Scope) -> _Found:
        """Keeps each known clause around the keys of the clauses behind it, and drops all others."""
        steps: list[tuple[_Found, ast.Clause | None]] = []
        bound: list[ast.Name] = []
        for clause in clauses:
            if isinstance(clause, ast.GroupByClause):
                parts: Sequence[ast.Clause] = [_as_let(key) for key in clause.keys]
            else:
                parts = [clause]
            for part in parts:
                names = bound_by(part)
                is_plain = isinstance(part, ast.ForClause | ast.LetClause | ast.WhereClause)
                found = self._children(part, scope) if is_plain else self._other_clause(flwor, part, scope)
                need = found.need if is_plain else _Need(0, frozenset([id(flwor)]))
                scope = {**scope, **{name.expanded: need for name in names}}
                steps.append((found, part if self._is_known(need) else None))
                bound += names
            if isinstance(clause, ast.GroupByClause):
                keys = {key.variable.name.expanded for key in clause.keys}
                scope = {**scope, **_hidden(flwor, (name for name in bound if name.expanded not in keys))}
        rest = self.visit(result, scope)
        for found, kept in reversed(steps):
            rest = _merged([found, _Found(rest.need, _within(kept, rest.keys))])
        return rest

    def _other_clause(self, flwor: ast.Node, clause: ast.Clause, scope: _Scope) -> _Found:
        if not isinstance(clause, ast.WindowClause):
            return self._children(clause, scope)
        inside = {**scope, **_hidden(flwor, bound_by(clause))}
        conditions = [self.visit(condition.when, inside) for condition in (clause.start, clause.end) if condition]
        return _merged([self.visit(clause.source, scope), *conditions])

    def _branches(self, branches: Sequence[ast.Branch], otherwise: ast.Expr, scope: _Scope) -> _Found:
        """Figure 4, (4): where the condition is not known, the keys of both branches."""
        rest = self.visit(otherwise, scope)
        for branch in reversed(branches):
            condition, result = self.visit(branch.condition, scope), self.visit(branch.result, scope)
            either = _merged([result, rest])
            if self._is_known(condition.need) and either.keys != _NOTHING:
                either = _Found(either.need, ast.IfExpr((ast.Branch(branch.condition, result.keys),), rest.keys))
            rest = _merged([condition, either])
        return rest

    def _for_each(self, left: ast.Expr, right: ast.Expr, scope: _Scope) -> _Found:
        items = self.visit(left, scope)
        need, keys = self.visit(right, {**scope, _FOCUS: items.need})
        if self._is_known(items.need) and keys != _NOTHING:
            keys = ast.SimpleMap(tolerant(left), _guarded(keys))
        return _merged([items, _Found(need, keys)])

    def _step(self, step: ast.Step, scope: _Scope) -> _Found:
        if not step.predicates:
            return _Found(scope.get(_FOCUS, _Need()))
        candidates: ast.Expr = dataclasses.replace(step, predicates=step.predicates[:-1])
        if step.axis.startswith(("ancestor", "preceding")):  # Their predicates count backwards.
            candidates = template("fn:reverse($nodes)", nodes=candidates)
        return self._for_each(candidates, step.predicates[-1], scope)

    def _refusal(self, node: ast.Node, problem: str) -> Refused:
        return Refused(f"{self._lookups.rule.name} {problem}" + (f" ({node.position.short})" if node.position else ""))


def _merged(parts: Sequence[_Found]) -> _Found:
    level = max((part.need.level for part in parts), default=0)
    hidden_in = frozenset[int]().union(*(part.need.hidden_in for part in parts))
    keys = [part.keys for part in parts if part.keys != _NOTHING]
    if len(keys) > 1:
        keys = list({print_expression(each): each for each in keys}.values())
    return _Found(_Need(level, hidden_in), keys[0] if len(keys) == 1 else sequence(map(_guarded, keys)))


def _guarded(keys: ast.Expr) -> ast.Expr:
    """The items of a sequence of keys have guards of their own."""
    return keys if isinstance(keys, ast.TryCatch | ast.SequenceExpr) else guarded(keys)


def _within(clause: ast.Clause | None, keys: ast.Expr) -> ast.Expr:
    if clause is None or keys == _NOTHING:
        return keys
    if isinstance(clause, ast.WhereClause):
        return ast.IfExpr((ast.Branch(clause.condition, keys),), _NOTHING)
    if free_variables(keys).isdisjoint(name.expanded for name in bound_by(clause)):
        return keys
    clause = tolerant_clause(clause)
    if isinstance(clause, ast.ForClause):
        return ast.Flwor((clause,), _guarded(keys))
    return (
        ast.Flwor((clause, *keys.clauses), keys.result) if isinstance(keys, ast.Flwor) else ast.Flwor((clause,), keys)
    )


def _in_namespaces_of(element: ast.DirectElement, keys: ast.Expr) -> ast.Expr:
    """The keys, computed inside an element that declares the same prefixes."""
    if keys == _NOTHING:
        return keys
    each = ast.DirectElement(element.name, content=(ast.Enclosed(ast.ContextItem()),))
    holder = ast.DirectElement(element.name, element.namespaces, content=(ast.Enclosed(ast.SimpleMap(keys, each)),))
    return template("$holder/*/node()", holder=holder)


def _as_let(key: ast.GroupingKey) -> ast.LetClause:
    value = key.value or ast.VariableRef(key.variable.name)
    return ast.LetClause(ast.Variable(key.variable.name), template("fn:data($value)", value=value))


def _hidden(binder: ast.Node, names: Iterable[ast.Name]) -> _Scope:
    return {name.expanded: _Need(0, frozenset([id(binder)])) for name in names}
