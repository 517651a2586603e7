"""Reads the declarations of XSLT in a rule set and in the libraries that it includes or imports."""

from collections.abc import Iterator
from pathlib import Path

from dqlang import ast
from dqlang.errors import Diagnostics, XQueryError
from dqlang.schematron.reading.expressions import ExpressionTranslator, Variables, nested
from dqlang.schematron.reading.generated import generated_name
from dqlang.schematron.reading.instructions import InstructionTranslator, check_attributes, significant
from dqlang.schematron.reading.keys import key_declarations
from dqlang.schematron.reading.size_limit import check_chain
from dqlang.schematron.reading.sources import XSL, RuleSetElement, SourceFiles
from dqlang.schematron.reading.xpath import check_nesting
from dqlang.semantics.prolog import prolog_of
from dqlang.semantics.resolution import is_reserved
from dqlang.semantics.scopes import VariableKey
from dqlang.semantics.symbols import FunctionKey

_DECLARATIONS = ("function", "variable", "param", "key", "decimal-format")
_WITHOUT_EFFECT = ("output", "template", "attribute-set", "character-map", "preserve-space")
"""In a library, these concern only instructions that a rule set cannot use."""
_FORMAT_PROPERTIES = (
    *("decimal-separator", "grouping-separator", "exponent-separator", "pattern-separator", "infinity", "NaN"),
    *("minus-sign", "percent", "per-mille", "zero-digit", "digit"),
)


class XsltDeclarations:
    """The XSLT declarations of a rule set. A declaration overrides one of the same name in an imported library."""

    def __init__(self, schema: RuleSetElement, files: SourceFiles, expressions: ExpressionTranslator) -> None:
        self.variables: dict[VariableKey, RuleSetElement] = {}
        self._functions: dict[FunctionKey, RuleSetElement] = {}
        self._keys: dict[tuple[str, str], list[RuleSetElement]] = {}
        self._formats: list[ast.DecimalFormatDecl] = []
        self._files = files
        self._expressions = expressions
        self._diagnostics = expressions.diagnostics
        self._read: set[Path] = set()
        self._read_level((schema,))

    def translated(self, variables: Variables) -> Iterator[ast.Declaration]:
        """The declarations other than variables. Call it last, since keys also cover the documents that rules read."""
        yield from self._formats
        for (name, arity), element in self._functions.items():
            with self._diagnostics.recovering():
                yield self._function(element, self._expressions.functions[name, arity], variables)
        for name, definitions in self._keys.items():
            with self._diagnostics.recovering():
                yield from key_declarations(self._expressions.keys[name], definitions, self._expressions, variables)

    def _read_level(self, chain: tuple[RuleSetElement, ...]) -> None:
        """Reads a module with all that it includes, and then what these import, the last import first."""
        own: set[VariableKey | FunctionKey] = set()
        imports = []
        for element, reached_by in self._top_level(chain):
            with self._diagnostics.recovering():
                if element.local == "import":
                    imports.append((element, reached_by))
                else:
                    self._declare(element, own)
        for element, reached_by in reversed(imports):
            with self._diagnostics.recovering():
                if library := self._library(element, reached_by):
                    self._read_level((*reached_by, library))

    def _top_level(
        self, chain: tuple[RuleSetElement, ...]
    ) -> Iterator[tuple[RuleSetElement, tuple[RuleSetElement, ...]]]:
        for element in chain[-1].children:
            with self._diagnostics.recovering():
                if element.is_a("include", uri=XSL):
                    if library := self._library(element, chain):
                        yield from self._top_level((*chain, library))
                elif element.is_a("import", *_DECLARATIONS, uri=XSL):
                    yield element, chain
                elif element.uri == XSL and not (len(chain) > 1 and element.local in _WITHOUT_EFFECT):
                    raise element.error(f"{element} is not supported in a rule set")

    def _library(self, reference: RuleSetElement, chain: tuple[RuleSetElement, ...]) -> RuleSetElement | None:
        """The stylesheet that an element names, unless it has been read."""
        href = reference.required("href")
        library = self._files.referenced(href, reference)
        if not library.is_a("stylesheet", "transform", uri=XSL):
            raise reference.error(f"{href} is not a stylesheet")
        check_chain(chain, library, reference, href)
        if library.file in self._read:
            return None
        self._read.add(library.file)
        with self._diagnostics.recovering():
            check_attributes(library)
        return library

    def _declare(self, element: RuleSetElement, own: set[VariableKey | FunctionKey]) -> None:
        """`own` holds the names that have been declared with the same import precedence."""
        if element.local == "decimal-format":
            self._formats.append(self._decimal_format(element))
            return
        name = self._expressions.reader.name(element)
        key: VariableKey | FunctionKey
        if element.local == "key":
            self._expressions.keys.setdefault(name.expanded, generated_name(f"key-{len(self._keys)}"))
            self._keys.setdefault(name.expanded, []).append(element)
            check_attributes(element)
            return
        if element.local == "function":
            if not name.uri or is_reserved(name):
                raise element.error(f"the function {name} needs a prefix of the rule set's own")
            key = name.expanded, len(element.named("param", uri=XSL))
            self._functions.setdefault(key, element)
            self._expressions.functions.setdefault(key, name)
        else:
            key = name.expanded
            self.variables.setdefault(key, element)
        if key in own:
            raise element.error(f"{element} {name} is declared twice")
        own.add(key)
        check_attributes(element)
        if element.token("required") in ("yes", "true", "1"):
            raise element.error(f"nothing can give the required parameter ${name} a value")

    def _decimal_format(self, element: RuleSetElement) -> ast.DecimalFormatDecl:
        properties = {key: value for key, value in element.attributes.items() if key != "name"}
        if unknown := sorted(properties.keys() - set(_FORMAT_PROPERTIES)):
            raise element.error(f"the attribute {unknown[0]} of {element} is not supported")
        name = self._expressions.reader.name(element) if "name" in element.attributes else None
        declaration = ast.DecimalFormatDecl(name, tuple(properties.items()), position=element.position)
        prolog_of(ast.Module("", (*self._formats, declaration)), "double", {}, problems := Diagnostics())
        try:
            problems.raise_errors()
        except XQueryError as error:
            raise element.error(error.description) from None
        return declaration

    def _function(self, element: RuleSetElement, name: ast.Name, variables: Variables) -> ast.FunctionDecl:
        declared, content = element.named("param", uri=XSL), significant(element.content)
        parameters, own = [], dict[VariableKey, ast.Name]()
        for parameter in declared:
            check_attributes(parameter)
            variable = self._expressions.reader.name(parameter)
            if own.setdefault(variable.expanded, variable) is not variable:
                raise parameter.error(f"there are two parameters ${variable}")
            if "select" in parameter.attributes or significant(parameter.content):
                raise parameter.error("a parameter of a function cannot have a default")
            wanted = self._expressions.sequence_type(parameter)
            parameters.append(ast.Variable(variable, wanted, position=parameter.position))
        if content[: len(declared)] != declared:
            raise element.error("the parameters of a function must stand before its body")
        returns, scope = self._expressions.sequence_type(element), nested(variables, own)
        body = InstructionTranslator(self._expressions).content(
            content[len(declared) :], scope, element.position, returns
        )
        function = ast.FunctionDecl(name, tuple(parameters), returns, body, position=element.position)
        check_nesting(function)
        return function
