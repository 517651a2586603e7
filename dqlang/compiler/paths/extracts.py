"""Compiles plain paths into the trigger. Their texts and their number need no tree; see `dqlang.xdm.shapes`."""

import copy
from collections.abc import Callable, Sequence

from dqlang import ast
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.paths.steps import Selector
from dqlang.compiler.python.code import Code, py
from dqlang.compiler.python.statements import Assign
from dqlang.compiler.values.forms import ITEM, ROOT, TEXT, Form, FormKind, Maker, Value, as_sequence, spelled
from dqlang.compiler.values.types import Order, Type
from dqlang.runtime.extracts import TEXT_NODES, Extractor


class Extract(Value):
    """An extract is the trigger, or what some plain steps select in it."""

    def __init__(self, type: Type, kinds: tuple[FormKind, ...], make: Maker) -> None:
        super().__init__(type, kinds, make)
        self.steps: tuple[ast.Step, ...] = ()
        self.trigger = self

    def typed(self, type: Type) -> "Extract":
        same = copy.copy(self)
        same.type = type
        return same

    def reaches(self, steps: Sequence[ast.Expr]) -> bool:
        """Whether the steps lead on through elements, with at most the last one selecting attributes or texts."""
        path = [*self.steps, *steps]
        selectors = [Selector.of(step) for step in path if isinstance(step, ast.Step) and not step.predicates]
        if not steps or len(selectors) < len(path):
            return False
        elements = selectors[:-1] if len(selectors) > 1 and _last(selectors[-1]) else selectors
        return all(selector.axis == "child" and selector.tag for selector in elements)

    def followed(self, scope: Scope, steps: Sequence[ast.Step], walk: Callable[[], Value]) -> "Extract":
        """Returns the extract for further steps. `walk` compiles the same steps over the tree."""
        w, path = scope.w, (*self.steps, *steps)
        selectors = [Selector.of(step) for step in path]
        last = _last(selectors[-1])
        tags = [selector.tag or "" for selector in (selectors[1:-1] if last else selectors[1:])]
        is_single = not tags and last != TEXT_NODES
        type = Type(selectors[-1].type.classes, True, not is_single, Order.PEERS)
        hole = w.hole()

        def code(form: Form) -> Code:
            if form.kind is FormKind.ITEM or self.trigger.is_written(ROOT) or self.trigger.is_written(ITEM):
                nodes = walk()
                found = w.let(spelled(w, nodes, TEXT) if form.kind is FormKind.TEXT else nodes.code)
                return found if is_single else as_sequence(w, found, nodes.type)
            extractor = w.constant(Extractor(selectors[0].test, tags, last, scope.unit.shapes))
            found = w.let(py("{}.texts(ev)" if form.kind is FormKind.TEXT else "{}.marks(ev)", extractor))
            return py("{}[0] if {} else None", found, found) if is_single else found

        def make(form: Form) -> Code:
            """Defers the choice of code to the function's end, which shows whether the tree is built anyway."""
            with w.inside(hole):
                name, own = w.local(), w.hole()

            def assign() -> None:
                with w.inside(own):
                    w.add(Assign(name, code(form)))

            if form.kind is FormKind.ITEM:
                assign()
            else:
                hole.function.defer_to_end(assign)
            return name

        extract = Extract(
            type, (FormKind.TEXT, FormKind.ITEM) if last else (FormKind.MARK, FormKind.TEXT, FormKind.ITEM), make
        )
        extract.steps, extract.trigger = path, self.trigger
        return extract


def _last(selector: Selector) -> str | None:
    is_text = selector.axis == "child" and selector.test.kind == "text"
    return TEXT_NODES if is_text else selector.attribute_key
