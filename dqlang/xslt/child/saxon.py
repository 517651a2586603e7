"""Runs XSLT 2.0 and 3.0 with Saxon.

Saxon takes no resolver from Python, so the sources reach it through a catalog that maps them to `data:` URIs.
"""

import base64
import re
import tempfile
from functools import cache
from typing import Any

import msgspec
import saxonche
from lxml import etree

from dqlang.files.stylesheets import Sources
from dqlang.xslt.child.confinement import confined
from dqlang.xslt.child.processor import StylesheetError, new_parser, output_attribute, output_encoding
from dqlang.xslt.child.saxon_reports import SaxonReports
from dqlang.xslt.child.saxon_values import SaxonValues
from dqlang.xslt.protocol import (
    COMPILE_SECONDS,
    MAX_MESSAGES,
    XSL,
    AtomicValue,
    ChildResponse,
    EncodedText,
    Invocation,
    NamedValues,
    Values,
)

_FEATURE = "http://saxon.sf.net/feature/"
_CATALOG = "{urn:oasis:names:tc:entity:xmlns:xml:catalog}"
_OUTPUT_FOLDER = "demaq:/output/"
"""The base of the results' URIs if the call gives none. Their keys are then relative."""
_PARSER_LIMITS = (
    *("maxElementDepth", "elementAttributeLimit", "maxXMLNameLimit"),
    *("maxGeneralEntitySizeLimit", "totalEntitySizeLimit"),
)
"""Java's defaults would refuse messages that a queue has taken, such as one with 100,001 times `&amp;`."""
_USER_LOOKUP = f"""<stylesheet version="3.0" xmlns="{XSL}">
  <variable name="user" static="yes" select="string-join(('user.name', 'user.home') ! system-property(.))"/>
</stylesheet>"""
_REPORTS = SaxonReports()


class SaxonRunner:
    """Runs one stylesheet."""

    def __init__(self, sources: Sources) -> None:
        modules = {uri: _with_base(content, uri) for uri, content in sources.modules.items()}
        self._sources = sources
        self._principal = modules[sources.principal].decode()
        self._data_uris = {uri: _data_uri(content) for uri, content in (sources.documents | modules).items()}
        self._saxon = saxonche.PySaxonProcessor(license=False)
        self._compiled: dict[bytes, Any] = {}
        """By the static parameters."""
        for limit in _PARSER_LIMITS:
            self._saxon.set_configuration_property(f"{_FEATURE}parserProperty?uri=jdk.xml.{limit}", str(2**31 - 1))
        self._load_catalog()
        schemes = {"data", *(uri.partition(":")[0] for uri in self._data_uris)}
        self._saxon.set_configuration_property(f"{_FEATURE}allowedProtocols", ",".join(schemes))

    def compile(self, invocation: Invocation | None) -> None:
        if (key := _static_key(invocation)) in self._compiled:
            return
        _REPORTS.clear()
        self._allow_result_documents(self._sources.has_result_documents)
        try:
            compiler = self._saxon.new_xslt30_processor()
            if invocation:
                values = SaxonValues(self._saxon, invocation.trees)
                for name, value in values.named(invocation.static_params).items():
                    compiler.set_parameter(name, value)
            self._compiled[key] = compiler.compile_stylesheet(stylesheet_text=self._principal, encoding="UTF-8")
        except saxonche.PySaxonApiError as error:
            raise StylesheetError(_REPORTS.failure(str(error), [], self._sources, self._data_uris)) from None

    def run(self, invocation: Invocation) -> ChildResponse:
        executable = self._compiled[_static_key(invocation)].clone()
        executable.set_save_xsl_message(True)
        _REPORTS.clear()
        self._allow_result_documents(False)
        values, encoding = SaxonValues(self._saxon, invocation.trees), output_encoding(self._sources, invocation)
        try:
            if invocation.delivery_format == "serialized" and (
                self._sources.has_result_documents or _is_wide(encoding)
            ):
                response = self._serialize_all(invocation, values)
            else:
                response = _invoke(executable, invocation, values, encoding)
        except saxonche.PySaxonApiError as error:
            messages = _messages(executable)
            failure = _REPORTS.failure(str(error), messages, self._sources, self._data_uris)
            raise StylesheetError(failure, messages[:-1][:MAX_MESSAGES]) from None
        response.messages = _messages(executable)[:MAX_MESSAGES]
        return response

    def _serialize_all(self, invocation: Invocation, values: SaxonValues) -> ChildResponse:
        """Only Saxon's own `fn:transform` serializes secondary results in memory. It compiles anew on each call."""
        self._allow_result_documents(True)
        base = invocation.base_output_uri or _OUTPUT_FOLDER
        results = values.transform(self._sources.principal, invocation, base)
        principal = results.pop(base, None)
        return ChildResponse(principal=principal, secondary=_by_key(results))

    def _allow_result_documents(self, is_allowed: bool) -> None:
        """One switch lets `xsl:result-document` be compiled, and `system-property` read Java's properties."""
        self._saxon.set_configuration_property(f"{_FEATURE}allow-external-functions", str(is_allowed).lower())

    def _load_catalog(self) -> None:
        catalog = etree.Element(f"{_CATALOG}catalog")
        for uri, data in self._data_uris.items():
            etree.SubElement(catalog, f"{_CATALOG}uri", name=uri, uri=data)
        with tempfile.NamedTemporaryFile(prefix="demaq-", suffix=".xml") as file:
            file.write(etree.tostring(catalog))
            file.flush()
            self._saxon.set_catalog_files([file.name])
            self._saxon.new_xpath_processor().evaluate('doc-available("demaq:/")')  # The first look-up reads the file.


def set_up(sources: Sources) -> SaxonRunner:
    _forget_user()
    return SaxonRunner(sources)


@cache
def _forget_user() -> Any:
    """Java looks up the user's name and home once. Confined, it finds none for `system-property` to give away."""
    saxon = saxonche.PySaxonProcessor(license=False)
    with confined(COMPILE_SECONDS):
        saxon.new_xslt30_processor().compile_stylesheet(stylesheet_text=_USER_LOOKUP)
    return saxon


def _invoke(executable: Any, invocation: Invocation, values: SaxonValues, encoding: str) -> ChildResponse:
    is_raw = invocation.delivery_format == "raw"
    executable.set_base_output_uri(invocation.base_output_uri or _OUTPUT_FOLDER)
    executable.set_result_as_raw_value(is_raw)
    executable.set_capture_result_documents(True, is_raw)
    for name, value in values.named(invocation.stylesheet_params).items():
        executable.set_parameter(name, value)
    if invocation.template_params:
        executable.set_initial_template_parameters(False, values.named(invocation.template_params))
    if invocation.context_item:
        executable.set_global_context_item(xdm_item=values.item(invocation.context_item))
    if invocation.delivery_format == "serialized":
        for name, setting in invocation.serialization_params.items():
            executable.set_property(f"!{name}", output_attribute(setting))
        executable.set_property("!encoding", encoding)
        text = _call(executable, "string", invocation, values, encoding="latin-1") or ""
        principal: Values = [EncodedText(text.encode("latin-1"), encoding)]
    else:
        principal = values.encoded(_call(executable, "value", invocation, values))
    secondary = {uri: values.encoded(value) for uri, value in (executable.get_result_documents() or {}).items()}
    is_absent = secondary and not any(getattr(value, "text", True) for value in principal)
    return ChildResponse(principal=None if is_absent else principal, secondary=_by_key(secondary))


def _call(executable: Any, returning: str, invocation: Invocation, values: SaxonValues, **options: str) -> Any:
    if function := invocation.initial_function:
        arguments = [values.sequence(argument) for argument in invocation.function_params]
        return getattr(executable, f"call_function_returning_{returning}")(function, arguments, **options)
    if template := invocation.initial_template:
        return getattr(executable, f"call_template_returning_{returning}")(template, **options)
    if invocation.initial_mode:
        executable.set_initial_mode(invocation.initial_mode)
    executable.set_initial_match_selection(xdm_value=values.sequence(invocation.selection or []))
    return getattr(executable, f"apply_templates_returning_{returning}")(**options)


def _is_wide(encoding: str) -> bool:
    """Whether text has zero bytes in it, at which the string that Saxon returns would end."""
    return encoding.upper().startswith(("UTF-16", "UTF-32"))


def _by_key(results: NamedValues) -> NamedValues:
    """Java drops the empty host from a `file:///` URI."""
    return {
        re.sub("^file:/(?!/)", "file:///", uri).removeprefix(_OUTPUT_FOLDER): values for uri, values in results.items()
    }


def _messages(executable: Any) -> list[str]:
    return [message.string_value for message in executable.get_xsl_messages() or ()]


def _static_key(invocation: Invocation | None) -> bytes:
    if not (invocation and invocation.static_params):
        return b""
    has_nodes = not all(isinstance(one, AtomicValue) for values in invocation.static_params.values() for one in values)
    return msgspec.msgpack.encode([invocation.static_params, invocation.trees if has_nodes else None])


def _with_base(module: bytes, uri: str) -> bytes:
    """The comment makes the end of the module's `data:` URI, which is all that a report shows, unlike any other's."""
    root = etree.fromstring(module, new_parser())
    if etree.QName(root).namespace == XSL:
        root.base = uri
    return etree.tostring(root, encoding="utf-8") + f"<!--module {uri.encode().hex()}-->".encode()


def _data_uri(content: bytes) -> str:
    return f"data:application/xml;base64,{base64.b64encode(content).decode()}"
