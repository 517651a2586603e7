"""Results that are still inside the loops and branches that make them.

A flow has written its loops, and has left a hole wherever items come out. Its consumer fills the holes, so that a
path, a filter and a `for` become one nest of loops with no list in between. Only `collected` makes a list.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from dqlang import limits
from dqlang.compiler.python.code import FALSE, NONE, TRUE, Code, py
from dqlang.compiler.python.statements import Assign, Block, Break, Evaluate, For, If, Increment
from dqlang.compiler.python.writer import MAX_DEPTH, Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import DERIVABLE, NOTHING, Form, FormKind, Value, as_sequence, item_at, spelled
from dqlang.compiler.values.types import Type
from dqlang.runtime import sequences


class Exit(NamedTuple):
    """An exit is a place at which a flow yields a value."""

    hole: Block
    value: Value


@dataclass(frozen=True)
class Flow:
    """A flow is a result whose items are still inside the loops and branches that make them."""

    type: Type
    start: Block
    """A hole before all its code. What fills an exit may use only the names that are assigned by then."""
    exits: tuple[Exit, ...]
    is_single_pass: bool = False
    """At most one exit is reached, and only once."""


Result = Value | Flow


def exits_of(w: Writer, result: Result) -> tuple[Exit, ...]:
    """Returns the exits of a result. For a value, the one exit is at the end of the current block."""
    if isinstance(result, Flow):
        return result.exits
    return (Exit(w.hole(), result),) if result.type.classes else ()


def is_single_pass(result: Result) -> bool:
    return isinstance(result, Value) or result.is_single_pass


def retyped(result: Result, type: Type) -> Result:
    return replace(result, type=type) if isinstance(result, Flow) else result.typed(type)


@dataclass(frozen=True)
class Loop:
    """A place that is reached once for each item of a result."""

    start: Block
    hole: Block
    item: Value
    source: Type

    def giving(self, w: Writer, inner: Result) -> Result:
        """Returns the result of the whole loop, if each round gives `inner`, which has been written into the hole."""
        if self.hole.depth == self.start.depth and self.source.is_one:
            return inner
        with w.inside(self.hole):
            exits = exits_of(w, inner)
        is_single = not self.source.many and is_single_pass(inner)
        return Flow(self.source.for_each(inner.type), self.start, exits, is_single)


def each(w: Writer, result: Result, *, timed: bool = False) -> Loop:
    """Opens a loop over a result. With `timed`, each round checks the time limit."""
    if isinstance(result, Value):
        loop = _over_value(w, result)
    elif len(result.exits) == 1 and result.exits[0].hole.depth <= MAX_DEPTH:
        with w.inside(result.exits[0].hole):
            loop = replace(_over_value(w, result.exits[0].value), start=result.start, source=result.type)
    else:
        loop = _over_value(w, collected(w, result))
    if timed and result.type.many:
        with w.inside(loop.hole):
            check_time(w)
    return loop


def check_time(w: Writer) -> None:
    w.fail_if(py("ev.budget.is_spent"), limits.out_of_time)


def iterating(w: Writer, iterable: Code, type: Type) -> Flow:
    """The items that Python code yields."""
    start, item = w.hole(), w.local()
    with w.block(For((item, iterable))):
        return Flow(type, start, (Exit(w.hole(), Value.of(item, type.item)),))


def provided(w: Writer, condition: Code, value: Value) -> Flow:
    """The value if the condition holds, else nothing."""
    start = w.hole()
    with w.block(If(condition)):
        return Flow(value.type.or_empty, start, exits_of(w, value), is_single_pass=True)


def counter(w: Writer, loop: Loop) -> Code:
    """Returns a variable that holds the number of the round, from 1."""
    with w.inside(loop.start):
        count = w.variable(py("0"))
    with w.inside(loop.hole):
        w.add(Increment(count, 1))
    return count


def leave(w: Writer, loop: Loop) -> None:
    """Writes the statements that end the loop, and all those that feed it, from the current block."""
    around = takewhile(lambda block: block is not loop.start.parent, w.current.enclosing())
    loops = [block for block in around if isinstance(block, For)]
    if len(loops) > 1:
        with w.inside(loop.start):
            done = w.variable(FALSE)
        w.add(Assign(done, TRUE))
        for outer in loops[1:]:
            with w.inside(outer):
                w.add_if(done, Break())
    if loops:
        w.add(Break())


def first(w: Writer, result: Result) -> Result:
    if not result.type.many:
        return result
    if isinstance(result, Value):
        return item_at(w, result, 0)
    loop = each(w, result)
    with w.inside(loop.hole):
        exits = exits_of(w, loop.item)
        leave(w, loop)
    return Flow(result.type.item.or_empty, loop.start, exits, is_single_pass=True)


def with_exits(w: Writer, flow: Flow, type: Type, change: Callable[[Value], Result]) -> Flow:
    """The flow with each exit's value changed."""
    exits: list[Exit] = []
    is_single = flow.is_single_pass
    for hole, value in flow.exits:
        with w.inside(hole):
            changed = change(value)
            exits += exits_of(w, changed)
        is_single &= is_single_pass(changed)
    return Flow(type, flow.start, tuple(exits), is_single)


def alternatives(start: Block, branches: Iterable[tuple[Result, tuple[Exit, ...]]]) -> Flow:
    """Joins branches, exactly one of which is taken."""
    results, exits = zip(*branches, strict=True)
    type = types.either(result.type for result in results)
    return Flow(type, start, tuple(exit for each in exits for exit in each), all(map(is_single_pass, results)))


def collected(w: Writer, result: Result) -> Value:
    """The result as a value that later code can use. Each form is gathered when it is first asked for."""
    if isinstance(result, Value):
        return result
    values = [exit.value for exit in result.exits]
    if not values:
        return NOTHING
    offered = dict.fromkeys(kind for value in values for kind in value.kinds)
    kinds = tuple(kind for kind in offered if _all_can_give(values, kind))
    return Value(result.type, kinds, lambda form: _gathered(w, result, form))


def _all_can_give(values: list[Value], kind: FormKind) -> bool:
    if all(kind in value.kinds for value in values):
        return True
    classes = types.either(value.type for value in values).classes
    return kind in DERIVABLE and classes <= (types.ELEMENT.classes if kind is FormKind.MARKUP else types.UNTYPED_NODES)


def _gathered(w: Writer, flow: Flow, form: Form) -> Code:
    with w.inside(flow.start):
        target = w.variable(py("[]") if flow.type.many else NONE)
        size = (
            w.variable(py("0")) if form.kind is FormKind.MARKUP and flow.type.many and not flow.is_single_pass else None
        )
    for hole, value in flow.exits:
        with w.inside(hole):
            code = spelled(w, value, form)
            if flow.is_single_pass:
                w.add(Assign(target, as_sequence(w, code, value.type) if flow.type.many else code))
            elif value.type.many:
                w.add(Evaluate(w.call(sequences.extend, target, (code := w.let(code)))))
            elif value.type.optional:
                with w.block(If(py("{} is not None", (code := w.let(code))))):
                    _append(w, target, code, flow)
            else:
                _append(w, target, code := w.let(code), flow)
            if size:
                _limit_markup(w, size, code, value.type)
    return target


def _limit_markup(w: Writer, size: Code, markup: Code, type: Type) -> None:
    """Checks the total size of gathered markup, since one large node may be copied many times."""
    added = py("len({})", markup) if type.is_one else py("sum(map(len, {}))", as_sequence(w, markup, type))
    w.add(Increment(size, added))
    w.add_if(py("{} > {}", size, limits.MAX_CHARACTERS), Evaluate(w.call(limits.check_characters, size)))


def _append(w: Writer, target: Code, item: Code, flow: Flow) -> None:
    if flow.type.many:
        append(w, target, item)
    else:
        w.add(Assign(target, item))


def append(w: Writer, target: Code, item: Code) -> None:
    w.add(Evaluate(py("{}.append({})", target, item)))
    w.add_if(py("len({}) > {}", target, limits.MAX_ITEMS), Evaluate(w.call(limits.check_items, py("len({})", target))))


def _over_value(w: Writer, value: Value) -> Loop:
    start = w.hole()
    if not value.type.many:
        block = w.add(If(py("{} is not None", value.witness))) if value.type.optional else w.hole()
        return Loop(start, block, value.typed(value.type.item), value.type)
    loop = w.add(For())

    def item_in(form: Form) -> Code:
        """The loop runs over all the forms that are asked for, side by side."""
        with w.inside(start):
            loop.bind(target := w.local(), value.form(form))
        return target

    item = Value(value.type.item, value.kinds, item_in)
    loop.function.defer(lambda: loop.targets or item.witness)  # A body that ignores the item still needs its rounds.
    return Loop(start, loop, item, value.type)
