"""The options of `soap` queues."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from topology.interfaces import option_types as types
from topology.interfaces.description import BadValue, Constraint, OptionType
from topology.interfaces.options.endpoints import EndpointOptions
from topology.interfaces.options.requests import RequestOptions

_WORD = re.compile(r"(?:\{[^}]*\}|[^\s,])+")
_NAME = re.compile(r"(?:Q?\{(?P<uri>[^{}]*)\}|(?P<prefix>[\w.-]+|\*):)?(?P<local>[^\W\d][\w.-]*)")


@dataclass(frozen=True)
class HeaderNames:
    """A set of names of header blocks, each as `{namespace}local`, or as `{*}local` for any namespace."""

    names: frozenset[str] = frozenset()

    def __contains__(self, tag: str) -> bool:
        namespace, _, local = tag.removeprefix("{").rpartition("}")
        return f"{{{namespace}}}{local}" in self.names or f"{{*}}{local}" in self.names


def _header_names(text: str, namespaces: Mapping[str, str] = {}) -> HeaderNames:
    names = set()
    for word in _WORD.findall(text):
        if not (name := _NAME.fullmatch(word)):
            raise BadValue(f'takes names such as "Session", "p:Session" or "Q{{urn:example}}Session", unlike "{word}"')
        prefix = name["prefix"] or "*"
        if prefix != "*" and prefix not in namespaces:
            raise BadValue(f"has the prefix {prefix}, which this file does not declare")
        namespace = namespaces.get(prefix, "*") if name["uri"] is None else name["uri"]
        names.add(f"{{{namespace}}}{name['local']}")
    return HeaderNames(frozenset(names))


_HEADER_NAMES = OptionType(_header_names, parse_names=_header_names)
_LOGINS = {name: name for name in ("basic", "token", "digest")}


class SoapInOptions(EndpointOptions):
    """The options of an incoming `soap` queue."""

    wsdl: types.WsdlFile = None
    understands: Annotated[HeaderNames, _HEADER_NAMES] = HeaderNames()
    """The mandatory header blocks that the rules take care of."""
    mtom: types.YesOrNo = False
    """Whether replies are MTOM packages."""


class SoapOutOptions(RequestOptions):
    """The options of an outgoing `soap` queue."""

    action: types.Text = ""
    version: Annotated[str, types.one_of({"1.1": "1.1", "1.2": "1.2"})] = "1.1"
    understands: Annotated[HeaderNames | None, _HEADER_NAMES] = None
    """The mandatory header blocks that an answer may have, or `None` for any."""
    mtom: types.YesOrNo = False
    addressing: Annotated[str | None, types.one_of({"yes": "1.0", "no": None, "2004/08": "2004/08"})] = None
    """The version of WS-Addressing."""
    login: Annotated[str | None, types.one_of(_LOGINS)] = None
    """How `user` and `password` are sent, or `None` for both as Basic and as a UsernameToken."""
    timestamp: types.YesOrNo = False
    """Whether a request has a WS-Security Timestamp."""

    constraints: ClassVar[Any] = (
        Constraint("login", lambda login, user: "needs the option user" if login and not user else None),
    )
