"""Resolves the prefixes of names.

A declaration also holds for the text before it: in a `.dq` file, and among a constructor's attributes. So each name
is noted with its scope, and gets its namespace when the whole file has been read, before anyone else sees the tree.
"""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from dqlang import ast
from dqlang.errors import Position, XQueryError, suggestion

XMLNS = "http://www.w3.org/2000/xmlns/"

# The keys under which unprefixed names are looked up. No prefix starts with a space.
ELEMENT = ""
FUNCTION = " function"
NO_NAMESPACE = " none"
XQUERY = " xquery"

_DEFAULTS = {ELEMENT: "", FUNCTION: ast.FN, NO_NAMESPACE: "", XQUERY: ast.XQUERY}
_Named = TypeVar("_Named", ast.Name, ast.NameTest)


class PendingName(NamedTuple):
    """A name that waits for its namespace, with the bindings that are in scope for it."""

    name: ast.Name | ast.NameTest
    key: str
    """Its prefix, or the key of its default namespace."""
    scope: ChainMap[str, str]

    def resolve(self) -> bool:
        """Sets the name's namespace. If the prefix is not declared, it sets a stand-in and returns false."""
        uri = self.scope.get(self.key)
        is_declared = bool(uri or not self.name.prefix)
        object.__setattr__(self.name, "uri", uri if is_declared else f"undeclared:{self.key}")
        return is_declared

    def error(self) -> XQueryError:
        known = (prefix for prefix in self.scope if prefix not in _DEFAULTS and prefix != self.key)
        problem = f"the prefix {self.key} is not declared{suggestion(self.key, known)}"
        return XQueryError("XPST0081", problem, self.name.position)


class Namespaces:
    """The namespace bindings of one file, and the names that wait for theirs."""

    def __init__(self) -> None:
        self._scope = ChainMap({}, ast.PREDECLARED_NAMESPACES | _DEFAULTS)
        self._pending: list[PendingName] = []

    def later(self, name: _Named, default: str) -> _Named:
        self._pending.append(PendingName(name, name.prefix or default, self._scope))
        return name

    def bind(self, prefix: str, uri: str, position: Position, repeated_code: str) -> None:
        """Declares a prefix or a default in the innermost scope."""
        if prefix in self._scope.maps[0]:
            what = "the default namespace" if prefix in _DEFAULTS else f"the prefix {prefix}"
            raise XQueryError(repeated_code, f"{what} is declared twice", position)
        if prefix == "xmlns" or uri == XMLNS or (prefix == "xml") != (uri == ast.XML):
            raise XQueryError("XQST0070", "the prefixes xml and xmlns and their namespaces are fixed", position)
        self._scope[prefix] = uri

    @contextmanager
    def nested(self) -> Iterator[None]:
        outer, self._scope = self._scope, self._scope.new_child()
        try:
            yield
        finally:
            self._scope = outer

    def take_pending(self) -> list[PendingName]:
        """The names that have been read since the last call."""
        pending, self._pending = self._pending, []
        return pending
