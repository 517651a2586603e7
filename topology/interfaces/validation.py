"""Checks a queue or a service against the description of its interface, and reads its options into a typed record."""

from collections.abc import Callable, Container, Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqlang import ast
from dqlang.errors import Diagnostics, Error, Position, XQueryError, codes, suggestion
from dqlang.files.finder import FileFinder
from topology.files.definitions import referenced_files
from topology.interfaces.description import (
    BadValue,
    Constraint,
    Interface,
    OptionSpec,
    OptionsT,
    Resource,
    Secrecy,
)
from topology.interfaces.identifiers import odata_identifiers
from topology.interfaces.options.endpoints import UNIQUE_PATH
from topology.interfaces.options.file_or_text import has_private_key
from topology.interfaces.registry import INTERFACES, INTERNAL, Configured, interface_of, secrecy_by_option


def check_interface(queue: ast.QueueDecl, diagnostics: Diagnostics) -> None:
    """Reports an unknown interface, and options that are unknown, repeated or missing. It evaluates nothing."""
    if queue.interface is None:
        return
    if interface_of(queue) is INTERNAL:
        _report_unknown(queue, queue.interface, diagnostics)
    else:
        check_option_names(queue, f"an {queue.kind} {queue.interface} queue", diagnostics)


def check_option_names(declaration: Configured, subject: str, diagnostics: Diagnostics) -> None:
    known = interface_of(declaration).options
    given: set[str] = set()
    for option in declaration.options:
        if option.name not in known:
            offer = f", only {', '.join(known)}{suggestion(option.name, known)}" if known else ""
            diagnostics.error(codes.BAD_SETTING, f"{subject} has no option {option.name}{offer}", option.position)
        elif option.name in given:
            diagnostics.error(codes.DUPLICATE_NAME, f"the option {option.name} is given twice", option.position)
        given.add(option.name)
    for name, spec in known.items():
        if spec.is_required and name not in given and not suggestion(name, given - known.keys()):  # Not if misspelt.
            diagnostics.error(codes.BAD_SETTING, f"{subject} needs the option {name}", declaration.position)


def _report_unknown(queue: ast.QueueDecl, name: str, diagnostics: Diagnostics) -> None:
    of_kind = (each for each in INTERFACES.values() if each.kind is queue.kind and not each.is_remote)
    offered = [each.name for each in of_kind if each.name]
    if offered:
        problem = f'there is no interface "{name}", only {", ".join(offered)}{suggestion(name, offered)}'
        diagnostics.error(codes.BAD_SETTING, problem, queue.position)
    else:
        diagnostics.error(codes.MISPLACED, "only incoming and outgoing queues have an interface", queue.position)


def warn_of_literal_secrets(program: ast.Program, diagnostics: Diagnostics) -> None:
    secrecy = secrecy_by_option()
    for declaration in program.declarations:
        for option in declaration.options if isinstance(declaration, Configured) else ():
            kind, value = secrecy.get(option.name), option.value
            if isinstance(value, ast.Literal) and (
                kind is Secrecy.WHOLE or (kind and has_private_key(str(value.value)))
            ):
                problem = f"this {option.name} stands in the source; use an external variable"
                diagnostics.warning(codes.LITERAL_SECRET, problem, _without_excerpt(option.position))


def bad_option(declaration: Configured, name: str, problem: str) -> XQueryError:
    """The error about an option's value. It points at the option or, for a default, at the declaration."""
    position = next((option for option in declaration.options if option.name == name), declaration).position
    return XQueryError(codes.BAD_SETTING, f"the {name} of {declaration.name} {problem}", position)


class OptionReader:
    """Evaluates the options of queues and services, and reports each bad one. No two of them can share an address."""

    def __init__(
        self,
        evaluate: Callable[[ast.Expr], str],
        module_of: Callable[[ast.Expr], ast.Module],
        finder: FileFinder,
        diagnostics: Diagnostics,
    ) -> None:
        """`evaluate` gives the text of a setting, and `module_of` its source file."""
        self._evaluate = evaluate
        self._module_of = module_of
        self._finder = finder
        self._diagnostics = diagnostics
        self._addresses: dict[Hashable, Configured] = {}

    def check(self, declaration: Configured) -> None:
        """Skips the options that wait for an external variable, and the constraints on them."""
        for error in self._errors(declaration, {}):
            if error.code != codes.UNSET_VARIABLE:
                self._diagnostics.report(error)

    def read(self, declaration: Configured, interface: Interface[OptionsT]) -> OptionsT | None:
        """The options of a declaration that has this interface, or `None` if it has reported an error."""
        values: dict[str, Any] = {}
        errors = list(self._errors(declaration, values))
        for error in errors:
            self._diagnostics.report(error)
        if errors:
            return None
        return interface.record(**{spec.attribute: values[name] for name, spec in interface.options.items()})

    def read_only(self, declaration: Configured, names: Container[str]) -> dict[str, Any]:
        """The values of those of the named options that the interface has, by attribute. It evaluates no other."""
        values: dict[str, Any] = {}
        for error in self._errors(declaration, values, names):
            self._diagnostics.report(error)
        return {interface_of(declaration).options[name].attribute: value for name, value in values.items()}

    def _errors(
        self, declaration: Configured, values: dict[str, Any], only: Container[str] | None = None
    ) -> Iterator[XQueryError]:
        """Puts each good value into `values`. A constraint is checked only if all its inputs are good."""
        interface, given = interface_of(declaration), {option.name: option for option in reversed(declaration.options)}
        for name, spec in interface.options.items():
            if only is not None and name not in only:
                continue
            try:
                if name in given:
                    values[name] = self._value(declaration, given[name], spec)
                elif not spec.is_required:
                    values[name] = spec.default_for(declaration.name)
            except BadValue as problem:
                yield bad_option(declaration, name, str(problem))
            except XQueryError as error:
                yield _concealed(error, declaration, name) if spec.type.secrecy else error
        for constraint in (each for each in interface.record.constraints if values.keys() >= {*each.inputs}):
            if isinstance(constraint, Constraint):
                if violation := constraint.check(*(values[name] for name in constraint.inputs)):
                    yield bad_option(declaration, constraint.option, violation)
            elif (first := self._addresses.setdefault(constraint.address(values), declaration)) is not declaration:
                blamed, other = _blame(declaration, first)
                yield bad_option(blamed, constraint.inputs[0], constraint.problem.format(other=other.name))
            elif isinstance(declaration, ast.ServiceDecl):
                yield from self._clash_below(declaration, values["path"])

    def _clash_below(self, service: ast.ServiceDecl, root: str) -> Iterator[XQueryError]:
        """A service takes the paths of its resources. Any other below its own is free for a queue or a service."""
        tables = odata_identifiers([served.table.name for served in service.tables])
        for path in (f"{root.rstrip('/')}/{name}" for name in ("$metadata", "$batch", *tables, *tables.values())):
            if (first := self._addresses.setdefault(UNIQUE_PATH.address({"path": path}), service)) is not service:
                blamed, other = _blame(service, first)
                yield bad_option(blamed, "path", f"clashes with that of {other.name}, since both serve {path}")
                return

    def _value(self, declaration: Configured, option: ast.Option, spec: OptionSpec) -> object:
        is_file = spec.type.resource is Resource.FILE
        text, module = self._evaluate(option.value), self._module_of(option.value)
        folder = Path(module.file).parent
        text = str(folder / text) if is_file else text
        if not text and spec.type.empty_is_absent and not spec.is_required:
            return spec.default_for(declaration.name)
        if spec.type.parse_literal and isinstance(option.value, ast.Literal):
            return spec.type.parse_literal(text, folder)
        if spec.type.parse_names:
            declared = (found for found in module.declarations if isinstance(found, ast.NamespaceDecl))
            return spec.type.parse_names(text, {found.prefix: found.uri for found in declared})
        value = spec.type.parse(text)
        try:
            if is_file:
                referenced_files(Path(text), self._finder)
        except Error as error:
            raise BadValue(f"cannot be used: {error}") from None
        return value


def _blame(later: Configured, first: Configured) -> tuple[Configured, Configured]:
    """The one at which a clash is reported, and the other. One without options has nothing to point at."""
    return (later, first) if later.options or not first.options else (first, later)


def _concealed(error: XQueryError, declaration: Configured, option: str) -> XQueryError:
    """The error of a secret's expression without its description, which may quote the value."""
    if error.code == codes.UNSET_VARIABLE:
        return error
    reason = "the cause is withheld, since it may quote a secret"
    problem = f"the {option} of {declaration.name} cannot be evaluated; {reason}"
    return XQueryError(error.code, problem, _without_excerpt(error.position))


def _without_excerpt(position: Position | None) -> Position | None:
    return position and replace(position, source_line="")
