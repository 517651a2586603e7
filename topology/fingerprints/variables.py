"""Gives the values of external variables one spelling, so that fingerprints can include them."""

from collections.abc import Iterable, Mapping

from dqlang import ast, query
from dqlang.errors import XQueryError
from dqlang.runtime.variables import passed_for
from dqlang.semantics.symbols import SymbolTable


class ExternalValues:
    """The values that a configuration gives external variables, as text. `--set n=07` and the integer 7 are alike."""

    def __init__(self, symbols: SymbolTable, configuration: Mapping[str, object]) -> None:
        self._symbols = symbols
        self._configuration = configuration
        self._texts: dict[ast.Name, str | None] = {}

    def among(self, definitions: Iterable[ast.Declaration]) -> dict[ast.Name, str]:
        """The value of each external variable among the definitions that does not have its default."""
        names = [found.name for found in definitions if isinstance(found, ast.VariableDecl) and found.external]
        self._texts.update((name, self._text(name)) for name in names if name not in self._texts)
        return {name: text for name in names if (text := self._texts[name]) is not None}

    def _text(self, name: ast.Name) -> str | None:
        if (spelling := passed_for(name, self._configuration)) is None:
            return None
        if (given := self._evaluated(name, self._configuration)) is None:
            return repr(self._configuration[spelling])
        others = {key: value for key, value in self._configuration.items() if key != spelling}
        return None if given == self._evaluated(name, others) else given

    def _evaluated(self, name: ast.Name, configuration: Mapping[str, object]) -> str | None:
        """`None` if the variable has no value, or one without a text, such as a map."""
        reference = ast.VariableRef(name)
        definitions = self._symbols.definitions(reference)
        names = (found.name for found in definitions if isinstance(found, ast.VariableDecl))
        given = {key: configuration[key] for used in names if (key := passed_for(used, configuration))}
        joined = ast.FunctionCall(ast.Name(ast.FN, "string-join"), (reference, ast.Literal("\n")))
        try:
            return str(query.run(ast.Query(ast.Module("", tuple(definitions)), joined), None, given)[0])
        except XQueryError:
            return None
