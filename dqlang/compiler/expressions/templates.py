"""Elements that are written as one string, and are parsed only if something looks into them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

from dqlang.compiler.core.conversions import joined_text
from dqlang.compiler.python.code import Code, formatted, py
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import MARKUP, TEXT, Form, FormKind, Value, on_demand, sequence, spelled
from dqlang.compiler.values.types import Type
from dqlang.xdm import construction, markup, trees
from dqlang.xdm.atomic import ATOMIC_CLASSES, NUMERIC_CLASSES
from dqlang.xdm.construction import Draft
from dqlang.xdm.nodes import Element, Text

_Piece = str | Code
"""Fixed markup, or the name of a string in generated code."""
_CONTENT = ATOMIC_CLASSES | types.CHILD_NODES | types.DOCUMENT.classes


def fits_template(content: Type) -> bool:
    return content.within(_CONTENT)


@dataclass(frozen=True)
class Template:
    """A template is a direct element whose markup is fixed but for the values of its expressions."""

    empty: Draft
    """The element without content, and with empty attributes."""
    attributes: list[Code]
    """The names of their values."""
    content: "list[str | Value | Template]"

    def value(self, w: Writer, base_uri: str | None) -> Value:
        hole = w.hole()
        settings = w.constant(trees.PARENTLESS), w.constant(base_uri)
        element = on_demand(w, lambda: w.call(markup.parse_markup, value.form(MARKUP), *settings))

        def make(form: Form) -> Code:
            if form.kind is FormKind.ITEM:
                return element()
            with w.inside(hole):
                return _joined(w, list(self.pieces(w, dict(form.scope))))

        value = Value(types.ELEMENT, (FormKind.MARKUP, FormKind.ITEM), make)
        return value

    def pieces(self, w: Writer, scope: Mapping[str, str]) -> Iterator[_Piece]:
        opening, inner = construction.opening(self.empty, scope)
        yield opening
        for name, value in zip(self.empty.attributes, self.attributes, strict=True):
            yield from (f' {name}="', w.let(w.call(markup.escape_attribute, value)), '"')
        content = [piece for part in self.content for piece in _content_pieces(w, part, inner)]
        end = f"</{self.empty.name}>"
        if not content:
            yield "/>"
        elif all(isinstance(piece, Code) for piece in content):
            text = _joined(w, content)
            full = formatted([w.constant(">"), text, w.constant(end)])
            yield w.let(py("{} if {} else {}", full, text, w.constant("/>")))
        else:
            yield from (">", *content, end)


def _content_pieces(w: Writer, part: str | Value | Template, scope: Mapping[str, str]) -> Iterator[_Piece]:
    if isinstance(part, str):
        yield markup.escape_text(part)
    elif isinstance(part, Template):
        yield from part.pieces(w, scope)
    elif part.type.classes:
        yield w.let(_enclosed(w, part, scope))


def _enclosed(w: Writer, value: Value, scope: Mapping[str, str]) -> Code:
    type = value.type
    if type.within(ATOMIC_CLASSES):
        text = joined_text(w, value, " ")
        return text if type.within(NUMERIC_CLASSES) else w.call(markup.escape_text, text)
    if type.is_only(Text) and (escaped := value.character_data()):
        return escaped
    if type.is_only(Element, Text) and len(type.classes) == 1:
        is_text = type.is_only(Text)
        pieces = spelled(w, value, TEXT if is_text else Form(FormKind.MARKUP, tuple(scope.items())))
        text = py('"".join({})', pieces) if type.many else py('{} or ""', pieces) if type.optional else pieces
        return w.call(markup.escape_text, text) if is_text else text
    return w.call(construction.content_markup, sequence(w, value), w.constant(scope.get("", "")))


def _joined(w: Writer, pieces: list[_Piece]) -> Code:
    names: list[Code] = []
    for is_fixed, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        listed = list(run)
        names += [w.constant("".join(map(str, listed)))] if is_fixed else [p for p in listed if isinstance(p, Code)]
    return names[0] if len(names) == 1 else w.let(formatted(names))
