"""Pickles compiled code, which the standard pickler refuses.

A generated function or a closure goes by value, with its byte code. An object that a module of `dqlang` holds goes by
its name, since code compares many of these by identity. So only the very same Demaq and Python can load the result.
"""

import importlib
import io
import marshal
import pickle
import sys
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

from dqlang.xdm.atomic import TYPE_OF_CLASS

_Address = tuple[str, ...]
"""The name of a module and of one of its globals, and then perhaps a key in that."""
_BY_VALUE = (str, bytes, bool, int, float, tuple, frozenset, type(None))


def dumps(value: object) -> bytes:
    _Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def loads(content: bytes) -> Any:
    """Runs code that the content names, which must therefore come from a trusted place."""
    return _Unpickler(io.BytesIO(content)).load()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._addresses: dict[int, _Address] = {}
        for value, address in _named_objects():
            if type(value) not in _BY_VALUE:
                self._addresses.setdefault(id(value), address)

    def persistent_id(self, value: object) -> _Address | None:
        return self._addresses.get(id(value))

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type) and value in TYPE_OF_CLASS and not _is_importable(value):
            return getattr, (TYPE_OF_CLASS[value], "value_class")
        if not isinstance(value, FunctionType) or _is_importable(value):
            return NotImplemented
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        state = cells, value.__defaults__, value.__kwdefaults__
        return _empty_function, (marshal.dumps(value.__code__), value.__globals__), state, None, None, _fill_function


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, address: _Address) -> object:
        module, *keys = address
        found: Any = vars(importlib.import_module(module))
        for key in keys:
            found = found[key]
        return found


def _named_objects() -> Iterator[tuple[object, _Address]]:
    """Leaves out the modules that only the compilation of a rule set needs, so that loading does not import them."""
    for name, module in sorted(sys.modules.copy().items()):
        if name.startswith("dqlang.") and not name.startswith("dqlang.schematron."):
            yield vars(module), (name,)
            for key, value in vars(module).items():
                yield value, (name, key)
                if isinstance(value, dict) and key.isupper():
                    yield from ((entry, (name, key, at)) for at, entry in value.items() if type(at) is str)


def _is_importable(value: FunctionType | type) -> bool:
    found: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _empty_function(code: bytes, namespace: dict[str, object]) -> FunctionType:
    """The cells are filled later, since a closure may hold itself."""
    loaded = marshal.loads(code)
    return FunctionType(loaded, namespace, closure=tuple(CellType() for _ in loaded.co_freevars))


def _fill_function(function: FunctionType, state: tuple[list[object], Any, Any]) -> None:
    contents, function.__defaults__, function.__kwdefaults__ = state
    for cell, content in zip(function.__closure__ or (), contents, strict=True):
        cell.cell_contents = content
