"""Finds the static errors of XQuery that are not about the names of variables and functions, also in unused code."""

from collections.abc import Iterable, Sequence

from dqlang import ast
from dqlang.errors import Diagnostics, XQueryError, codes
from dqlang.functions import hashing
from dqlang.semantics.declared_types import atomic_type, cast_type, node_type
from dqlang.semantics.prolog import Prolog
from dqlang.semantics.resolution import is_reserved

_VISIBILITIES = ((ast.XQUERY, "public"), (ast.XQUERY, "private"))


def validate(root: ast.Node, prolog: Prolog, diagnostics: Diagnostics) -> None:
    """Reports the errors in a declaration, or in the body of a query."""
    for node in ast.walk(root):
        try:
            _check(node, prolog, diagnostics)
        except XQueryError as error:
            error.position = error.position or node.position
            diagnostics.report(error)


def check_context_item(tree: ast.Program | ast.Query, diagnostics: Diagnostics) -> None:
    """A query may declare its context item once, and an application not at all."""
    is_query = isinstance(tree, ast.Query)
    declarations = (tree.prolog if isinstance(tree, ast.Query) else tree).declarations
    for declaration in [found for found in declarations if isinstance(found, ast.ContextItemDecl)][is_query:]:
        if is_query:
            diagnostics.error("XQST0099", "the context item is declared twice", declaration.position)
        else:
            diagnostics.error("XQST0113", "a rule's context item is its message", declaration.position)


def _check(node: ast.Node, prolog: Prolog, diagnostics: Diagnostics) -> None:
    """Checks one node without its children. The resolution of a type or a collation raises its error."""
    match node:
        case ast.AtomicType(name):
            atomic_type(name)
        case ast.KindTest():
            node_type(node)
        case ast.Cast(_, name) | ast.Castable(_, name):
            cast_type(name)
        case ast.OrderKey(collation=uri) | ast.GroupingKey(collation=uri):
            prolog.collation(uri)
        case ast.DirectElement():
            _check_attributes(node.attributes, diagnostics)
        case ast.FunctionCall(name, arguments) if name.expanded == (ast.QS, "hash"):
            _check_hash_arguments(arguments, diagnostics)
        case ast.FunctionCall(name, (ast.MapConstructor(entries),)) if name.expanded == (ast.FN, "transform"):
            _check_transform_options(entries, diagnostics)
        case ast.Extension(_, None):
            raise XQueryError("XQST0079", "the pragma is unknown, and there is no expression to fall back on")
        case ast.FunctionTest():
            _check_annotations(node.annotations, 0, "XQST0045", diagnostics)
        case ast.InlineFunction():
            _check_annotations(node.annotations, 0, "XQST0125", diagnostics)
        case ast.VariableDecl():
            _check_annotations(node.annotations, 1, "XQST0116", diagnostics)
        case ast.FunctionDecl():
            _check_annotations(node.annotations, 1, "XQST0106", diagnostics)
            if node.updating and node.returns:
                diagnostics.error("XUST0028", "an updating function has no result type", node.position)
            if node.body is None:
                diagnostics.error("XPST0017", f"nothing supplies the function {node.name}", node.position)


def _check_hash_arguments(arguments: Sequence[ast.Expr], diagnostics: Diagnostics) -> None:
    """An algorithm or a key that is a literal need not wait for the first message to be refused."""
    for argument, check in zip(arguments[1:], (hashing.algorithm_named, hashing.key_octets), strict=False):
        if isinstance(argument, ast.Literal):
            try:
                check(str(argument.value))
            except XQueryError as error:
                diagnostics.error(codes.BAD_SETTING, error.description, argument.position)


def _check_transform_options(entries: Iterable[ast.MapEntry], diagnostics: Diagnostics) -> None:
    from dqlang.xslt.calls.options import check_option_name  # An application without stylesheets starts without it.

    for key in (entry.key for entry in entries if isinstance(entry.key, ast.Literal)):
        try:
            check_option_name(str(key.value))
        except XQueryError as error:
            diagnostics.error(error.code, error.description, key.position)


def _check_attributes(attributes: Iterable[ast.DirectAttribute], diagnostics: Diagnostics) -> None:
    seen = set()
    for attribute in attributes:
        if attribute.name.expanded in seen:
            diagnostics.error("XQST0040", f"the attribute {attribute.name} is given twice", attribute.position)
        seen.add(attribute.name.expanded)


def _check_annotations(
    annotations: Iterable[ast.Annotation], visibilities: int, code: str, diagnostics: Diagnostics
) -> None:
    """At most `visibilities` of them may be `%public` or `%private`; `code` is the error for one more."""
    for annotation in annotations:
        if annotation.name.expanded in _VISIBILITIES:
            if (visibilities := visibilities - 1) < 0:
                diagnostics.error(code, f"%{annotation.name} cannot stand here", annotation.position)
        elif is_reserved(annotation.name):
            diagnostics.error("XQST0045", f"there is no annotation %{annotation.name}", annotation.position)
