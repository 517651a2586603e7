"""Runs the whole semantic pass over a program or a query."""

from collections.abc import Mapping
from dataclasses import dataclass

from dqlang import ast
from dqlang.context import UntypedNumbers
from dqlang.errors import Diagnostics
from dqlang.limits import allow_deep_recursion
from dqlang.semantics.effects import EffectAnalysis
from dqlang.semantics.named_files import check_file_names
from dqlang.semantics.options import untyped_numbers
from dqlang.semantics.placement import check_placement
from dqlang.semantics.prolog import Prolog, prolog_of
from dqlang.semantics.resolution import resolve
from dqlang.semantics.symbols import SymbolTable
from dqlang.semantics.table_analysis import analyze_tables
from dqlang.semantics.tables import TableModel
from dqlang.semantics.validation import check_context_item, validate


@dataclass(frozen=True)
class SemanticModel:
    """A semantic model holds all that the semantic pass knows of a program or a query."""

    symbols: SymbolTable
    effects: EffectAnalysis
    prologs: Mapping[int, Prolog]
    """By the identity of a declaration, or of a query's body."""
    tables: TableModel

    def prolog(self, root: ast.Node) -> Prolog:
        return self.prologs[id(root)]


def analyze(effects: EffectAnalysis, diagnostics: Diagnostics, numbers: UntypedNumbers = "decimal") -> SemanticModel:
    """Reports all static errors of XQuery. A tree without any can be compiled.

    `numbers` holds unless one of the files declares otherwise.
    """
    allow_deep_recursion()
    symbols = effects.symbols
    tree, prologs = symbols.tree, dict[int, Prolog]()
    numbers = untyped_numbers(symbols.declarations, numbers, diagnostics)
    resolve(symbols, diagnostics)
    check_placement(symbols, diagnostics)
    check_context_item(tree, diagnostics)
    check_file_names(symbols, diagnostics)
    tables = analyze_tables(effects, diagnostics)
    columns = {name: table.columns for name, table in tables.tables.items()}
    for module in symbols.modules:
        prolog = prolog_of(module, numbers, columns, diagnostics)
        for root in symbols.roots_of(module):
            prologs[id(root)] = prolog
            validate(root, prolog, diagnostics)
    return SemanticModel(symbols, effects, prologs, tables)


def checked_model(effects: EffectAnalysis, numbers: UntypedNumbers = "decimal") -> SemanticModel:
    """Runs `analyze`, and raises one error that lists all static errors."""
    model = analyze(effects, diagnostics := Diagnostics(), numbers)
    diagnostics.raise_errors()
    return model
