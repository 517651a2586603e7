"""Builds the XQuery trees that stand for XSLT's constructs, from templates and from a library of helper functions."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import TypeVar, cast

from dqlang import ast, syntax
from dqlang.errors import Position
from dqlang.schematron.model import GENERATED

_Node = TypeVar("_Node", bound=ast.Node)

_COMPARISON = """
declare function g:NAME($a, $b) as xs:boolean {
  if ($a instance of xs:boolean or $b instance of xs:boolean) then BOOLEANS
  else if (some $value in ($a[1], $b[1]) satisfies NUMERIC) then $a ! g:number(.) OPERATOR $b ! g:number(.)
  else $a OPERATOR $b
};"""
_EQUALITY = _COMPARISON.replace("BOOLEANS", "boolean($a) OPERATOR boolean($b)").replace(
    "NUMERIC", "$value instance of xs:numeric"
)
_ORDER = _COMPARISON.replace("BOOLEANS", "g:rank($a) OPERATOR g:rank($b)").replace(
    "some $value in ($a[1], $b[1]) satisfies NUMERIC",
    "every $value in ($a[1], $b[1]) satisfies\n"
    "$value instance of node() or $value instance of xs:string or $value instance of xs:numeric",
)
COMPARISONS = {"=": "equal", "!=": "unequal", "<": "less", "<=": "at-most", ">": "greater", ">=": "at-least"}
"""The helper function for each comparison of XPath 1.0."""

_LIBRARY = r"""
(: The text of xsl:value-of. No separator stands between two text nodes. :)
declare function g:simple-content($items, $separator as xs:string) as xs:string {
  let $kept := $items[not(. instance of text() and . = "")]
  return string-join(
    for $item at $place in $kept
    let $is-joined := $place = 1 or ($item instance of text() and $kept[$place - 1] instance of text())
    return ($separator[not($is-joined)], string-join(data($item), $separator)))
};

(: number() of XPath 1.0, which knows no exponent, no plus sign and no INF. :)
declare function g:number($items) as xs:double {
  let $item := $items[1]
  return
    if ($item instance of xs:numeric or $item instance of xs:boolean) then number($item)
    else if (matches(string($item), "^\s*-?([0-9]+\.?[0-9]*|\.[0-9]+)\s*$")) then number(string($item))
    else xs:double("NaN")
};

(: An operand of < or > whose other operand is a boolean. :)
declare function g:rank($items) as xs:double {
  if ($items instance of node()*) then number(exists($items)) else g:number($items)
};

(: string() of XPath 1.0, which writes a number without an exponent. :)
declare function g:string($items) as xs:string {
  let $text := string($items[1])
  return
    if (not($items[1] instance of xs:double)) then $text
    else if ($text = "-0") then "0"
    else if (not(contains($text, "E"))) then replace($text, "INF", "Infinity")
    else
      let $exponent := xs:integer(substring-after($text, "E"))
      let $zeros := string-join((1 to abs($exponent)) ! "0")
      let $scale := if ($exponent > 0) then concat("1", $zeros) else concat(".", substring($zeros, 2), "1")
      return string(xs:decimal(substring-before($text, "E")) * xs:decimal($scale))
};
""" + "".join(
    (_EQUALITY if operator in ("=", "!=") else _ORDER).replace("NAME", name).replace("OPERATOR", operator)
    for operator, name in COMPARISONS.items()
)


def generated_name(local: str) -> ast.Name:
    return ast.Name(GENERATED, local, None)


def call(name: str | ast.Name, *arguments: ast.Expr, at: Position | None) -> ast.FunctionCall:
    """A call of a function. A plain name is that of a standard function."""
    return ast.FunctionCall(ast.Name(ast.FN, name) if isinstance(name, str) else name, arguments, position=at)


def sequence(items: Iterable[ast.Expr], at: Position | None) -> ast.Expr:
    listed = tuple(items)
    return listed[0] if len(listed) == 1 else ast.SequenceExpr(listed, position=at)


def filled(template: str, at: Position | None, **holes: ast.Expr) -> ast.Expr:
    """The expression of a template, with `holes` in the place of the variables of those names.

    The prefix `g` is that of generated names. A template binds only such names, so it hides no variable of a hole.
    """
    return _placed(_parsed(template).body, at, holes)


class HelperFunctions:
    """Helper functions are declared when they are first used, and take the position of that use."""

    def __init__(self) -> None:
        self.declarations: dict[str, ast.FunctionDecl] = {}

    def call(self, local: str, *arguments: ast.Expr, at: Position | None) -> ast.FunctionCall:
        """A call of a function of the library."""
        self._declare(local, at)
        return call(generated_name(local), *arguments, at=at)

    def converted(self, value: ast.Expr, variable: ast.Name, wanted: ast.SequenceType) -> ast.Expr:
        """The value of a variable with `as`. XSLT converts it as it does an argument, which XQuery's `let` does not."""
        name = ast.Name(f"{GENERATED}:{len(self.declarations)}", f"the conversion of ${variable}")  # As errors show it.
        at = wanted.position
        parameter, body = ast.Variable(variable, wanted, position=at), ast.VariableRef(variable, position=at)
        self.declarations[name.uri] = ast.FunctionDecl(name, (parameter,), wanted, body, position=at)
        return call(name, value, at=at)

    def _declare(self, local: str, at: Position | None) -> None:
        if local not in self.declarations:
            self.declarations[local] = _placed(_library()[local], at, {})
            for node in ast.walk(self.declarations[local]):
                if isinstance(node, ast.FunctionCall) and node.name.uri == GENERATED:
                    self._declare(node.name.local, at)


@cache
def _parsed(query: str) -> ast.Query:
    return syntax.parse_query(f'declare namespace g = "{GENERATED}"; {query}')


@cache
def _library() -> dict[str, ast.FunctionDecl]:
    declarations = _parsed(f"{_LIBRARY} ()").prolog.declarations
    return {found.name.local: found for found in declarations if isinstance(found, ast.FunctionDecl)}


def _placed(tree: _Node, at: Position | None, holes: dict[str, ast.Expr]) -> _Node:
    def place(node: ast.Node) -> ast.Node:
        if isinstance(node, ast.VariableRef) and not node.name.uri and node.name.local in holes:
            return holes[node.name.local]
        return replace(node, position=at)

    return cast(_Node, ast.transform(tree, place))
