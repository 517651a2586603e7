"""Parses whole files. A syntax error ends its statement only, and parsing goes on with the next."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from dqlang import ast
from dqlang.errors import MAX_ERRORS, Diagnostics, XQueryError
from dqlang.limits import MAX_NESTING, allow_deep_recursion
from dqlang.syntax import libraries, prolog, recovery
from dqlang.syntax.allow_comments import allowances
from dqlang.syntax.event_rules import event_rule
from dqlang.syntax.expressions import ExpressionParser
from dqlang.syntax.namespaces import PendingName
from dqlang.syntax.parser import limit_depth
from dqlang.syntax.scanner import TokenKind
from dqlang.syntax.statements import statement

EventRuleCounts = tuple[tuple[str, int], ...]
"""The number of `on message` rules that each target has had so far, which numbers the next one."""
_NAMES_OF_NODES = (ast.Step, ast.DirectElement, ast.DirectAttribute, ast.ComputedNode, ast.Catch)
"""No later check looks up a name in these, so an undeclared prefix there causes no further error."""
_OF_PREFIXES = ("namespace", None)
"""The kinds of `InvalidDecl` that may declare a prefix."""


class ParsedModule(NamedTuple):
    """The result of parsing one file. If there are errors, the tree has an `InvalidDecl` for each broken statement."""

    tree: ast.Module
    errors: tuple[XQueryError, ...]
    event_rules: EventRuleCounts


class _Statement(NamedTuple):
    declaration: ast.Declaration
    start: int
    end: int
    names: list[PendingName]


def parse_module(text: str, file: str) -> ast.Module:
    """Parses the text of one `.dq` file or library module, and raises its syntax errors."""
    parsed, diagnostics = parse_with_recovery(text, file), Diagnostics()
    for error in parsed.errors:
        diagnostics.report(error)
    diagnostics.raise_errors()
    return parsed.tree


def parse_with_recovery(text: str, file: str, event_rules: EventRuleCounts = ()) -> ParsedModule:
    """`event_rules` is that of the program's previous file."""
    allow_deep_recursion()
    try:
        parsed = _ModuleParser(text, file, event_rules, keeps_boundary_space=False).module()
    except XQueryError as error:  # The scanner refuses the text as a whole.
        return ParsedModule(unreadable_module(file), (error,), event_rules)
    if prolog.PRESERVE_BOUNDARY_SPACE in parsed.tree.declarations:  # It holds for the text before it too.
        return _ModuleParser(text, file, event_rules, keeps_boundary_space=True).module()
    return parsed


def unreadable_module(file: str) -> ast.Module:
    """A stand-in for a file whose declarations are unknown."""
    return ast.Module(file, (ast.InvalidDecl(None, None),))


class _ModuleParser(ExpressionParser):
    def __init__(self, text: str, file: str, event_rules: EventRuleCounts, *, keeps_boundary_space: bool) -> None:
        super().__init__(text, file, keeps_boundary_space=keeps_boundary_space)
        self._event_rules = Counter(dict(event_rules))
        self._statements: list[_Statement] = []
        self._errors: list[XQueryError] = []

    def module(self) -> ParsedModule:
        while self.at < len(self.text) and len(self._errors) <= MAX_ERRORS:
            start = self.at
            try:
                start = self.offset()
                self._statement(start)
            except XQueryError as error:
                self._skip_statement(start, error)
        declarations = tuple(self._resolved())
        self._errors += libraries.structure_errors(declarations)
        allowed = tuple(allowances(self, [(one.start, one.end) for one in self._statements]))
        tree = ast.Module(self.file, declarations, allowances=allowed, position=self.span(0))
        return ParsedModule(tree, tuple(self._errors), tuple(self._event_rules.items()))

    def _statement(self, start: int) -> None:
        if self.peek().kind is TokenKind.END:
            self.take()
            return
        if self.at == 0 and prolog.version(self):
            return
        prolog.refuse_schema_import(self)
        needs_semicolon = not self.sees("on")
        declaration = self._declaration(start)
        if self.at - start > MAX_NESTING // 2:  # A shorter text cannot nest that deep.
            limit_depth(declaration, MAX_NESTING - 1)
        if not self.accept(";") and needs_semicolon:
            error = self.expected("`;`")
            if not recovery.STATEMENT_START.match(self.text, self.offset()):
                raise error
            self._errors.append(error)
        self._statements.append(_Statement(declaration, start, self.at, self.namespaces.take_pending()))

    def _declaration(self, start: int) -> ast.Declaration:
        if self.sees("on"):
            return event_rule(self, self._event_rules)
        if self.sees("create"):
            return statement(self)
        if self.sees("declare"):
            return prolog.declaration(self)
        if self.sees("import", "module"):
            return libraries.module_import(self)
        if self.sees("module", "namespace"):
            return libraries.module_declaration(self)
        if self.accept("import"):
            return ast.Import(self.string("a file's name in quotes"), position=self.span(start))
        raise self.expected("`create`, `declare`, `import` or `on message`", "create", "declare", "import")

    def _skip_statement(self, start: int, error: XQueryError) -> None:
        self.namespaces.take_pending()
        failed_at = self.offset_of(error.position) if error.position else start
        end = recovery.statement_end(self.text, start, failed_at)
        if end is not None and end < failed_at:
            error = self._error_within(start, end) or error
        self._errors.append(error)
        self.at = len(self.text) if end is None else end
        invalid = [ast.InvalidDecl(None, None)] if end is None else recovery.stand_ins(self, start, end)
        self._statements += (_Statement(one, start, self.at, []) for one in invalid)

    def _error_within(self, start: int, end: int) -> XQueryError | None:
        """Parses a statement again without the text behind it, so that the error points at what is never closed."""
        alone = _ModuleParser(self.text[:end], self.file, (), keeps_boundary_space=False)
        alone.at, alone.extent = start, "the statement"
        try:
            alone._statement(start)
        except XQueryError as error:
            return error
        return None

    def _resolved(self) -> Iterator[ast.Declaration]:
        """Gives all names their namespaces. A statement is invalid if a name that checks look up gets none."""
        declarations = (one.declaration for one in self._statements)
        excused = {one.name for one in declarations if isinstance(one, ast.InvalidDecl) and one.kind in _OF_PREFIXES}
        for declaration, start, end, names in self._statements:
            undeclared = [pending for pending in names if not pending.resolve()]
            for pending in undeclared:
                if excused.isdisjoint([pending.key, None]) and len(self._errors) <= MAX_ERRORS:
                    self._errors.append(pending.error())
            if undeclared and _looks_up_any(declaration, undeclared):
                yield from recovery.stand_ins(self, start, end)
            else:
                yield declaration


def _looks_up_any(declaration: ast.Declaration, names: list[PendingName]) -> bool:
    wanted = {id(pending.name) for pending in names}
    parents = (node for node in ast.walk(declaration) if not isinstance(node, _NAMES_OF_NODES))
    return any(id(child) in wanted for parent in parents for child in ast.children(parent))
