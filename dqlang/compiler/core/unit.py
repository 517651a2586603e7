"""The state of one compilation. An application or a query becomes one Python module."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dqlang import ast
from dqlang.compiler.history.planner import HistoryPlanner
from dqlang.compiler.python.code import Identifier
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values.forms import Form
from dqlang.compiler.values.types import Type
from dqlang.errors import Diagnostics
from dqlang.files.loaded import LoadedFiles
from dqlang.runtime.function_items import Library
from dqlang.runtime.summaries import Derived, Projection
from dqlang.runtime.variables import Cell
from dqlang.semantics.model import SemanticModel
from dqlang.semantics.prolog import Prolog
from dqlang.xdm.items import Item
from dqlang.xdm.shapes import Shapes

Global = ast.VariableDecl | ast.ContextItemDecl
Externals = Callable[[Global], Sequence[Item] | None]
"""Returns the value that was passed for an external variable, or for the context item of a query."""


@dataclass
class CompiledDefinition:
    """A compiled definition is the Python function for a declared function or for a global variable's value."""

    name: Identifier
    type: Type
    """The type of its result. It is narrowed once the body is compiled, unless the body has used the definition."""
    is_done: bool = False
    is_reentered: bool = False
    """Whether it was used while its body was being compiled. Each cycle of calls has one such definition."""


class CompiledPart(NamedTuple):
    """A compiled part is the function of one message that a summary or an index is made from."""

    derived: Derived
    function: Identifier
    type: Type


@dataclass
class ProjectionColumns:
    """The columns of one queue's or slicing's projection: the paths and the forms that the code has asked for."""

    projection: Projection
    columns: list[tuple[ast.Expr, Form | None]] = field(default_factory=list)


class Unit:
    """A unit holds what all code of one application or query shares."""

    is_lenient = False
    """Whether operators avoid the errors that Saxon avoids, as XPath allows. `and` and `or` hide the error of an
    operand if another one decides, and an empty left operand spares the right one.
    """

    def __init__(
        self,
        model: SemanticModel,
        externals: Externals,
        diagnostics: Diagnostics,
        *,
        optimize: bool,
        max_output_bytes: int | None = None,
        is_indexed: bool = False,
        files: Mapping[str, LoadedFiles] | None = None,
    ) -> None:
        """`files` has the loaded files of each source file."""
        self.model = model
        self._files = files or {}
        self.externals = externals
        self.diagnostics = diagnostics
        self.optimize = optimize
        self.max_output_bytes = max_output_bytes
        self.is_indexed = is_indexed
        """Whether the evaluation has a `TreeIndex` of its message as `index`, and that one's `children` as its own."""
        self.is_application = isinstance(model.symbols.tree, ast.Program)
        self.history = HistoryPlanner(model, optimize=optimize)
        self.writer = Writer()
        self.library = Library()
        self.context_item: ast.ContextItemDecl | None = None
        """Set if a query has one."""
        self.definitions: dict[int, CompiledDefinition] = {}
        """By the identity of the specialization or of the global variable's declaration."""
        self.cells: dict[int, Cell] = {}
        """By the identity of the global variable's declaration."""
        self.parts: dict[Hashable, CompiledPart] = {}
        self.projections: dict[str, ProjectionColumns] = {}
        """By queue or slicing."""
        self.shapes: defaultdict[str, Shapes] = defaultdict(lambda: Shapes(learns=optimize))
        """By queue."""
        self._prologs: dict[int, Prolog] = {}

    def prolog(self, root: ast.Node) -> Prolog:
        """Returns the prolog of a declaration's file, with a static context that finds this unit's functions."""
        prolog = self.model.prolog(root)
        if id(prolog) not in self._prologs:
            files = self._files.get(prolog.module.file, prolog.static.files)
            static = replace(prolog.static, find_function=self.library.find, files=files)
            self._prologs[id(prolog)] = replace(prolog, static=static)
        return self._prologs[id(prolog)]
