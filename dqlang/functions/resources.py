"""Functions that would read files, the network or the environment. Rules reach none of them, so they find nothing."""

from typing import NoReturn

from dqlang.errors import XQueryError
from dqlang.functions.registry import function


def _unreachable(code: str, resource: str) -> XQueryError:
    return XQueryError(code, f"{resource} cannot be read: rules reach no file and no network")


@function("fn:doc", "xs:string?", returns="document-node()?")
def document(uri: str | None) -> None:
    if uri is not None:
        raise _unreachable("FODC0002", f"the document {uri!r}")


@function("fn:collection", returns="item()*")
@function("fn:collection", "xs:string?", returns="item()*")
@function("fn:uri-collection", returns="xs:anyURI*")
@function("fn:uri-collection", "xs:string?", returns="xs:anyURI*")
def collection(uri: str | None = None) -> NoReturn:
    raise _unreachable("FODC0002", "the default collection" if uri is None else f"the collection {uri!r}")


@function("fn:unparsed-text", "xs:string?", returns="xs:string?")
@function("fn:unparsed-text", "xs:string?", "xs:string", returns="xs:string?")
@function("fn:json-doc", "xs:string?", returns="item()?")
@function("fn:json-doc", "xs:string?", "map(*)", returns="item()?")
def text(uri: str | None, *_options: object) -> None:
    if uri is not None:
        raise _unreachable("FOUT1170", f"the resource {uri!r}")


@function("fn:unparsed-text-lines", "xs:string?", returns="xs:string*")
@function("fn:unparsed-text-lines", "xs:string?", "xs:string", returns="xs:string*")
def lines(uri: str | None, *_encoding: str) -> list[str]:
    text(uri)
    return []


@function("fn:doc-available", "xs:string?", returns="xs:boolean")
@function("fn:unparsed-text-available", "xs:string?", returns="xs:boolean")
@function("fn:unparsed-text-available", "xs:string?", "xs:string", returns="xs:boolean")
def available(*_arguments: str | None) -> bool:
    return False


@function("fn:environment-variable", "xs:string", returns="xs:string?")
def environment_variable(_name: str) -> None:
    return None


@function("fn:available-environment-variables", returns="xs:string*")
def available_environment_variables() -> list[str]:
    return []


@function("fn:load-xquery-module", "xs:string", returns="map(*)")
@function("fn:load-xquery-module", "xs:string", "map(*)", returns="map(*)")
def load_xquery_module(uri: str, *_options: object) -> NoReturn:
    if not uri:
        raise XQueryError("FOQM0001", "a module's namespace cannot be empty")
    raise _unreachable("FOQM0002", f"the module {uri!r}")
