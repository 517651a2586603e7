"""Translates the XPath of a rule set to XQuery: checks its names, and replaces the functions that XSLT adds."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

from lxml import etree

from dqlang import ast, functions
from dqlang.errors import Diagnostics, Error, Position, XQueryError, suggestion
from dqlang.files.finder import FileFinder
from dqlang.runtime.casts import CONSTRUCTORS
from dqlang.schematron.model import CURRENT
from dqlang.schematron.reading import xpath1
from dqlang.schematron.reading.generated import HelperFunctions, call, filled, generated_name
from dqlang.schematron.reading.sources import RuleSetElement, rule_set_error
from dqlang.schematron.reading.xpath import XPathReader
from dqlang.semantics.declared_types import atomic_type, cast_type, node_type
from dqlang.semantics.scopes import Bindings, VariableKey, free_variables, walk_scoped
from dqlang.semantics.symbols import FunctionKey

Variables = Mapping[VariableKey, ast.Name]
"""The variables in scope, each with the name that it has in the translation."""

_XSLT_ARITIES = {"current": (0,), "key": (2, 3), "document": (1,), "doc": (1,), "doc-available": (1,)}
_UNAVAILABLE = (
    *("collection", "uri-collection", "unparsed-text", "unparsed-text-lines", "unparsed-text-available", "json-doc"),
    *("transform", "load-xquery-module", "function-lookup", "environment-variable", "available-environment-variables"),
)
_XQUERY_ONLY = frozenset(
    [
        *(ast.DirectElement, ast.DirectComment, ast.DirectInstruction, ast.ComputedNode, ast.StringConstructor),
        *(ast.Switch, ast.Typeswitch, ast.TryCatch, ast.Ordered, ast.Extension, ast.Annotation),
        *(ast.WindowClause, ast.WhereClause, ast.CountClause, ast.GroupByClause, ast.OrderByClause),
        *(ast.EnqueueExpr, ast.DeleteExpr, ast.CreateQueueExpr, ast.DestroyQueueExpr),
    ]
)


class ExpressionTranslator:
    """An expression translator reports the errors of each expression, and gives `()` for one that has any."""

    def __init__(self, reader: XPathReader, finder: FileFinder, diagnostics: Diagnostics, *, is_xpath1: bool) -> None:
        self.reader = reader
        self.diagnostics = diagnostics
        self.is_xpath1 = is_xpath1
        self.helpers = HelperFunctions()
        self.functions: dict[FunctionKey, ast.Name] = {}
        """The functions that the rule set declares. These and the keys are entered before anything is translated."""
        self.keys: dict[tuple[str, str], ast.Name] = {}
        """The generated function that looks up each key."""
        self.documents: dict[Path, ast.VariableDecl] = {}
        """The generated variable for each file that `document()` names."""
        self._finder = finder

    def attribute(self, element: RuleSetElement, name: str, variables: Variables) -> ast.Expr:
        """The expression in a required attribute. `current()` becomes the variable `CURRENT`."""
        with self.diagnostics.recovering():
            return self.text(element.required(name), element, variables, element.position_of(name))
        return ast.SequenceExpr(position=element.position)

    def text(self, text: str, element: RuleSetElement, variables: Variables, position: Position) -> ast.Expr:
        """Raises the first error of the expression, and reports any others."""
        tree = self.reader.expression(text, element, position)
        errors: list[XQueryError] = []
        changes: dict[int, ast.Name | None] = {}
        for node, bindings in walk_scoped(tree):
            try:
                self._check(node, bindings, variables, changes)
            except XQueryError as error:
                errors.append(rule_set_error(error.description, position))
        for other in errors[1:]:
            self.diagnostics.report(other)
        if errors:
            raise errors[0]
        return cast(ast.Expr, self._lowered(tree, element, changes)) if changes or self.is_xpath1 else tree

    def sequence_type(self, element: RuleSetElement) -> ast.SequenceType | None:
        """The type in the attribute `as`, unless it is missing or in error."""
        try:
            wanted = self.reader.sequence_type(element)
            for node in ast.walk(wanted) if wanted else ():
                self._check(node, {}, {}, {})
        except XQueryError as error:
            self.diagnostics.report(element.error(error.description))
            return None
        return wanted

    def _check(
        self, node: ast.Node, bindings: Bindings, variables: Variables, changes: dict[int, ast.Name | None]
    ) -> None:
        """Checks one node. Enters it in `changes` if it is a call to replace, or a variable that has another name."""
        match node:
            case ast.Name() | ast.NameTest() | ast.Step() | ast.Path() | ast.Literal():
                pass
            case ast.VariableRef(name) if name.expanded not in bindings:
                if name.expanded not in variables:
                    known = [f"${local}" for _, local in (*bindings, *variables)]
                    raise rule_set_error(f"there is no variable ${name}{suggestion(f'${name}', known)}", None)
                if variables[name.expanded].expanded != name.expanded:
                    changes[id(node)] = variables[name.expanded]
            case ast.FunctionCall(name) if name.uri == ast.FN and node.arity in _XSLT_ARITIES.get(name.local, ()):
                changes[id(node)] = None
            case ast.FunctionCall() | ast.FunctionRef():
                self._check_function(node.name, node.arity)
            case ast.AtomicType(name):
                atomic_type(name)
            case ast.KindTest():
                node_type(node)
            case ast.Cast(_, name) | ast.Castable(_, name):
                cast_type(name)
            case _ if type(node) in _XQUERY_ONLY:
                raise rule_set_error("a rule set is written in XPath, and this expression is XQuery", None)

    def _check_function(self, name: ast.Name, arity: int) -> None:
        is_standard = name.uri == ast.FN
        if name.uri == ast.QS or (is_standard and name.local in _UNAVAILABLE):
            raise rule_set_error(f"the function {name} is not available in a rule set", None)
        if is_standard and name.local in _XSLT_ARITIES:
            arities = {*_XSLT_ARITIES[name.local]}
            if arity in arities:
                raise rule_set_error(f"the function {name} can be called, but not named as a function item", None)
        elif (name.expanded, arity) in self.functions or functions.lookup(*name.expanded, arity):
            return
        elif name.uri == ast.XS and name.local in CONSTRUCTORS:
            arities = {1}
        else:
            arities = {*functions.overloads(*name.expanded), *(n for key, n in self.functions if key == name.expanded)}
        if not arities:
            siblings = [str(replace(name, local=local)) for local in functions.names(name.uri)]
            advice = suggestion(str(name), [*siblings, *map(str, self.functions.values())])
            raise rule_set_error(f"there is no function {name}{advice}", None)
        if arity not in arities:
            counts = " or ".join(map(str, sorted(arities)))
            raise rule_set_error(f"the number of arguments of {name} must be {counts}, not {arity}", None)

    def _lowered(self, node: ast.Node, element: RuleSetElement, changes: Mapping[int, ast.Name | None]) -> ast.Node:
        if name := changes.get(id(node)):
            return ast.VariableRef(name, position=node.position)
        lowered = ast.map_children(node, lambda child: self._lowered(child, element, changes))
        if id(node) in changes and isinstance(lowered, ast.FunctionCall):
            return self._xslt_call(lowered, element)
        return xpath1.converted(lowered, self.helpers) if self.is_xpath1 else lowered

    def _xslt_call(self, node: ast.FunctionCall, element: RuleSetElement) -> ast.Expr:
        at = node.position
        match node.name.local, node.arguments:
            case "current", _:
                return ast.VariableRef(CURRENT, position=at)
            case "key", [ast.Literal(str(text)), values, *top]:
                if (name := self.reader.name(element, text)).expanded not in self.keys:
                    known = [local for _, local in self.keys]
                    raise rule_set_error(f"there is no xsl:key {name}{suggestion(name.local, known)}", at)
                return call(self.keys[name.expanded], values, top[0] if top else call("root", at=at), at=at)
            case "doc-available", [ast.Literal(str(href))]:
                try:
                    self._document(href, element, at)
                except XQueryError:
                    return call("false", at=at)
                return call("true", at=at)
            case "document" | "doc", [ast.Literal(str(href))]:
                return ast.VariableRef(self._document(href, element, at), position=at)
        what = "key" if node.name.local == "key" else "file, which is read with the rule set"
        raise rule_set_error(f"{node.name}() needs a string literal that names the {what}", at)

    def _document(self, href: str, element: RuleSetElement, at: Position | None) -> ast.Name:
        try:
            file = self._finder.find(href, element.file) if href else element.file
            if file not in self.documents:
                text = etree.tostring(self._finder.parse(file).getroottree(), encoding="unicode")
                value = call("parse-xml", ast.Literal(text, position=at), at=at)
                name = generated_name(f"document-{len(self.documents)}")
                self.documents[file] = ast.VariableDecl(name, None, value, position=at)
        except Error as error:
            raise rule_set_error(str(error), at) from None
        return self.documents[file].name


def with_current(value: ast.Expr) -> ast.Expr:
    """Binds `current()` to the context item, for an expression that is no direct part of a rule."""
    if CURRENT.expanded not in free_variables(value):
        return value
    return filled("let $g:current := . return $value", value.position, value=value)


def nested(outer: Variables, inner: dict[VariableKey, ast.Name]) -> Variables:
    """A scope within another. It also has the variables that are added to `inner` later."""
    return ChainMap(inner, cast(dict[VariableKey, ast.Name], outer))
