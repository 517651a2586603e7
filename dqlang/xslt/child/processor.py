"""What the two XSLT processors have in common."""

from typing import Protocol

from lxml import etree

from dqlang.files.stylesheets import Sources
from dqlang.xslt.protocol import AtomicValue, ChildResponse, Failure, Invocation, Values


class StylesheetError(Exception):
    """Carries a failure, and the messages that came before it."""

    def __init__(self, failure: Failure, messages: list[str] | None = None) -> None:
        self.response = ChildResponse(failure=failure, messages=messages or [])


class StylesheetRunner(Protocol):
    """A runner is a processor that is set up for one stylesheet. Only its constructor may open files."""

    def compile(self, invocation: Invocation | None) -> None:
        """Compiles what the invocation needs, unless that is done. Raises `StylesheetError`."""

    def run(self, invocation: Invocation) -> ChildResponse:
        """Raises `StylesheetError`."""


def new_parser() -> etree.XMLParser:
    """All markup comes well-formed from the parent, but libxml2 takes odd namespaces and ids only when it recovers."""
    return etree.XMLParser(huge_tree=True, recover=True, resolve_entities=False)


def output_attribute(values: Values) -> str:
    """A serialization parameter as `xsl:output` takes it. A QName is written `{uri}local`."""
    return " ".join(_word(value) for value in values if isinstance(value, AtomicValue))


def output_encoding(sources: Sources, invocation: Invocation) -> str:
    """The encoding of the bytes in which a processor hands over a serialized result."""
    return output_attribute(invocation.serialization_params.get("encoding", [])) or sources.output_encoding or "UTF-8"


def _clark_name(qname: str) -> str:
    """The name that the text of a QName stands for, as lxml spells it."""
    uri, _, name = qname.rpartition("}")
    return f"{uri}}}{name.rpartition(':')[2]}".removeprefix("{}")


def _word(value: AtomicValue) -> str:
    if value.type_name == "boolean":
        return "yes" if value.text == "true" else "no"
    return _clark_name(value.text) if value.type_name == "QName" else value.text
