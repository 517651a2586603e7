"""Runs XSLT 1.0 with libxslt.

The stylesheet is imported by a wrapper, which is how it gets an initial template or mode, and another `xsl:output`.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from lxml import etree

from dqlang.files.stylesheets import Sources
from dqlang.xslt.child.libxslt_values import argument_documents, parameter, result_markup, source_document
from dqlang.xslt.child.processor import StylesheetError, new_parser, output_attribute, output_encoding
from dqlang.xslt.protocol import (
    BAD_OPTION,
    FAILED,
    FORBIDDEN,
    MAX_MESSAGES,
    TERMINATED,
    UNREACHABLE,
    XSL,
    ChildResponse,
    EncodedText,
    Failure,
    Invocation,
    NodeCopy,
)

_WRAPPER = "urn:demaq:xslt"
_PLAIN_OUTPUT = {"method": "xml", "encoding": "UTF-8", "indent": "no", "omit-xml-declaration": "yes"}
_ACCESS = etree.XSLTAccessControl(write_file=False, create_dir=False, write_network=False)
"""Every read goes to the resolver."""
_ELEMENTS = {
    *("apply-imports", "apply-templates", "attribute", "attribute-set", "call-template", "choose", "comment", "copy"),
    *("copy-of", "decimal-format", "element", "fallback", "for-each", "if", "import", "include", "key", "message"),
    *("namespace-alias", "number", "otherwise", "output", "param", "preserve-space", "processing-instruction", "sort"),
    *("strip-space", "stylesheet", "template", "text", "transform", "value-of", "variable", "when", "with-param"),
}
_PLACE = re.compile("\ue000(.*)#([0-9]+)\ue000")
"""It starts a message that terminates, since libxslt does not say where that stands."""
_Variant = tuple[str | None, str | None, tuple[tuple[str, str], ...]]
"""The initial template, the initial mode, and the attributes of `xsl:output`."""


class _SourceResolver(etree.Resolver):
    def __init__(self, sources: Sources) -> None:
        modules = {uri: _with_places(content, uri) for uri, content in sources.modules.items()}
        self._contents = {unquote(uri): content for uri, content in (sources.documents | modules).items()}
        self.arguments: dict[str, bytes] = {}
        """The trees of the running invocation."""
        self.refused: str | None = None

    def resolve(self, system_url: str | None, public_id: str | None, context: object) -> Any:
        uri = unquote(system_url or "")
        if content := self._contents.get(uri) or self.arguments.get(uri):
            return self.resolve_string(content, context, base_url=system_url)
        self.refused = uri.rpartition("/_/")[2]
        raise LookupError(uri)


class LibxsltRunner:
    """Runs one stylesheet."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._unknown = next(_unknown_instructions(sources), None)
        self._resolver = _SourceResolver(sources)
        self._parser = new_parser()
        self._parser.resolvers.add(self._resolver)
        self._compiled: dict[_Variant, etree.XSLT] = {}
        self._has_started = False

    def compile(self, invocation: Invocation | None) -> None:
        if self._unknown:
            raise StylesheetError(self._unknown)
        if (variant := _variant(self._sources, invocation)) not in self._compiled:
            wrapper = etree.fromstring(etree.tostring(_wrapper(self._sources.principal, variant)), self._parser)
            extensions: Any = {(_WRAPPER, "start"): self._start}
            etree.clear_error_log()
            self._resolver.refused = None
            try:
                self._compiled[variant] = etree.XSLT(wrapper, access_control=_ACCESS, extensions=extensions)
            except (etree.XSLTParseError, LookupError) as error:
                raise StylesheetError(self._failure(error, list(getattr(error, "error_log", ())))) from None

    def run(self, invocation: Invocation) -> ChildResponse:
        transform, resolver = self._compiled[_variant(self._sources, invocation)], self._resolver
        source = source_document(invocation, self._parser)
        parameters = {
            name: parameter(name, values, invocation) for name, values in invocation.stylesheet_params.items()
        }
        resolver.arguments = argument_documents(invocation)
        resolver.refused, self._has_started = None, False
        etree.clear_error_log()
        try:
            result: Any = transform(source, **parameters)
        except (etree.XSLTApplyError, LookupError) as error:
            raise StylesheetError(self._failure(error, list(transform.error_log))) from None
        finally:
            resolver.arguments = {}
        messages = [entry.message for entry in transform.error_log][:MAX_MESSAGES]
        if invocation.delivery_format == "serialized":
            text = EncodedText(bytes(result), output_encoding(self._sources, invocation))
            return ChildResponse(principal=[text], messages=messages)
        return ChildResponse(principal=[NodeCopy("document", result_markup(result))], messages=messages)

    def _start(self, _context: object) -> bool:
        """Whether the wrapper's template for `/` runs for the first time. The stylesheet may apply templates to `/`."""
        is_first, self._has_started = not self._has_started, True
        return is_first

    def _failure(self, error: Exception, log: list[Any]) -> Failure:
        for entry in log:
            if place := _PLACE.match(entry.message):
                return Failure(TERMINATED, entry.message[place.end() :].strip(), place[1], int(place[2]))
        if any(entry.type_name == "ERR_NO_MEMORY" or "malloc failed" in entry.message for entry in log):
            raise MemoryError
        first = next((number for number, entry in enumerate(log) if entry.line > 0), None)
        uri, line = (None, None) if first is None else (log[first].filename, log[first].line)
        of_xpath = [entry for entry in etree.LxmlError("").error_log if entry.domain_name == "XPATH"]
        entries = [*of_xpath[:1], *(entry for entry in log[first or 0 :][:3] if entry.line <= 0)]
        details = (entry.message.strip().rstrip(".") for entry in entries if entry.message != "unknown error")
        description = " ".join("; ".join(dict.fromkeys(details)).split()) or str(error)
        if self._resolver.refused is not None:
            return Failure(FORBIDDEN, f"{self._resolver.refused} cannot be read: {UNREACHABLE}", uri, line)
        if "rights for" in description or "write for" in description:
            return Failure(FORBIDDEN, f"a document cannot be written: {UNREACHABLE}", uri, line)
        return Failure(FAILED, description, uri, line)


def set_up(sources: Sources) -> LibxsltRunner:
    return LibxsltRunner(sources)


def _variant(sources: Sources, invocation: Invocation | None) -> _Variant:
    if invocation is None:
        return None, None, tuple(_PLAIN_OUTPUT.items())
    if invocation.initial_template == f"{{{XSL}}}initial-template":
        raise StylesheetError(Failure(BAD_OPTION, "XSLT 1.0 needs the option source-node or initial-template"))
    given = {name: output_attribute(values) for name, values in invocation.serialization_params.items()}
    given["encoding"] = output_encoding(sources, invocation)
    output = given if invocation.delivery_format == "serialized" else _PLAIN_OUTPUT
    return invocation.initial_template, invocation.initial_mode, tuple(output.items())


def _wrapper(principal: str, variant: _Variant) -> etree._Element:
    template, mode, output = variant
    names = [*filter(None, (template, mode)), *dict(output).get("cdata-section-elements", "").split()]
    prefixes = {uri: f"n{n}" for n, name in enumerate(names) if (uri := etree.QName(name).namespace)}
    namespaces = {"xsl": XSL, "wrapper": _WRAPPER} | {prefix: uri for uri, prefix in prefixes.items()}

    def prefixed(names: str) -> str:
        return re.sub(r"\{([^}]*)\}", lambda uri: f"{prefixes[uri[1]]}:", names)

    def add(parent: etree._Element, instruction: str, **attributes: str) -> etree._Element:
        return etree.SubElement(parent, f"{{{XSL}}}{instruction}", attributes)

    root = etree.Element(f"{{{XSL}}}stylesheet", version="1.0", nsmap=namespaces)
    add(root, "import", href=principal)
    add(root, "output", **{name: prefixed(text) if name.startswith("cdata") else text for name, text in output})
    if template or mode:
        choice = add(add(root, "template", match="/"), "choose")
        start = add(choice, "when", test="wrapper:start()")
        if template:
            add(start, "call-template", name=prefixed(template))
        elif mode:
            add(start, "apply-templates", select=".", mode=prefixed(mode))
        add(add(choice, "otherwise"), "apply-imports")
    return root


def _unknown_instructions(sources: Sources) -> Iterator[Failure]:
    """libxslt would skip an instruction of a later version, and give a wrong result."""
    for uri, module in sources.modules.items():
        for element in etree.fromstring(module, new_parser()).iter(f"{{{XSL}}}*"):
            name = etree.QName(element).localname
            if name not in _ELEMENTS and element.find(f"{{{XSL}}}fallback") is None:
                problem = f'XSLT 1.0 has no xsl:{name}; for a later version, write version="3.0"'
                yield Failure("XTSE0010", problem, uri, element.sourceline)


def _with_places(module: bytes, uri: str) -> bytes:
    root = etree.fromstring(module, new_parser())
    for message in root.iterfind(f".//{{{XSL}}}message[@terminate='yes']"):
        place = etree.Element(f"{{{XSL}}}text")
        place.text, place.tail = f"\ue000{uri}#{message.sourceline}\ue000", message.text
        message.text = None
        message.insert(0, place)
    return etree.tostring(root, encoding="utf-8")
