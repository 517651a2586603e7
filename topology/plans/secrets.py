"""Keeps secrets out of plans. Each becomes an external variable without a default, which the annotation marks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from dqlang import ast
from dqlang.errors import Error, XQueryError
from dqlang.errors.codes import BAD_SETTING
from dqlang.semantics.symbols import SymbolTable
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.model.credentials import OptionOwner, SecretOption, named_secrets, secret_options
from topology.plans.folder import PlanFolder

_Value = TypeVar("_Value")

_WITHHELD = ast.Annotation(ast.Name("urn:demaq:plan", "secret", None))
_SHORTEST_SECRET = 4
"""A shorter literal that is part of a secret is taken for a separator."""


def without_secrets(program: ast.Program) -> ast.Program:
    """Gives the program as a plan may hold it.

    It lacks the defaults that feed a secret, and the definitions that only these use. A literal secret counts as the
    default of a variable `NAME-OPTION`, after its queue or service.
    """
    secrets = list(secret_options(program))
    if not (secrets or named_secrets(program)):
        return program
    program = _with_literals_as_defaults(program, secrets)
    symbols = SymbolTable(program)
    defaults = [*_secret_variables(program, secrets), *named_secrets(program)]
    sources = {id(used) for variable in defaults for used in (variable, *symbols.definitions(variable))}
    blanked = {id(variable): _withheld(variable) for variable in defaults}
    remaining = SymbolTable(_edited(program, lambda found: blanked.get(id(found), found)))
    roots = (found for found in program.declarations if id(found) not in sources)
    still_used = {id(used) for root in roots for used in remaining.definitions(root)}

    def kept(declaration: ast.Declaration) -> ast.Declaration | None:
        if id(declaration) not in sources or (isinstance(declaration, ast.VariableDecl) and declaration.external):
            return blanked.get(id(declaration), declaration)
        if id(declaration) not in still_used:
            return None
        if isinstance(declaration, ast.VariableDecl):
            return _withheld(declaration)
        _refuse_secret_in(declaration, [text for secret in secrets for text in secret.texts])
        return declaration

    return _edited(program, kept)


def secrets_to_set(program: ast.Program, roots: Iterable[ast.Node] | None = None) -> list[ast.VariableDecl]:
    """The withheld variables of a plan's program that the roots use; by default, that anything does."""
    if not any(map(_is_withheld, program.declarations)):
        return []
    symbols = SymbolTable(program)
    used = {
        id(found) for root in (program.declarations if roots is None else roots) for found in symbols.definitions(root)
    }
    variables = (found for found in program.declarations if isinstance(found, ast.VariableDecl))
    return [variable for variable in variables if id(variable) in used and _is_withheld(variable)]


def require_secrets(compiled: CompiledApplication, *, runs_rules: bool) -> None:
    """Stops a process whose keys, rules or views read a withheld variable that it lacks: each message would fail."""
    kinds = (ast.SlicingDecl, ast.RouteDecl, *([ast.RuleDecl, ast.RelationDecl, ast.ViewDecl] if runs_rules else []))
    readers = (found for found in compiled.application.program.declarations if isinstance(found, kinds))
    _require_given(compiled, readers, "rules or keys read it")


def require_option_secrets(compiled: CompiledApplication) -> None:
    """Stops a gateway that lacks a withheld variable which the options of a queue or a service read."""
    for owner in compiled.application.program.declarations:
        if isinstance(owner, OptionOwner):
            _require_given(compiled, owner.options, f"the {owner.keyword} {owner.name} needs it")


def _require_given(compiled: CompiledApplication, readers: Iterable[ast.Node], need: str) -> None:
    given = {name.replace("}", ":").rpartition(":")[2] for name in compiled.configuration}
    for variable in secrets_to_set(compiled.application.program, readers):
        if (name := variable.name.local) not in given:
            raise Error(
                f"${name} is secret, so the plan does not hold its value, and {need}; "
                f"set it with --set {name}=VALUE or DEMAQ_VAR_{name}"
            )


def with_secrets(variables: Mapping[str, _Value] | None, folder: PlanFolder, app_file: Path) -> dict[str, _Value | str]:
    """The variables, and the values that the plan withholds, which come from the file that it was made from."""
    if not (wanted := [found.name for found in secrets_to_set(folder.application.program)]):
        return dict(variables or {})
    application = load_application(app_file)
    program = _with_literals_as_defaults(application.program, list(secret_options(application.program)))
    options = tuple(ast.Option(name.local, ast.VariableRef(name)) for name in wanted)
    main, *others = program.modules
    probe = ast.QueueDecl("", ast.QueueKind.BASIC, persistent=False, options=options)
    program = replace(program, modules=(replace(main, declarations=(*main.declarations, probe)), *others))
    code = CompiledApplication(application.with_program(program), variables).code
    values: dict[str, _Value | str] = {}
    for option in options:
        with suppress(XQueryError):  # It has no value here either, and the process that needs one says so.
            values[option.name] = code.setting(option.value)
    return {**values, **(variables or {})}


def _with_literals_as_defaults(program: ast.Program, secrets: Collection[SecretOption]) -> ast.Program:
    """Each new variable stands in the file of its queue or service, whose prefixes its value may use."""
    taken = {found.name.local for found in program.declarations if isinstance(found, ast.VariableDecl)}

    def lifted(owner: ast.Declaration) -> Iterator[ast.Declaration]:
        if not isinstance(owner, OptionOwner):
            yield owner
            return
        options = list(owner.options)
        for option in (secret.option for secret in secrets if secret.is_literal and secret.owner is owner):
            name = ast.Name("", f"{owner.name}-{option.name}")
            while name.local in taken:
                name = ast.Name("", f"{name.local}_")
            taken.add(name.local)  # A queue and a service may have one name.
            yield ast.VariableDecl(name, None, option.value, external=True, position=option.position)
            options[options.index(option)] = replace(option, value=ast.VariableRef(name, position=option.position))
        yield replace(owner, options=tuple(options))

    modules = (
        replace(m, declarations=tuple(chain.from_iterable(map(lifted, m.declarations)))) for m in program.modules
    )
    return replace(program, modules=tuple(modules))


def _secret_variables(program: ast.Program, secrets: Iterable[SecretOption]) -> list[ast.VariableDecl]:
    """The external variables that feed the secrets. One whose default is just another of them needs no value."""
    symbols = SymbolTable(program)
    owners = (found for found in program.declarations if isinstance(found, OptionOwner))
    options = {(owner.keyword, owner.name, option.name): option for owner in owners for option in owner.options}
    used = (
        found
        for secret in secrets
        for found in symbols.definitions(options[secret.owner.keyword, secret.owner.name, secret.option.name])
        if found not in secret.bystanders
    )
    external = {found.name.expanded: found for found in used if isinstance(found, ast.VariableDecl) and found.external}
    return [
        variable
        for variable in external.values()
        if not (isinstance(variable.value, ast.VariableRef) and variable.value.name.expanded in external)
    ]


def _withheld(variable: ast.VariableDecl) -> ast.VariableDecl:
    if variable.value is None:
        return variable
    return replace(variable, value=None, external=True, annotations=(*variable.annotations, _WITHHELD))


def _is_withheld(declaration: ast.Declaration) -> bool:
    return isinstance(declaration, ast.VariableDecl) and _WITHHELD in declaration.annotations


def _refuse_secret_in(function: ast.Declaration, secrets: Collection[str]) -> None:
    texts = (str(node.value) for node in ast.walk(function) if isinstance(node, ast.Literal))
    if any(len(text) >= _SHORTEST_SECRET and text in secret for text in texts for secret in secrets):
        problem = "this function holds a secret, and a plan needs it for other things; use an external variable"
        raise XQueryError(BAD_SETTING, problem, function.position and replace(function.position, source_line=""))


def _edited(program: ast.Program, change: Callable[[ast.Declaration], ast.Declaration | None]) -> ast.Program:
    modules = (replace(m, declarations=tuple(filter(None, map(change, m.declarations)))) for m in program.modules)
    return replace(program, modules=tuple(modules))
