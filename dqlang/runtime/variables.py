"""Global variables, and the values that Python passes in."""

import datetime
import operator
from collections.abc import Callable, Mapping, Sequence

from lxml import etree

from dqlang import ast
from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.runtime.failures import placed
from dqlang.xdm import documents
from dqlang.xdm.atomic import ATOMIC_TYPES, SimpleType, Untyped
from dqlang.xdm.casting import cast
from dqlang.xdm.items import Item, Map, atomize_one, is_item
from dqlang.xdm.nodes import Document
from dqlang.xdm.sequence_types import ValueType, convert

_UNSET, _COMPUTING = object(), object()


class Cell:
    """Holds a global variable, which is computed when it is first read."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._value = _UNSET

    def constant(self, ev: Evaluation, compute: Callable[[Evaluation], object]) -> object:
        """Reads a variable that depends on no message and no clock, and so is computed once for all rules."""
        if self._value is _UNSET:
            self._value = self.of_this_rule(ev, compute)
        return self._value

    def of_this_rule(self, ev: Evaluation, compute: Callable[[Evaluation], object]) -> object:
        known = ev.variables = ev.variables or {}
        value = known.get(self, _UNSET)
        if value is _COMPUTING:
            raise XQueryError("XQDY0054", f"{self._role} depends on itself")
        if type(value) is XQueryError:  # A rule set goes on after an error in a context or in an operand of `and`.
            raise value.with_traceback(None)
        if value is _UNSET:
            known[self] = _COMPUTING
            try:
                value = known[self] = compute(ev)
            except XQueryError as error:
                error.is_catchable = False  # It is no error of the expression that happens to read it first.
                known[self] = placed(error)
                raise
        return value


def remembered(ev: Evaluation, function: Callable[..., object], *arguments: object) -> object:
    """Calls a function, unless the running rule's last call of it had the very same arguments."""
    known = ev.variables = ev.variables or {}
    last = known.get(function)
    if isinstance(last, tuple) and all(map(operator.is_, last[0], arguments)):
        return last[1]
    identified = ev.identified_nodes
    result = function(ev, *arguments)
    if ev.identified_nodes == identified:  # Otherwise the next call may construct nodes with other ids.
        known[function] = (arguments, result)
    return result


def external(given: Sequence[Item], wanted: ValueType, role: str) -> Sequence[Item]:
    """Text is cast to the declared type, since a command line and the environment have nothing else."""
    if wanted.matches(given) or not isinstance(wanted.item, SimpleType):
        return given
    try:
        return convert([Untyped(item) if type(item) is str else item for item in given], wanted, role)
    except XQueryError as error:  # The value itself may be a secret.
        raise XQueryError(error.code, f"the value given for {role} is no {wanted}") from None


def passed_for(name: ast.Name, variables: Mapping[str, object]) -> str | None:
    """The key under which a variable is given: its name with the URI or the prefix, or else its local name."""
    spellings = (f"Q{{{name.uri}}}{name.local}", f"{name.prefix}:{name.local}", name.local)
    return next((spelling for spelling in spellings if spelling in variables), None)


def items_of(value: object) -> list[Item]:
    """A list is a sequence, `None` the empty one, a `dict` a map, and `bytes` are an XML document."""
    match value:
        case None:
            return []
        case list() | tuple() | range():
            return [item for part in value for item in items_of(part)]
        case dict():
            return [Map.of((atomize_one(items_of(key), "a key"), items_of(part)) for key, part in value.items())]
        case bytes():
            return [parsed(value)]
        case etree._ElementTree():
            return [Document(value.getroot())]
        case datetime.date():
            return [
                cast(value.isoformat(), ATOMIC_TYPES["dateTime" if isinstance(value, datetime.datetime) else "date"])
            ]
    if not is_item(value):
        raise XQueryError("XPTY0004", f"a Python {type(value).__name__} cannot be passed to XQuery")
    return [value]


def parsed(xml: bytes | str) -> Document:
    try:
        return Document(documents.parse(documents.as_bytes(xml)))
    except etree.XMLSyntaxError as error:
        raise XQueryError("FODC0006", f"the document is not well-formed XML: {error.msg}") from None
