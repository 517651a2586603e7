"""Python statements. Each says which local variables it uses and defines, and is rendered as one line."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from dqlang.compiler.python.code import EV, Code, Identifier, Local, called, commas, py
from dqlang.errors import Position

Line = tuple[str, Position | None]
_INDENT = "    "


class PythonStatement:
    """A statement, with the position of the XQuery expression that it was written for."""

    position: Position | None = None
    uses: frozenset[Local] = frozenset()
    definitions: frozenset[Local] = frozenset()

    @abstractmethod
    def render(self, indent: str, lines: list[Line]) -> None:
        """Appends its source to `lines`."""


class Simple(PythonStatement):
    """A statement without a body."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self.uses = code.uses

    def render(self, indent: str, lines: list[Line]) -> None:
        lines.append((indent + self._code.text, self.position))


class Evaluate(Simple):
    """An expression that is evaluated for its effect."""


class Assign(Simple):
    """An assignment to a local variable or to an attribute."""

    def __init__(self, target: Code, value: Code) -> None:
        super().__init__(py("{} = {}", target, value))
        if isinstance(target, Local):
            self.uses, self.definitions = value.uses, target.uses


class Unpack(Simple):
    """An assignment of the members of a tuple to local variables."""

    def __init__(self, targets: Sequence[Code], value: Code) -> None:
        super().__init__(py("{}, = {}", commas(targets), value))
        self.uses, self.definitions = value.uses, commas(targets).uses


class Increment(Simple):
    """An addition to a variable or an attribute that has a value already."""

    def __init__(self, target: Code, amount: Code | int) -> None:
        super().__init__(py("{} += {}", target, amount))


class Return(Simple):
    """A `return` with a value."""

    def __init__(self, value: Code) -> None:
        super().__init__(py("return {}", value))


class Raise(Simple):
    """A `raise`. Without an error, it raises the one that is being handled."""

    def __init__(self, error: Code | None = None) -> None:
        super().__init__(py("raise {}", error) if error else py("raise"))


class Break(Simple):
    """A `break` out of the innermost loop."""

    def __init__(self) -> None:
        super().__init__(py("break"))


class Continue(Simple):
    """A `continue` with the next round of the innermost loop."""

    def __init__(self) -> None:
        super().__init__(py("continue"))


class Block(PythonStatement):
    """A statement with a body, which stays open for more statements until its function is complete."""

    parent: "Block | None" = None
    function: "FunctionDef"
    depth = 1
    """The indentation level of its body."""

    def __init__(self) -> None:
        self.body: list[PythonStatement] = []

    def append(self, statement: PythonStatement) -> None:
        self.body.append(statement)
        if isinstance(statement, Block):
            statement.parent, statement.function = self, self.function
            statement.depth = self.depth + isinstance(statement, Compound)

    def enclosing(self) -> Iterator["Block"]:
        """Yields this block and those around it in its function, innermost first."""
        block: Block | None = self
        while block:
            yield block
            block = block.parent

    def walk(self) -> Iterator[PythonStatement]:
        """Yields all statements inside it, in no particular order."""
        pending = [*self.body]
        while pending:
            yield (statement := pending.pop())
            if isinstance(statement, Block):
                pending += statement.body

    def render(self, indent: str, lines: list[Line]) -> None:
        for statement in self.body:
            statement.render(indent, lines)


class Hole(Block):
    """A reserved place for statements that are written later. It has no line of its own."""


class Compound(Block):
    """A block with a header line and an indented body."""

    @abstractmethod
    def header(self) -> Code: ...

    def render(self, indent: str, lines: list[Line]) -> None:
        lines.append((f"{indent}{self.header().text}:", self.position))
        start = len(lines)
        super().render(indent + _INDENT, lines)
        if len(lines) == start:
            lines.append((f"{indent}{_INDENT}pass", self.position))


class If(Compound):
    """An `if` without an `else`."""

    def __init__(self, test: Code) -> None:
        super().__init__()
        self.test = test
        self.uses = test.uses

    def header(self) -> Code:
        return py("if {}", self.test)


class For(Compound):
    """A loop over one or more iterables of the same length, side by side."""

    def __init__(self, *bindings: tuple[Code, Code]) -> None:
        """Each binding is a target and an iterable."""
        super().__init__()
        self.targets: list[Code] = []
        self.iterables: list[Code] = []
        for target, iterable in bindings:
            self.bind(target, iterable)

    def bind(self, target: Code, iterable: Code) -> None:
        self.targets.append(target)
        self.iterables.append(iterable)
        self.definitions |= target.uses
        self.uses |= iterable.uses

    def header(self) -> Code:
        iterable = self.iterables[0] if len(self.iterables) == 1 else py("zip({})", commas(self.iterables))
        return py("for {} in {}", commas(self.targets), iterable)


class Try(Compound):
    """A `try`, which an `Except` must follow."""

    def header(self) -> Code:
        return py("try")


class Except(Compound):
    """An `except` clause that names the error it has caught."""

    def __init__(self, error_class: Identifier, error: Local) -> None:
        super().__init__()
        self.error_class = error_class
        self.error = error
        self.definitions = error.uses

    def header(self) -> Code:
        return py("except {} as {}", self.error_class, self.error)


class Finally(Compound):
    """A `finally` clause."""

    def header(self) -> Code:
        return py("finally")


class FunctionDef(Compound):
    """A top-level function. It takes the evaluation, the variables that it captures, and then its own parameters."""

    def __init__(self, name: Identifier, parameters: Sequence[Local]) -> None:
        super().__init__()
        self.function = self
        self.name = name
        self.parameters = parameters
        self.captured: list[Local] = []
        """The variables that its body uses and does not define. Known once it is complete."""
        self._deferred: deque[Callable[[], object]] = deque()

    def defer(self, step: Callable[[], object]) -> None:
        """Runs a step when the body has been written, before the steps that were deferred earlier."""
        self._deferred.appendleft(step)

    def defer_to_end(self, step: Callable[[], object]) -> None:
        """Runs a step after all steps that are waiting, and after any that `defer` adds."""
        self._deferred.append(step)

    def complete(self) -> None:
        while self._deferred:
            self._deferred.popleft()()
        used, defined = set[Local](), set(self.parameters)
        for statement in self.walk():
            used |= statement.uses
            defined |= statement.definitions
        self.captured = sorted(used - defined, key=lambda local: local.number)

    def call(self, *arguments: Code) -> Code:
        return called(self.name, EV, *self.captured, *arguments)

    def header(self) -> Code:
        return py("def {}", self.call(*self.parameters))
