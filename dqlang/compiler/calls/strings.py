"""Inline code for the most common functions on strings, where Python's own operations do what the standard asks."""

from collections.abc import Callable, Sequence

from dqlang import ast
from dqlang.compiler.core.conversions import single_atomic, text_or_empty
from dqlang.compiler.core.scope import Scope
from dqlang.compiler.python.code import Code, py
from dqlang.compiler.python.writer import Writer
from dqlang.compiler.values import types
from dqlang.compiler.values.forms import Value, computed
from dqlang.functions import strings
from dqlang.functions.registry import Builtin
from dqlang.xdm.collations import CODEPOINT

_SHORT = 1000
"""No change of case brings a string of fewer characters near the limit of size."""


def _normalized(w: Writer, text: Code) -> Code:
    """Outside ASCII, Python takes more characters for white space than XML does."""
    return py('" ".join({}.split()) if {}.isascii() else {}', text, text, w.call(strings.normalize_space, text))


def _upper_case(w: Writer, text: Code) -> Code:
    return py("{}.upper() if len({}) < {} else {}", text, text, _SHORT, w.call(strings.upper_case, text))


_INLINE: dict[tuple[str, int], Callable[..., Code]] = {
    ("fn:string-length", 1): lambda _, text: py("len({})", text),
    ("fn:normalize-space", 1): _normalized,
    ("fn:upper-case", 1): _upper_case,
    ("fn:contains", 2): lambda _, text, part: py("{} in {}", part, text),
    ("fn:starts-with", 2): lambda _, text, part: py("{}.startswith({})", text, part),
    ("fn:ends-with", 2): lambda _, text, part: py("{}.endswith({})", text, part),
    ("fn:substring-after", 2): lambda _, text, part: py(
        "{}.partition({})[2] if {} else str({})", text, part, part, text
    ),
}


def inline_code(scope: Scope, builtin: Builtin, arguments: Sequence[Value]) -> Code | None:
    """The code for a call whose arguments have been converted, if the function has any."""
    write = _INLINE.get((builtin.name, len(arguments)))
    if write is None or not _compares_code_points(scope):
        return None
    w = scope.w
    return write(w, *(w.let(py('{} or ""', each.code) if each.type.optional else each.code) for each in arguments))


def in_code_list(scope: Scope, text: ast.Expr, part: ast.Expr, *collation: ast.Expr) -> Value | None:
    """Compiles `contains(" A B C ", concat(" ", $code, " "))` into a look-up in a set."""
    match text, part:
        case ast.Literal(str(codes)), ast.FunctionCall(_, (ast.Literal(str(gap)), code, ast.Literal(str(end)))) if (
            ast.is_call(part, ast.FN, "concat") and gap == end and len(gap) == 1
        ):
            if collation or not _compares_code_points(scope):
                return None
            w = scope.w
            sought = text_or_empty(w, single_atomic(scope, code, "a part of a string"))
            listed, whole, separator = map(w.constant, (frozenset(codes.split(gap)[1:-1]), codes, gap))
            spans_several = py(
                "{} in {} and {} + {} + {} in {}", separator, sought, separator, sought, separator, whole
            )
            return computed(w, py("{} in {} or {}", sought, listed, spans_several), types.BOOLEAN)
    return None


def _compares_code_points(scope: Scope) -> bool:
    return scope.optimize and scope.prolog.static.collation() is CODEPOINT
