"""Assembles a Python module from statements, and keeps the source position of each line.

Names are numbered, and literals are constants in the module's namespace. Each operation that can fail has a line of
its own, so a traceback is enough to locate an error.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import Any, LiteralString, TypeVar

from dqlang.compiler.python.code import Code, Identifier, Local, called
from dqlang.compiler.python.statements import Assign, Block, For, FunctionDef, Hole, If, Line, PythonStatement, Raise
from dqlang.errors import Position
from dqlang.limits.interruption import GENERATED
from dqlang.runtime.failures import POSITIONS

MAX_DEPTH = 11
"""CPython allows 20 nested loops and `try` blocks. One expression opens only a few beyond this depth."""
_Statement = TypeVar("_Statement", bound=PythonStatement)
_Block = TypeVar("_Block", bound=Block)


class Writer:
    """A writer appends statements to its current block, and tags them with its current source position."""

    def __init__(self) -> None:
        self.position: Position | None = None
        self.current: Block = Hole()
        self._namespace: dict[str, Any] = {"__name__": GENERATED}
        self._lines: list[Line] = []
        self._helpers: dict[object, Identifier] = {}
        self._numbers = count(1)

    @property
    def too_deep(self) -> bool:
        return self.current.depth > MAX_DEPTH

    @property
    def is_in_loop(self) -> bool:
        return any(isinstance(block, For) for block in self.current.enclosing())

    @property
    def source(self) -> str:
        return "".join(f"{text}\n" for text, _ in self._lines)

    def name(self, stem: LiteralString) -> Identifier:
        return Identifier(f"{stem}{next(self._numbers)}")

    def local(self) -> Local:
        return Local(next(self._numbers))

    def constant(self, value: object) -> Identifier:
        name = self.name("k")
        self._namespace[name.text] = value
        return name

    def helper(self, function: Callable[..., object]) -> Identifier:
        """The name under which generated code reaches a function or a class of the runtime."""
        if function not in self._helpers:
            stem = getattr(function, "__name__", "")
            name = self._helpers[function] = self.name(f"{stem if stem.isidentifier() else 'helper'}_")
            self._namespace[name.text] = function
        return self._helpers[function]

    def call(self, function: Callable[..., object], *arguments: Code) -> Code:
        return called(self.helper(function), *arguments)

    def add(self, statement: _Statement) -> _Statement:
        statement.position = self.position
        self.current.append(statement)
        return statement

    def hole(self) -> Block:
        return self.add(Hole())

    def let(self, code: Code) -> Identifier:
        """Evaluates `code` here, and returns a name for its value."""
        return code if isinstance(code, Identifier) else self.variable(code)

    def variable(self, code: Code) -> Local:
        """Defines a new local variable that may be assigned again."""
        self.add(Assign(local := self.local(), code))
        return local

    @contextmanager
    def inside(self, block: _Block) -> Iterator[_Block]:
        """Makes a block the current one."""
        outer, self.current = self.current, block
        try:
            yield block
        finally:
            self.current = outer

    def block(self, block: _Block) -> AbstractContextManager[_Block]:
        """Adds a block, and makes it the current one."""
        return self.inside(self.add(block))

    @contextmanager
    def at(self, position: Position | None) -> Iterator[None]:
        outer, self.position = self.position, position
        try:
            yield
        finally:
            self.position = outer

    def add_if(self, test: Code, statement: PythonStatement) -> None:
        statement.position = self.position
        self.add(If(test)).append(statement)

    def fail_if(self, test: Code, error: Callable[..., Exception], *arguments: Code) -> None:
        self.add_if(test, Raise(self.call(error, *arguments)))

    @contextmanager
    def function(self, arity: int = 0, name: Identifier | None = None) -> Iterator[FunctionDef]:
        """Writes a top-level function, whatever the current block is."""
        function = FunctionDef(name or self.name("function"), [self.local() for _ in range(arity)])
        function.position = self.position
        with self.inside(function):
            yield function
            function.complete()
        function.render("", self._lines)

    def load(self) -> Callable[[Identifier], Any]:
        """Runs the module, and returns a look-up of its functions by name."""
        self._namespace[POSITIONS] = [position for _, position in self._lines]
        exec(compile(self.source, "<compiled XQuery>", "exec"), self._namespace)
        return lambda name: self._namespace[name.text]
