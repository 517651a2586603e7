"""The model of a rule set, with its includes, abstract patterns and abstract rules expanded.

Every expression is a plain XQuery tree without static errors, whose positions point into the rule set's files. What
XSLT adds to XPath has been translated: keys, `current()`, `document()`, functions and the conversions of XPath 1.0.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dqlang import ast
from dqlang.errors import Diagnostic, Position

ALL_PATTERNS = "#ALL"
DEFAULT_PHASE = "#DEFAULT"

GENERATED = "urn:demaq:schematron"
"""The namespace of the variables and functions that the translation adds."""
CURRENT = ast.Name(GENERATED, "current", None)
"""The variable that stands for `current()`. Within a rule and its context, it is the node that the rule is tried on."""


def false_on_error(value: ast.Expr) -> ast.Expr:
    """Wraps an expression so that a dynamic error gives `false()`, as it does in a predicate of a match pattern."""
    false = ast.FunctionCall(ast.Name(ast.FN, "false"), position=value.position)
    return ast.TryCatch(value, (ast.Catch((ast.NameTest(None, None),), false),), position=value.position)


@dataclass(frozen=True, slots=True)
class PatternStep:
    """A pattern step is one step of a match pattern, on the child or the attribute axis."""

    step: ast.Step
    """Its predicates count positions among the siblings that pass its test, as in a path."""
    follows_double_slash: bool = False
    """The previous step may match any ancestor of the node, and not only its parent."""


@dataclass(frozen=True, slots=True)
class PathPattern:
    """A path pattern matches the nodes that its steps select from any node, or from the document node if it is rooted.

    The pattern `/` is rooted and has no steps. A dynamic error in a predicate means that the node does not match.
    """

    steps: tuple[PatternStep, ...]
    is_rooted: bool = False


@dataclass(frozen=True, slots=True)
class SelectionPattern:
    """A selection pattern matches the nodes that an expression gives for the document node. It never uses `CURRENT`.

    It stands for each match pattern that is no plain path, such as `key("k", "v")/a` or `a except b/a`.
    """

    nodes: ast.Expr


MatchPattern = PathPattern | SelectionPattern


@dataclass(frozen=True, slots=True)
class Assertion:
    """An assertion is an `assert`, which gives a finding if its test is false, or a `report`, if it is true."""

    is_report: bool
    test: ast.Expr
    message: ast.Expr
    """Gives one string, with its white space normalized. It is a literal unless the message computes a part."""
    id: str | None
    flag: str | None
    """Its own, or else its rule's. The same holds for `role` and `subject`."""
    role: str | None
    subject: ast.Expr | None
    """Selects the node that the finding locates. Without one, or if it selects nothing, that is the context node."""
    position: Position


@dataclass(frozen=True, slots=True)
class ContextRule:
    """A rule holds assertions about each node that one of the alternatives of its context matches.

    The node is the context item of its variables and assertions. A variable sees those before it, and is evaluated
    only when it is used.
    """

    context: tuple[MatchPattern, ...]
    variables: tuple[ast.LetClause, ...]
    assertions: tuple[Assertion, ...]
    position: Position


@dataclass(frozen=True, slots=True)
class Pattern:
    """A pattern is a list of rules, of which only the first that matches a node fires for it."""

    id: str | None
    rules: tuple[ContextRule, ...]


@dataclass(frozen=True, slots=True)
class ValidationPhase:
    """A phase holds all that one validation needs. Phases share the objects that they have in common."""

    prolog: ast.Module
    """The namespaces, decimal formats, functions and global variables, which include those of the patterns.

    A global variable has the document node as its context item, and is evaluated only when it is used.
    """
    patterns: tuple[Pattern, ...]


@dataclass(frozen=True, slots=True)
class SchematronSchema:
    """A schema is a whole rule set."""

    phases: Mapping[str, ValidationPhase]
    """The phases that can run, by id. `DEFAULT_PHASE` is always among them."""
    phase_errors: Mapping[str, Diagnostic] = field(default_factory=dict)
    """The first error of each other phase, which counts only where that phase is asked for."""
