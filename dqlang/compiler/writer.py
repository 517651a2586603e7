"""Collects generated Python, and the source position of each of its lines.

Nothing that a user wrote is ever part of a line: names are numbered, and literals are constants in the module's
namespace. Each operation that can fail has a line of its own, so a traceback is enough to place an error.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dqlang.errors import Position
from dqlang.limits.interruption import GENERATED
from dqlang.runtime.failures import POSITIONS

MAX_DEPTH = 11
"""CPython allows 20 nested loops and `try` blocks. One expression opens only a few beyond this depth."""
_LOCAL = re.compile(r"\bv\d+\b")


@dataclass(slots=True, eq=False)
class Function:
    """A top-level function. `captured` are the locals of its surroundings that it takes as its first parameters."""

    name: str
    own: set[str] = field(default_factory=set)
    captured: list[str] = field(default_factory=list)
    last_steps: list[Callable[[], object]] = field(default_factory=list)
    """Run, the latest first, when all else is written."""

    def call(self, *arguments: str) -> str:
        return f"{self.name}({', '.join(['ev', *self.captured, *arguments])})"


@dataclass(slots=True, eq=False)
class Block:
    """A line, and the lines below it. Without text it is a hole: a place that is filled later, and not indented."""

    text: str
    position: Position | None
    function: Function
    parent: "Block | None"
    depth: int
    """Of the lines in its body."""
    body: list["Block"] = field(default_factory=list)

    def lines(self) -> list[tuple[str, Position | None]]:
        inner = [line for block in self.body for line in block.lines()]
        if not self.text:
            return inner
        if self.text.endswith(":") and not inner:
            inner = [(f"{'    ' * self.depth}pass", self.position)]
        return [(f"{'    ' * (self.depth - 1)}{self.text}", self.position), *inner]


class Writer:
    def __init__(self) -> None:
        self.position: Position | None = None
        self.current = Block("", None, Function(""), None, 0)
        self._namespace: dict[str, object] = {"__name__": GENERATED}
        self._lines: list[tuple[str, Position | None]] = []
        self._helpers: dict[object, str] = {}
        self._count = 0

    @property
    def too_deep(self) -> bool:
        return self.current.depth > MAX_DEPTH

    @property
    def is_in_loop(self) -> bool:
        block: Block | None = self.current
        while block and not block.text.startswith("for "):
            block = block.parent
        return block is not None

    @property
    def source(self) -> str:
        return "".join(f"{text}\n" for text, _ in self._lines)

    def name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def local(self) -> str:
        self.current.function.own.add(name := self.name("v"))
        return name

    def constant(self, value: object) -> str:
        self._namespace[name := self.name("k")] = value
        return name

    def helper(self, function: Callable[..., object]) -> str:
        """The name under which generated code reaches one of our own functions or classes."""
        if function not in self._helpers:
            stem = re.sub(r"\W", "", getattr(function, "__name__", "helper"))
            name = self._helpers[function] = self.name(f"{stem}_")
            self._namespace[name] = function
        return self._helpers[function]

    def call(self, function: Callable[..., object], *arguments: str) -> str:
        return f"{self.helper(function)}({', '.join(arguments)})"

    def line(self, text: str) -> Block:
        above = self.current
        above.body.append(block := Block(text, self.position, above.function, above, above.depth + bool(text)))
        return block

    def hole(self) -> Block:
        return self.line("")

    def let(self, code: str) -> str:
        """Evaluates `code` here, and gives a name for its value."""
        return code if code.isidentifier() else self.variable(code)

    def variable(self, code: str) -> str:
        """A new local that may be assigned again."""
        self.line(f"{(name := self.local())} = {code}")
        return name

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        """Adds lines to the end of a block."""
        outer, self.current = self.current, block
        try:
            yield block
        finally:
            self.current = outer

    @contextmanager
    def block(self, header: str) -> Iterator[Block]:
        with self.inside(self.line(header)) as block:
            yield block

    def fail_if(self, condition: str, error: Callable[..., Exception], *arguments: str) -> None:
        self.line(f"if {condition}: raise {self.call(error, *arguments)}")

    @contextmanager
    def function(self, arity: int = 0, name: str | None = None) -> Iterator[tuple[Function, list[str]]]:
        """Writes a top-level function, wherever the writer stands. Its very first parameter is the evaluation, `ev`."""
        function = Function(name or self.name("function"))
        with self.inside(Block("def:", self.position, function, None, 1)) as block:
            parameters = [self.local() for _ in range(arity)]
            yield function, parameters
            while function.last_steps:
                function.last_steps.pop()()
        _, *lines = block.lines()
        function.captured = sorted({local for text, _ in lines for local in _LOCAL.findall(text)} - function.own)
        self._lines += [(f"def {function.call(*parameters)}:", block.position), *lines]

    def load(self) -> dict[str, object]:
        """Runs the module, and gives its namespace."""
        self._namespace[POSITIONS] = [position for _, position in self._lines]
        exec(compile(self.source, "<compiled XQuery>", "exec"), self._namespace)
        return self._namespace
