"""Python expressions, each with the local variables that it reads.

An expression is built from a literal template and other expressions, never from a run-time string. So nothing that a
user wrote can become part of the generated source.
"""

from collections.abc import Iterable
from typing import LiteralString, NoReturn


class Code:
    """A Python expression. Only the rendering of a statement looks at `text`."""

    __slots__ = ("text", "uses")

    def __init__(self, text: str, uses: "frozenset[Local]" = frozenset()) -> None:
        self.text = text
        self.uses = uses

    def __format__(self, _: str) -> NoReturn:
        raise TypeError("a string would lose the variables that the code uses; combine code with `py`")


class Identifier(Code):
    """A bare name, which costs nothing to evaluate again."""

    __slots__ = ()


class Local(Identifier):
    """A local variable of a generated function."""

    __slots__ = ("number",)

    def __init__(self, number: int) -> None:
        super().__init__(f"v{number}", frozenset([self]))
        self.number = number


NONE, TRUE, FALSE = map(Identifier, ("None", "True", "False"))
ONE = Code("1")
EV = Identifier("ev")
"""The `Evaluation`, which is the first parameter of every generated function."""


def py(template: LiteralString, *parts: Code | int) -> Code:
    """Fills each `{}` of the template with an expression or an integer."""
    texts, uses = [], frozenset[Local]()
    for part in parts:
        if isinstance(part, Code):
            texts.append(part.text)
            uses = uses | part.uses if uses else part.uses
        else:
            texts.append(str(part))
    return Code(template.format(*texts), uses)


def boolean(value: bool) -> Identifier:
    return TRUE if value else FALSE


def joined(separator: LiteralString, parts: Iterable[Code]) -> Code:
    codes = list(parts)
    return Code(separator.join([code.text for code in codes]), frozenset().union(*[code.uses for code in codes]))


def commas(parts: Iterable[Code]) -> Code:
    return joined(", ", parts)


def called(function: Code, *arguments: Code) -> Code:
    return py("{}({})", function, commas(arguments))


def formatted(names: Iterable[Code]) -> Code:
    """An f-string that concatenates the strings with these names."""
    return py('f"{}"', joined("", (py("{{{}}}", name) for name in names)))
