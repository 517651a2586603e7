"""The XHTML and HTML output methods (Serialization 3.1, 6 and 7)."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from lxml import etree

from dqlang.errors import XQueryError
from dqlang.serialization.characters import expand, require_encodable
from dqlang.serialization.parameters import Parameters
from dqlang.serialization.xml import XmlWriter
from dqlang.xdm.atomic import QName
from dqlang.xdm.nodes import Element, split_tag

_XHTML = "http://www.w3.org/1999/xhtml"
_UNPREFIXED_IN_HTML5 = (_XHTML, "http://www.w3.org/2000/svg", "http://www.w3.org/1998/Math/MathML")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ALWAYS_VOID = _words("area base br col embed hr img input link meta param")
_VOID_IN_HTML4 = _ALWAYS_VOID | _words("basefont frame isindex")
_VOID_IN_HTML5 = _ALWAYS_VOID | _words("keygen source track wbr")
_INLINE = _words(
    "a abbr acronym applet audio b basefont bdi bdo big br button canvas cite code data datalist del dfn em embed font "
    "i iframe img input ins kbd label map mark meter object output progress q ruby s samp select small span strike "
    "strong sub sup textarea time tt u var video wbr"
)
_PREFORMATTED = _words("pre script style textarea title")
_URI_ATTRIBUTES = _words(
    "action archive background cite classid codebase data datasrc formaction href icon longdesc manifest poster "
    "profile src usemap"
)
_BOOLEAN_ATTRIBUTES = _words(
    "async autofocus autoplay checked compact controls declare default defer disabled formnovalidate hidden ismap "
    "loop multiple muted nohref noresize noshade novalidate nowrap open readonly required reversed selected"
)
_NOT_PRINTABLE_ASCII = re.compile("[^ -~]+")
_CONTROL = re.compile("[\x7f-\x9f]")


class XhtmlWriter(XmlWriter):
    """Writes the XHTML output method."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters)
        self.is_html5 = self.html_version() >= 5

    def html_version(self) -> float:
        return self.parameters.html_version or 5

    def html_name(self, element: Element) -> str | None:
        """The name by which HTML knows the element, if it is one of HTML's."""
        uri, local = split_tag(element.tag)
        return local.lower() if type(element) is Element and self.is_html_namespace(uri) else None

    def is_html_namespace(self, uri: str) -> bool:
        return uri == _XHTML or (self.is_html5 and not uri)

    def is_void(self, element: Element) -> bool:
        return self.html_name(element) in (_VOID_IN_HTML5 if self.is_html5 else _VOID_IN_HTML4)

    def doctype(self, root: Element) -> str:
        if self.is_html5 and not self.parameters.doctype_system and self.html_name(root) == "html":
            return "<!DOCTYPE html>"
        return super().doctype(root)

    def name_and_namespaces(self, element: Element) -> tuple[str, dict[str, str]]:
        name, scope = super().name_and_namespaces(element)
        if not self.is_html5:
            return name, scope
        used = {split_tag(key)[0] for key in element.attrib}
        scope = {prefix: uri for prefix, uri in scope.items() if uri not in _UNPREFIXED_IN_HTML5 or uri in used}
        uri, local = split_tag(element.tag)
        return (local, {**scope, "": uri}) if uri in _UNPREFIXED_IN_HTML5 else (name, scope)

    def attribute(self, element: Element, name: QName, value: str) -> str:
        if self.parameters.escape_uri_attributes and name.clark.lower() in _URI_ATTRIBUTES and self.html_name(element):
            value = _NOT_PRINTABLE_ASCII.sub(lambda match: quote(match[0]), unicodedata.normalize("NFC", value))
        return super().attribute(element, name, value)

    def content(self, element: Element) -> list[str | Element]:
        content = super().content(element)
        if not self.parameters.include_content_type or self.html_name(element) != "head":
            return content
        meta = etree.Element(etree.QName(etree.QName(element).namespace, "meta"), nsmap=element.nsmap)
        meta.set("http-equiv", "Content-Type")
        meta.set("content", f"{self.parameters.media_type or 'text/html'}; charset={self.parameters.encoding}")
        return [meta, *(node for node in content if isinstance(node, str) or not self._is_content_type(node))]

    def _is_content_type(self, node: Element) -> bool:
        return self.html_name(node) == "meta" and node.get("http-equiv", "").strip().lower() == "content-type"

    def empty_element_end(self, element: Element, name: str) -> str:
        return " />" if self.is_void(element) else f"></{name}>"

    def may_indent(self, element: Element) -> bool:
        return super().may_indent(element) and self.html_name(element) not in _PREFORMATTED

    def has_only_blocks(self, content: Iterable[str | Element]) -> bool:
        return super().has_only_blocks(content) and not any(
            self.html_name(node) in _INLINE for node in content if not isinstance(node, str)
        )


class HtmlWriter(XhtmlWriter):
    """Writes the HTML output method."""

    def html_version(self) -> float:
        version = self.parameters.version or "5"
        if self.parameters.html_version is None and version not in ("4", "4.0", "4.01", "5", "5.0"):
            raise XQueryError("SESU0013", f"there is no HTML version {version}")
        return self.parameters.html_version or float(version)

    def is_html_namespace(self, uri: str) -> bool:
        return not uri or (self.is_html5 and uri == _XHTML)

    def declaration(self, top: Sequence[str | Element]) -> str:
        return ""

    def doctype(self, root: Element) -> str:
        if self.parameters.doctype_public or self.parameters.doctype_system:
            return self.external_doctype("html")
        return super().doctype(root)

    def attribute(self, element: Element, name: QName, value: str) -> str:
        if name.clark.lower() == value.lower() and value.lower() in _BOOLEAN_ATTRIBUTES and self.html_name(element):
            return f" {name}"
        return super().attribute(element, name, value)

    def escape_attribute(self, element: Element, text: str) -> str:
        escaped = super().escape_attribute(element, self._checked(text))
        return escaped.replace("&lt;", "<").replace("&amp;{", "&{") if self.html_name(element) else escaped

    def escape_text(self, text: str) -> str:
        return super().escape_text(self._checked(text))

    def _checked(self, text: str) -> str:
        if not self.is_html5 and _CONTROL.search(text):
            raise XQueryError("SERE0014", "HTML 4 does not allow the control characters U+007F to U+009F")
        return text

    def empty_element_end(self, element: Element, name: str) -> str:
        if self.html_name(element) is None:
            return "/>"
        return ">" if self.is_void(element) else f"></{name}>"

    def text(self, text: str, parent: Element | None) -> str:
        name = None if parent is None else self.html_name(parent)
        if name in ("script", "style"):
            return require_encodable(expand(text, self.parameters, str), self.parameters)
        return super().text(text, None if name else parent)

    def instruction(self, text: str) -> str:
        if ">" in text:
            raise XQueryError("SERE0015", 'a processing instruction in HTML cannot contain ">"')
        return f"<?{text}>"
