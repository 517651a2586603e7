"""Works out what an expression reads, writes and depends on, from the traits of the built-in functions that it reaches.

The analysis is conservative. It counts both branches of a choice, and it counts a function item where the item is made,
whether or not anything calls it.
"""

import functools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from dqlang import ast, functions
from dqlang.functions.registry import Builtin
from dqlang.functions.traits import Dependency
from dqlang.semantics.components import components
from dqlang.semantics.symbols import Definition, SymbolTable

Names = frozenset[str | None]
"""Names of queues, of slicings or of tables. `None` stands for any name that is computed at run time."""
_COMPUTED: Names = frozenset([None])


@dataclass(frozen=True, slots=True)
class Effects:
    """The effects of an expression are all that it may read, write and depend on, directly or through definitions."""

    depends: Dependency = Dependency.NONE
    queues_read: Names = frozenset()
    """The queues that it reads whole. A computed name is that of a dynamic queue."""
    slicings_read: Names = frozenset()
    reads_own_slice: bool = False
    """Whether it reads the trigger's slice in the slicing that its rule is for, without naming that."""
    queues_written: Names = frozenset()
    """The queues that it enqueues into, creates or destroys. A computed name is that of a dynamic queue."""
    deletes: bool = False
    makes_function_items: bool = False
    """A function item is tied to the evaluation that has made it."""
    tables_read: Names = frozenset()
    """The relations and views that it reads with `qs:rows`."""

    def __or__(self, other: "Effects") -> "Effects":
        if self is PURE or other is PURE or self is other:
            return other if self is PURE else self
        return Effects(
            self.depends | other.depends,
            self.queues_read | other.queues_read,
            self.slicings_read | other.slicings_read,
            self.reads_own_slice or other.reads_own_slice,
            self.queues_written | other.queues_written,
            self.deletes or other.deletes,
            self.makes_function_items or other.makes_function_items,
            self.tables_read | other.tables_read,
        )

    @property
    def is_constant(self) -> bool:
        """Whether a value that one evaluation has computed can serve all others."""
        return not (self.depends & Dependency.EVALUATION or self.makes_function_items)

    @property
    def is_repeatable(self) -> bool:
        """Whether any two rules get the same value, if they see the same trigger and the same history."""
        return not self.depends & Dependency.UNREPEATABLE


PURE = Effects()
_FUNCTION_ITEM = Effects(makes_function_items=True)


class BuiltinUse(NamedTuple):
    """A call of a built-in function, or a reference to one."""

    builtin: Builtin
    node: ast.FunctionCall | ast.FunctionRef

    @property
    def name_argument(self) -> ast.Expr | None:
        """The argument that names a queue or a slicing. A function reference has none."""
        return self._argument(self.builtin.names.place) if self.builtin.names else None

    @property
    def key_argument(self) -> ast.Expr | None:
        """The argument that is the key of a slice."""
        return self._argument(self.builtin.names.key_place) if self.builtin.names else None

    @property
    def name(self) -> str | None:
        """The queue or the slicing, if a string literal names it."""
        return _string(self.name_argument)

    @property
    def table(self) -> str | None:
        """The relation or the view, if a string literal names it."""
        return _string(self._argument(0)) if Dependency.TABLES in self.builtin.depends else None

    @property
    def effects(self) -> Effects:
        """The effects of the function itself, without those of the arguments."""
        effects = _builtin_effects(self.builtin, self.name)
        if Dependency.TABLES in self.builtin.depends:
            return replace(effects, tables_read=frozenset([self.table]))
        if _has_no_prefix(self._argument(self.builtin.qname_place)):
            return replace(effects, depends=effects.depends & ~Dependency.PREFIXES)
        return effects

    def _argument(self, place: int | None) -> ast.Expr | None:
        return self.node.arguments[place] if place is not None and isinstance(self.node, ast.FunctionCall) else None


def builtin_use(node: ast.Node) -> BuiltinUse | None:
    if isinstance(node, ast.FunctionCall | ast.FunctionRef) and (builtin := functions.builtin_of(node)):
        return BuiltinUse(builtin, node)
    return None


class EffectAnalysis:
    """Computes the effects of expressions and declarations within one program or query.

    Each definition is analysed once, when it is first needed. An expression need not be part of the program, as long
    as the program declares its functions and global variables.
    """

    def __init__(self, symbols: SymbolTable) -> None:
        self.symbols = symbols
        self._expressions: dict[int, tuple[ast.Node, Effects]] = {}
        """By the identity of the root, which is held so that no other node can take it."""
        self._definitions = {id(found): found for found in (*symbols.functions.values(), *symbols.variables.values())}
        self._solved: dict[int, Effects] = {}
        self._recursive: set[int] = set()

    def of(self, root: ast.Node) -> Effects:
        """The effects of an expression or a declaration. A free variable is taken for the global one of its name."""
        if id(root) in self._definitions:
            return self._of_definition(id(root))
        if id(root) not in self._expressions:
            used = dict.fromkeys(map(id, self.symbols.direct_definitions(root)))
            self._expressions[id(root)] = root, _union([_own_effects(root), *map(self._of_definition, used)])
        return self._expressions[id(root)][1]

    def is_recursive(self, definition: Definition) -> bool:
        """Whether a function or a global variable may use itself, directly or not."""
        self.of(definition)
        return id(definition) in self._recursive

    def builtin_uses(self, root: ast.Node, dependencies: Dependency) -> Iterator[BuiltinUse]:
        """The places that give `root` one of these dependencies: its own first, then those in its definitions."""
        seen, pending = {id(root)}, [root]
        while pending:
            part = pending.pop()
            for node, symbol in self.symbols.references(part):
                if isinstance(symbol, Builtin) and symbol.depends & dependencies and (use := builtin_use(node)):
                    yield use
            for definition in self.symbols.direct_definitions(part):
                if id(definition) not in seen and self.of(definition).depends & dependencies:
                    seen.add(id(definition))
                    pending.append(definition)

    def _of_definition(self, key: int) -> Effects:
        """Solves the call graph bottom-up. Definitions that use each other have the same effects."""
        if key not in self._solved:
            for members in components(key, self._used_by, self._solved):
                used = {other for member in members for other in self._used_by(member)}
                own = (_own_effects(self._definitions[member]) for member in members)
                effects = _union([*own, *(self._solved[other] for other in used.difference(members))])
                self._solved.update(dict.fromkeys(members, effects))
                self._recursive.update(used.intersection(members))
        return self._solved[key]

    def _used_by(self, key: int) -> Iterator[int]:
        return map(id, self.symbols.direct_definitions(self._definitions[key]))


def _own_effects(root: ast.Node) -> Effects:
    """The effects of a tree, without those of the definitions that it uses."""
    return _union(map(node_effects, ast.walk(root)))


def node_effects(node: ast.Node) -> Effects:
    """The effects of the node itself, without those of its children and of the definition that it names."""
    match node:
        case ast.FunctionCall() | ast.FunctionRef():
            effects = use.effects if (use := builtin_use(node)) else _cast_effects(node.name)
            return effects | _FUNCTION_ITEM if isinstance(node, ast.FunctionRef) else effects
        case ast.Cast(type_name=name) | ast.Castable(type_name=name):
            return _cast_effects(name)
        case ast.InlineFunction() | ast.Placeholder():
            return _FUNCTION_ITEM
        case ast.EnqueueExpr(target=ast.Ref(queue)):
            return Effects(queues_written=frozenset([queue]))
        case ast.EnqueueExpr() | ast.CreateQueueExpr() | ast.DestroyQueueExpr():
            return Effects(queues_written=_COMPUTED)
        case ast.DeleteExpr():
            return Effects(deletes=True)
    return PURE


def _string(node: ast.Expr | None) -> str | None:
    return node.value if isinstance(node, ast.Literal) and isinstance(node.value, str) else None


def _has_no_prefix(qname: ast.Expr | None) -> bool:
    """Whether an argument is `()`, or a literal name without a prefix."""
    text = _string(qname)
    return qname == ast.SequenceExpr() if text is None else ":" not in text


def _cast_effects(type_name: ast.Name) -> Effects:
    """A cast to `xs:QName` resolves a prefix."""
    return Effects(Dependency.PREFIXES) if type_name.expanded == (ast.XS, "QName") else PURE


def _builtin_effects(builtin: Builtin, name: str | None) -> Effects:
    if not builtin.depends:
        return PURE
    if Dependency.FUNCTION_LOOKUP in builtin.depends:
        return Effects(~Dependency.NONE, _COMPUTED, _COMPUTED, makes_function_items=True, tables_read=_COMPUTED)
    effects = Effects(builtin.depends)
    if builtin.names is None or Dependency.HISTORY not in builtin.depends:
        return effects
    if builtin.names.place is None:
        return replace(effects, reads_own_slice=True)
    if builtin.names.kind == "queue":
        return replace(effects, queues_read=frozenset([name]))
    return replace(effects, slicings_read=frozenset([name]))


def _union(parts: Iterable[Effects]) -> Effects:
    return functools.reduce(operator.or_, parts, PURE)
