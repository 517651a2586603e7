"""A computed value, and the forms in which generated code can have it.

Most consumers need less than the items: a comparison wants an attribute's text, and `enqueue` an element's markup.
A value offers the forms that it can give without making its items, and the code for a form is written only when a
consumer asks for it. So a node that is only serialized is never built, and a message is parsed only if need be.
"""

import enum
from collections.abc import Callable, Mapping
from typing import NamedTuple

from dqlang.compiler.python.code import NONE, ONE, TRUE, Code, Identifier, py
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.types import Type
from dqlang.xdm.atomic import ATOMIC_CLASSES, Untyped, lexical
from dqlang.xdm.items import string_value
from dqlang.xdm.markup import copies_markup, copy_markup
from dqlang.xdm.nodes import Attribute, Element, Text, element_text


class FormKind(enum.Enum):
    """The kinds of representation that generated code can have of a value."""

    ITEM = enum.auto()
    TEXT = enum.auto()
    """The string value, as a `str`."""
    MARKUP = enum.auto()
    """An element as XML text."""
    ROOT = enum.auto()
    """The one element of a document."""
    MESSAGE = enum.auto()
    """The `host.HostMessage` whose document this is."""
    MARK = enum.auto()
    """Any object, which only shows that the item is there."""


class Form(NamedTuple):
    """A form is one representation of a value."""

    kind: FormKind
    scope: tuple[tuple[str, str], ...] = ()
    """For markup, the namespaces that are bound where it will stand."""


ITEM, TEXT, MARKUP, ROOT, MESSAGE, MARK = map(Form, FormKind)
DERIVABLE = (FormKind.ITEM, FormKind.TEXT, FormKind.MARKUP)
"""The forms that can be made from the items."""

Maker = Callable[[Form], Code]


class Value:
    """A value is the result of an expression, which offers code for each of its forms on demand.

    Each form has the value's cardinality. Its code is a name, or an expression that is cheap and cannot fail.
    """

    def __init__(self, type: Type, kinds: tuple[FormKind, ...], make: Maker) -> None:
        """`kinds` are those that `make` serves, the cheapest first."""
        self.type = type
        self.kinds = kinds
        self._make = make
        self._made: dict[Form, Code] = {}

    @classmethod
    def of(cls, code: Code, type: Type) -> "Value":
        return cls(type, (FormKind.ITEM,), lambda _: code)

    @classmethod
    def in_forms(cls, type: Type, makers: Mapping[FormKind, Callable[[], Code]]) -> "Value":
        return cls(type, tuple(makers), lambda form: makers[form.kind]())

    @property
    def code(self) -> Code:
        return self.form(ITEM)

    @property
    def witness(self) -> Code:
        """The cheapest form, for telling how many items there are."""
        return self.form(Form(self.kinds[0]))

    def size(self) -> Code:
        if self.type.many:
            return py("len({})", self.witness)
        return py("(0 if {} is None else 1)", self.witness) if self.type.optional else ONE

    def character_data(self) -> Code | None:
        """Returns the code for all text nodes as one escaped string, if that is at hand."""
        return None

    def offers(self, form: Form) -> bool:
        return form.kind in self.kinds

    def is_written(self, form: Form) -> bool:
        """Whether a consumer has asked for this form."""
        return form in self._made

    def form(self, form: Form) -> Code:
        if form not in self._made:
            self._made[form] = self._make(form)
        return self._made[form]

    def typed(self, type: Type) -> "Value":
        """Returns the same value with a narrower type."""
        return Value(type, self.kinds, self.form)


_EACH = Identifier("item")
NOTHING = Value.of(NONE, types.EMPTY)


def computed(w: Writer, code: Code, type: Type) -> Value:
    return Value.of(w.let(code), type)


def on_demand(w: Writer, code: Callable[[], Code]) -> Callable[[], Code]:
    """Reserves this place for an assignment, which is written if and when its name is first asked for."""
    hole, names = w.hole(), list[Code]()

    def name() -> Code:
        if not names:
            with w.inside(hole):
                names.append(w.let(code()))
        return names[0]

    return name


def mapped(code: Code, type: Type, change: Callable[[Code], Code]) -> Code:
    """Returns an expression that changes each item of a value."""
    if type.many:
        return py("[{} for item in {}]", change(_EACH), code)
    return py("(None if {} is None else {})", code, change(code)) if type.optional else change(code)


def untyped(w: Writer, text: Callable[[], Code], count: Type) -> Value:
    """Returns as many untyped values as `count` has items, given their text."""
    makers = {FormKind.TEXT: text, FormKind.ITEM: lambda: mapped(text(), count, lambda each: w.call(Untyped, each))}
    return Value.in_forms(count.of([Untyped]), makers)


def spelled(w: Writer, value: Value, form: Form) -> Code:
    """Returns the code for a form, which is made from the items if the value does not offer it."""
    if value.offers(form):
        return value.form(form)
    if form.kind is FormKind.MARKUP:
        default_namespace = w.constant(dict(form.scope).get("", ""))
        if value.type.many:
            return w.call(copies_markup, value.code, default_namespace)
        return mapped(w.let(value.code), value.type, lambda item: w.call(copy_markup, item, default_namespace))
    if value.type.is_only(str):
        return value.code
    return mapped(w.let(value.code), value.type, lambda item: _text_of(w, item, value.type))


def _text_of(w: Writer, item: Code, type: Type) -> Code:
    if type.is_only(Element):
        return py('({} if len({}) else {}.text or "")', w.call(element_text, item), item, item)
    if type.is_only(Attribute, Text):
        return py("{}.value", item)
    return w.call(lexical if type.within(ATOMIC_CLASSES) else string_value, item)


def as_sequence(w: Writer, code: Code, type: Type) -> Code:
    if type.many:
        return code
    if not type.optional:
        return py("[{}]", code)
    return py("[]") if code is NONE else py("([] if {} is None else [{}])", (name := w.let(code)), name)


def sequence(w: Writer, value: Value) -> Code:
    return as_sequence(w, value.code, value.type)


def fitted(w: Writer, value: Value, type: Type) -> Code:
    """Returns the items in the representation of a wider type."""
    return sequence(w, value) if type.many else value.code


def from_sequence(w: Writer, code: Code, type: Type) -> Value:
    """The value of a sequence that is known to have this type."""
    name = w.let(code)
    return Value.of(name if type.many else w.let(py("{}[0] if {} else None", name, name)), type)


def is_present(value: Value) -> Code:
    if value.type.many:
        return py("{} > 0", value.size())
    return py("{} is not None", value.witness) if value.type.optional else TRUE


def item_at(w: Writer, items: Value, index: int) -> Value:
    """The first or the last item of a sequence, if it has any."""
    hole = w.hole()

    def in_form(form: Form) -> Code:
        with w.inside(hole):
            name = w.let(items.form(form))
            return w.let(py("{}[{}] if {} else None", name, index, name))

    return Value(items.type.item.or_empty, items.kinds, in_form)
