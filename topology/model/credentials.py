"""Finds a program's secrets: tokens, passwords, private keys, URLs with credentials, and variables named like them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple, cast
from urllib.parse import quote

from dqlang import ast
from dqlang.errors import XQueryError
from dqlang.semantics.results import outcomes
from dqlang.semantics.scopes import VariableKey
from dqlang.semantics.symbols import SymbolTable
from topology.interfaces.description import Secrecy
from topology.interfaces.options.file_or_text import has_private_key, is_pem
from topology.interfaces.registry import secrecy_by_option, secrecy_of

_GIVEN = "\0"
"""Stands for an external variable in an option's text. XML has no such character."""
_MAX_TEXTS = 256
_TABLES = (ast.MapConstructor, ast.SquareArray, ast.CurlyArray)
_SECRET_NAME = re.compile(r"(key|token|secret|pass|passwd|password|pwd|sig|signature|auth|credentials?)$", re.I)
_SURE_NAME = re.compile(r"(token|secret|passwd|password|api[-_]?key)$", re.I)
"""Marks a variable as a secret wherever it is used, as in a rule that writes a SOAP header."""
_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{16,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_STRING = re.compile(r"""(["'])(.*?)(?:\1|$)""")
_USER_INFO = re.compile(r"(?:^|//)([^/?#]*)@")
_PASSWORD = re.compile(r"://[^:/@]*(@[^:/@]*)?:.*@")
"""Finds a URL with a password also where no option takes one, as in a `folder`."""
_ORIGIN = re.compile(r"^\s*\w+://[^/?#]*")
_PARAMETER = re.compile(r"[?&;]([^=&;#?]+)=([^&;#]*)")

_Bindings = Mapping[VariableKey, list[str]]
OptionOwner = ast.QueueDecl | ast.ServiceDecl


class SecretOption(NamedTuple):
    """An option of a queue or a service whose value may hold a secret."""

    owner: OptionOwner
    option: ast.Option
    texts: list[str]
    """The secrets that it may hold while no variable is set."""
    is_literal: bool
    """Whether it may hold one that no external variable has a part in."""
    bystanders: list[ast.VariableDecl]
    """The external variables that it uses, and whose defaults are no part of a secret, such as a host's name."""


def secret_options(program: ast.Program) -> Iterator[SecretOption]:
    owners = (found for found in program.declarations if isinstance(found, OptionOwner))
    options = [(owner, option) for owner in owners for option in owner.options if secrecy_of(option)]
    if not options:
        return
    as_written, configured = _Texts(program), _Texts(_without_defaults(program))
    for owner, option in options:
        given = configured.secrets(option)
        if secrets := as_written.secrets(option) or given:
            is_literal = any(random_words(text) if _GIVEN in text else text for text in given)
            yield SecretOption(owner, option, secrets, is_literal, list(_bystanders(program, option)))


def named_secrets(program: ast.Program) -> list[ast.VariableDecl]:
    """The external variables whose defaults are secrets, as their names tell, or their use in a key of `qs:hash`."""
    keys = (node.arguments[2] for node in ast.walk(program) if ast.is_call(node, ast.QS, "hash", arity=3))
    in_keys = {node.name.expanded for key in keys for node in ast.walk(key) if isinstance(node, ast.VariableRef)}
    variables = (found for found in program.declarations if isinstance(found, ast.VariableDecl))
    with_text = filter(_text_default, variables)
    return [found for found in with_text if found.name.expanded in in_keys or _SURE_NAME.search(found.name.local)]


def with_secrets_masked(error: XQueryError) -> XQueryError:
    """Masks the strings that a syntax error quotes of a line that may hold a secret."""
    if not ((at := error.position) and _is_sensitive(at.source_line)):
        return error
    description = error.description
    for match in _STRING.finditer(at.source_line):
        description = description.replace(match[0], _masked(match))
    return XQueryError(error.code, description, replace(at, source_line=_STRING.sub(_masked, at.source_line)))


def without_secret_excerpts(program: ast.Program) -> ast.Program:
    """The program without the source lines that hold a part of a secret, so that no error message quotes them."""
    roots = (*(secret.option for secret in secret_options(program)), *named_secrets(program))
    logins = (node for node in ast.walk(program) if isinstance(node, ast.Literal) and _PASSWORD.search(str(node.value)))
    nodes = (*SymbolTable(program).reachable_nodes(*roots), *logins)
    lines = {(at.file, at.line) for node in nodes if isinstance(node, ast.Literal) and (at := node.position)}
    if any(isinstance(found, ast.InvalidDecl) for found in program.declarations):  # Its secrets are unknown.
        quoted = {(at.file, at.line): at.source_line for node in ast.walk(program) if (at := node.position)}
        lines.update(place for place, line in quoted.items() if _is_sensitive(line))

    def concealed(node: ast.Node) -> ast.Node:
        at = node.position
        return replace(node, position=replace(at, source_line="")) if at and (at.file, at.line) in lines else node

    return cast(ast.Program, ast.transform(program, concealed)) if lines else program


def _is_sensitive(line: str) -> bool:
    names = (name for name, secrecy in secrecy_by_option().items() if secrecy is not Secrecy.INLINE)
    return is_pem(line) or bool(re.search(rf"\b({'|'.join(names)}|external)\b", line, re.I) or _PASSWORD.search(line))


def _masked(string: re.Match[str]) -> str:
    return string[1] + "*" * len(string[2]) + string[0][1 + len(string[2]) :]


def _text_default(variable: ast.VariableDecl) -> str | None:
    default = variable.value
    is_text = variable.external and isinstance(default, ast.Literal) and isinstance(default.value, str)
    return str(cast(ast.Literal, default).value) if is_text else None


def _bystanders(program: ast.Program, option: ast.Option) -> Iterator[ast.VariableDecl]:
    """The variables whose defaults are empty, or without which the option is known to have the same secrets."""
    as_written = _Texts(program)
    secrets = as_written.secrets(option)
    for used in as_written.symbols.definitions(option):
        if not (isinstance(used, ast.VariableDecl) and used.external and isinstance(used.value, ast.Literal)):
            continue
        if used.value.value == "" or (
            as_written.is_exact and _Texts(_without_defaults(program, used)).secrets(option) == secrets
        ):
            yield used


def _without_defaults(program: ast.Program, only: ast.VariableDecl | None = None) -> ast.Program:
    """The program without defaults of external variables. A map or an array stays: a gateway can take only text."""

    def bare(found: ast.Declaration) -> ast.Declaration:
        if isinstance(found, ast.VariableDecl) and found.external and not isinstance(found.value, _TABLES):
            return replace(found, value=None) if only is None or found is only else found
        return found

    return ast.Program(program.name, (ast.Module("", tuple(map(bare, program.declarations))),))


def _credentials(urls: Iterable[str]) -> list[str]:
    """The passwords, the users that have none, the values of parameters such as `api_key`, and a webhook's key."""
    found: list[str] = []
    for url in urls:
        found += (user.split(":", 1)[-1] or user for user in _USER_INFO.findall(url))
        found += (value for name, value in _PARAMETER.findall(url) if name == "code" or _SECRET_NAME.search(name))
        found += random_words(_ORIGIN.sub("", url))
    return found


def random_words(text: str) -> list[str]:
    """The long words that change between digits, capitals and small letters more often than a name does."""
    return [word for word in _LONG_WORD.findall(text) if len(_SYLLABLE.findall(word)) * 3 > len(word)]


class _Texts:
    """Approximates the texts that an expression can give, one for each choice that it makes.

    Evaluation would show one choice only, and needs all variables. Any expression but a choice counts as the
    concatenation of its parts.
    """

    def __init__(self, program: ast.Program) -> None:
        self.symbols = SymbolTable(program)
        self._known: dict[object, list[str]] = {}
        self._open: set[int] = set()
        self.is_exact = True
        """Whether all texts so far have come from concatenations, conditions and declared functions alone."""

    def secrets(self, option: ast.Option) -> list[str]:
        """The secrets in the option's texts, and the values of its variables whose names tell that they are secrets."""
        texts = self._of(option.value, {})
        if secrecy_of(option) is Secrecy.INLINE:
            return list(filter(has_private_key, texts))
        names = (used.name for used in self.symbols.definitions(option) if isinstance(used, ast.VariableDecl))
        named = (text for name in names if _SECRET_NAME.search(name.local) for text in self._variable(name))
        is_url = secrecy_of(option) is Secrecy.CREDENTIALS
        return [*(_credentials(texts) if is_url else texts), *named]

    def _of(self, node: ast.Node, bound: _Bindings) -> list[str]:
        match node:
            case ast.Literal(value):
                return [str(value)]
            case ast.VariableRef(name):
                return bound[name.expanded] if name.expanded in bound else self._variable(name)
            case ast.FunctionCall(_, arguments) if isinstance(
                function := self.symbols.function(node), ast.FunctionDecl
            ):
                names = (parameter.name.expanded for parameter in function.parameters)
                return self._body(function.body, dict(zip(names, (self._of(a, bound) for a in arguments), strict=True)))
            case ast.FunctionCall(ast.Name(ast.FN, "encode-for-uri"), [argument]):
                return [quote(text, safe=_GIVEN) for text in self._of(argument, bound)]
        self.is_exact &= _is_joining_or_condition(node)
        match node:
            case ast.DynamicCall(table, [_]) if self._is_table(table):
                return self._of(table, bound)
            case ast.Flwor(clauses, result):
                for clause in clauses:
                    if isinstance(clause, ast.LetClause | ast.ForClause):
                        source = clause.value if isinstance(clause, ast.LetClause) else clause.source
                        bound = {**bound, clause.variable.name.expanded: self._of(source, bound)}
                return self._of(result, bound)
        if choices := _choices(node):
            return list(dict.fromkeys(text for choice in choices for text in self._of(choice, bound)))
        parts = [self._of(child, bound) for child in ast.children(node)]
        return ["".join(texts) for texts in islice(product(*parts), _MAX_TEXTS)]

    def _variable(self, name: ast.Name) -> list[str]:
        variable = self.symbols.variables.get(name.expanded)
        return self._body(variable.value, {}) if variable and variable.value else [_GIVEN]

    def _is_table(self, node: ast.Expr) -> bool:
        variable = self.symbols.variables.get(node.name.expanded) if isinstance(node, ast.VariableRef) else None
        return isinstance(variable.value if variable else node, _TABLES)

    def _body(self, body: ast.Expr | None, bound: _Bindings) -> list[str]:
        """The texts of a definition. A recursive use adds none."""
        if body is None or id(body) in self._open:
            return [""]
        if (key := (id(body), *map(tuple, bound.values()))) not in self._known:
            self._open.add(id(body))
            self._known[key] = self._of(body, bound)
            self._open.remove(id(body))
        return self._known[key]


def _is_joining_or_condition(node: ast.Node) -> bool:
    return isinstance(node, ast.Concatenation | ast.IfExpr | ast.Switch) or ast.is_call(node, ast.FN, "concat")


def _choices(node: ast.Node) -> list[ast.Expr]:
    """The parts of an expression that gives one of them."""
    match node:
        case ast.IfExpr() | ast.Switch() | ast.Typeswitch() | ast.TryCatch():
            return outcomes(node) or []
        case ast.MapConstructor(entries):
            return [entry.value for entry in entries]
        case ast.SquareArray(members):
            return list(members)
        case (
            ast.Filter(base)
            | ast.CurlyArray(base)
            | ast.FunctionCall(ast.Name(ast.FN, "head"), [base])
            | ast.Lookup(ast.Expr() as base)
        ):
            return list(base.items) if isinstance(base, ast.SequenceExpr) else [base]
    return []
