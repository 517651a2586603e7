"""Function items: closures, references to named functions, and partial application."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dqlang import functions, limits
from dqlang.context import Evaluation, Focus, StaticContext
from dqlang.errors import XQueryError
from dqlang.functions.registry import Builtin
from dqlang.runtime import casts, failures
from dqlang.xdm.atomic import QName
from dqlang.xdm.casting import LIST_TYPES
from dqlang.xdm.items import Array, Function, FunctionItem, Item, Map, string_value, type_name
from dqlang.xdm.sequence_types import ANYTHING, FunctionType, ValueType, convert, parse_type, signature_of

_MAX_ARITY = 1_000_000
_Call = Callable[..., Sequence[Item]]


class Declared(NamedTuple):
    """A function that takes each argument as a bare item or as a sequence, as the parameter's type allows."""

    name: QName
    signature: FunctionType
    code: Callable[..., Any]
    gives_sequence: bool


class Library:
    """A library finds the named functions of one application or query."""

    def __init__(self) -> None:
        self._declared: dict[tuple[QName, int], Declared] = {}

    def add(self, function: Declared) -> None:
        self._declared[function.name, len(function.signature.parameters or ())] = function

    def find(
        self, ev: Evaluation, static: StaticContext, focus: Focus | None, name: QName, arity: int
    ) -> Function | None:
        if declared := self._declared.get((name, arity)):
            return _item(ev, declared._replace(code=partial(declared.code, ev)))
        if casts.is_constructor(name, arity):
            return _item(ev, _constructor(name, static))
        builtin = functions.lookup(name.uri, name.local, arity)
        if builtin and arity > _MAX_ARITY:
            raise XQueryError("FOAR0002", f"a function has at most {_MAX_ARITY:,} arguments")
        return _item(ev, _builtin(ev, static, focus, builtin, arity)) if builtin else None


def _constructor(name: QName, static: StaticContext) -> Declared:
    result = f"{LIST_TYPES[name.local]}*" if name.local in LIST_TYPES else f"xs:{name.local}?"
    signature = FunctionType((parse_type("xs:anyAtomicType?"),), parse_type(result))
    code = partial(casts.constructed, name.local, static)
    return Declared(QName(name.uri, name.local, "xs"), signature, code, gives_sequence=True)


def _builtin(ev: Evaluation, static: StaticContext, focus: Focus | None, builtin: Builtin, arity: int) -> Declared:
    context = [ev] * builtin.evaluation + [static] * builtin.static + [focus] * bool(builtin.focus)
    code: Callable[..., object] = partial(builtin.implementation, *context)
    if builtin.context:
        code = partial(_with_context_item, code, builtin, focus)
    result = parse_type(builtin.returns)
    parameters = (static.conversion_target(parse_type(written)) for written in builtin.parameter_types(arity))
    signature = FunctionType(tuple(parameters), result)
    return Declared(QName(builtin.uri, builtin.local, builtin.prefix), signature, code, _is_sequence(result))


def _with_context_item(
    code: Callable[..., object], builtin: Builtin, focus: Focus | None, *arguments: object
) -> object:
    if focus is None:
        raise failures.no_focus()
    item = focus.item if builtin.context == "item" else string_value(focus.item)
    wanted = parse_type(functions.overloads(builtin.uri, builtin.local)[len(arguments) + 1].parameters[-1])
    return code(*arguments, _passed([item], wanted, "the context item"))


def _is_sequence(type: ValueType) -> bool:
    return type.occurrence in ("*", "+")


def _passed(items: Sequence[Item], wanted: ValueType, role: str) -> object:
    items = convert(items, wanted, role)
    return items if _is_sequence(wanted) else items[0] if items else None


def _item(ev: Evaluation, function: Declared) -> Function:
    parameters, role = function.signature.parameters or (), f"an argument of {function.name}"

    def call(*arguments: Sequence[Item]) -> Sequence[Item]:
        result = function.code(
            *(_passed(each, wanted, role) for each, wanted in zip(arguments, parameters, strict=True))
        )
        return result if function.gives_sequence else [] if result is None else [result]

    return Function(_counted(ev, call), len(parameters), function.name, function.signature)


def _counted(ev: Evaluation, call: _Call, *first: object) -> _Call:
    """The call within the limits of depth and time. After an error, `catch` puts the depth right."""

    def counted(*arguments: Sequence[Item]) -> Sequence[Item]:
        ev.depth += limits.INDIRECT_CALL_DEPTH
        if ev.depth > limits.MAX_CALL_DEPTH:
            raise limits.too_many_calls()
        ev.check_time()
        result = call(*first, *arguments)
        ev.depth -= limits.INDIRECT_CALL_DEPTH
        return result

    return counted


def closure(ev: Evaluation, signature: FunctionType, code: _Call, *captured: object) -> Function:
    return Function(_counted(ev, code, ev, *captured), len(signature.parameters or ()), None, signature)


def callback(items: Sequence[Item], expected: ValueType, role: str) -> Sequence[Item]:
    """Converts a function for a built-in one, which passes it only fitting arguments. Any result may fit, too."""
    coerced, wanted = convert(items, expected, role), expected.item
    needs_no_check = isinstance(wanted, FunctionType) and wanted.result == ANYTHING
    return items if needs_no_check and all(isinstance(item, Function) for item in items) else coerced


def callee(items: Sequence[Item], arity: int) -> FunctionItem:
    function = items[0] if len(items) == 1 else None
    if not isinstance(function, Function | Map | Array):
        found = f"a sequence of {len(items)} items" if function is None else type_name(function)
        raise XQueryError("XPTY0004", f"only a function can be called, not {found}")
    if function.arity != arity:
        raise XQueryError("XPTY0004", f"a function of arity {function.arity} is called with {arity} arguments")
    return function


def partially_applied(ev: Evaluation, function: FunctionItem, *arguments: Sequence[Item] | None) -> Function:
    """`None` stands for a placeholder."""
    signature = signature_of(function)
    parameters = signature.parameters or ()
    fixed = [
        None if argument is None else convert(argument, wanted, "a fixed argument")
        for argument, wanted in zip(arguments, parameters, strict=True)
    ]
    left = tuple(wanted for argument, wanted in zip(arguments, parameters, strict=True) if argument is None)
    whole: _Call = function.call

    def call(*given: Sequence[Item]) -> Sequence[Item]:
        supply = iter(given)
        return whole(*(next(supply) if argument is None else argument for argument in fixed))

    return Function(_counted(ev, call), len(left), None, FunctionType(left, signature.result))
