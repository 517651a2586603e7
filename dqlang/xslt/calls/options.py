"""Reads the options of `fn:transform`, as Functions and Operators 3.1 defines them."""

from collections.abc import Sequence
from typing import Any

from dqlang.errors import XQueryError, alternatives, suggestion
from dqlang.serialization import parameters
from dqlang.xdm import nodes
from dqlang.xdm.atomic import QName, lexical
from dqlang.xdm.items import Item, Map, atomize, is_node
from dqlang.xdm.options import option
from dqlang.xslt.calls.values import ValueEncoder
from dqlang.xslt.protocol import BAD_OPTION, NO_PROCESSOR, Invocation, NamedValues

_PARAMETERS = "map(*)"
_TYPES = {
    "stylesheet-location": "xs:string",
    "stylesheet-text": "xs:string",
    "stylesheet-node": "node()",
    "xslt-version": "xs:decimal",
    "source-node": "node()",
    "initial-match-selection": "item()*",
    "global-context-item": "item()",
    "initial-template": "xs:QName",
    "initial-mode": "xs:QName",
    "initial-function": "xs:QName",
    "function-params": "array(*)",
    "stylesheet-params": _PARAMETERS,
    "static-params": _PARAMETERS,
    "template-params": _PARAMETERS,
    "delivery-format": "xs:string",
    "serialization-params": _PARAMETERS,
    "base-output-uri": "xs:string",
    "post-process": "function(xs:string, item()*) as item()*",
    "cache": "xs:boolean",
    "vendor-options": _PARAMETERS,
}
_UNSUPPORTED = (
    *("enable-assertions", "enable-messages", "enable-trace", "requested-properties", "stylesheet-base-uri"),
    *("package-location", "package-name", "package-node", "package-text", "package-version", "tunnel-params"),
)
"""The standard's other options."""
_SOURCES = ("stylesheet-location", "stylesheet-text", "stylesheet-node")
_EXCLUSIVE = (
    _SOURCES,
    ("source-node", "initial-match-selection"),
    ("initial-template", "initial-mode", "initial-function"),
    ("initial-match-selection", "initial-template", "initial-function"),
    ("template-params", "initial-function"),
)
_FORMATS = ("document", "serialized", "raw")
_SERIALIZATION_PARAMETERS = [name for name in parameters.TYPES if name != "use-character-maps"]
_DEFAULT_TEMPLATE = QName("http://www.w3.org/1999/XSL/Transform", "initial-template")


def check_option_name(name: str) -> None:
    if name in _UNSUPPORTED:
        raise XQueryError(NO_PROCESSOR, f"fn:transform does not support the option {name}")
    if name not in _TYPES:
        raise XQueryError(BAD_OPTION, f"fn:transform has no option {name}{suggestion(name, _TYPES)}")


class TransformOptions:
    """The options of one call, each converted to its type. The constructor raises `XQueryError` if they conflict."""

    def __init__(self, given: Map) -> None:
        self._values: dict[str, Sequence[Item]] = {}
        for name in (lexical(key) for key, _ in given.entries.values()):
            check_option_name(name)
            self._values[name] = option(given, name, _TYPES[name]) or ()
        for names in _EXCLUSIVE:
            if len(both := [name for name in names if name in self._values]) > 1:
                raise XQueryError(BAD_OPTION, f"the options {both[0]} and {both[1]} exclude each other")
        if self._values.keys().isdisjoint(_SOURCES):
            raise XQueryError(BAD_OPTION, f"fn:transform needs the option {alternatives(_SOURCES)}")
        if ("initial-function" in self._values) != ("function-params" in self._values):
            raise XQueryError(BAD_OPTION, "the options initial-function and function-params need each other")
        if self.get("delivery-format") not in (None, *_FORMATS):
            raise XQueryError(BAD_OPTION, f"the delivery-format must be {alternatives(_FORMATS)}")

    def get(self, name: str) -> Any:
        """The item of an option that has one, or `None` if it is not given."""
        return self._values[name][0] if name in self._values else None

    def invocation(self) -> Invocation:
        encoder, source = ValueEncoder(), self.get("source-node")
        selection = self._values.get("source-node", self._values.get("initial-match-selection"))
        context = self._values.get("global-context-item", [nodes.root(source)] if is_node(source) else [])
        template = self.get("initial-template")
        if selection is None and self.get("initial-mode"):
            raise XQueryError(BAD_OPTION, "the option initial-mode needs a source-node")
        if selection is None and not self.get("initial-function"):
            template = template or _DEFAULT_TEMPLATE
        arguments = self.get("function-params")
        return Invocation(
            trees=encoder.trees,
            selection=None if selection is None else encoder.values(selection),
            context_item=next(iter(encoder.values(context)), None),
            initial_template=_clark(template),
            initial_mode=_clark(self.get("initial-mode")),
            initial_function=_clark(self.get("initial-function")),
            function_params=[encoder.values(member) for member in arguments.members] if arguments else [],
            stylesheet_params=self._parameters("stylesheet-params", encoder),
            static_params=self._parameters("static-params", encoder),
            template_params=self._parameters("template-params", encoder),
            delivery_format=self.get("delivery-format") or "document",
            serialization_params=self._serialization_parameters(encoder),
            base_output_uri=self.get("base-output-uri"),
        )

    def _parameters(self, name: str, encoder: ValueEncoder) -> NamedValues:
        found = {}
        for key, value in (self.get(name) or Map({})).entries.values():
            if not isinstance(key, QName):
                problem = f'the keys of {name} must be QNames; write QName("", "{lexical(key)}")'
                raise XQueryError(BAD_OPTION, problem)
            found[key.clark] = encoder.values(value)
        return found

    def _serialization_parameters(self, encoder: ValueEncoder) -> NamedValues:
        given: Map = self.get("serialization-params") or Map({})
        parameters.from_item(given)  # It checks the values.
        found = {lexical(key): encoder.values(atomize(value)) for key, value in given.entries.values()}
        for name in found:
            if name not in _SERIALIZATION_PARAMETERS:
                problem = f"fn:transform does not support the serialization parameter {name}"
                raise XQueryError(BAD_OPTION, problem + suggestion(name, _SERIALIZATION_PARAMETERS))
        return {name: values for name, values in found.items() if values}


def _clark(name: QName | None) -> str | None:
    return name.clark if name else None
