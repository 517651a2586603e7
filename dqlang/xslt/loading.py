"""Reads a stylesheet with all the files that it will ever need."""

import hashlib
import re
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

import msgspec
from lxml import etree

from dqlang.errors import Error, Position, XQueryError, codes
from dqlang.files.finder import FileFinder
from dqlang.files.stylesheets import ModuleOrigin, Sources, Stylesheet
from dqlang.xdm import documents
from dqlang.xslt import running
from dqlang.xslt.protocol import BAD_OPTION, XSL

_SCHEME = "demaq:"
_FOLDER = _SCHEME + "/_" * 16
"""Where the principal module seems to lie. It is deep, to leave room for references that start with `..`."""
_TEXT_NAME = "stylesheet-text"
_ROOTS = tuple(f"{{{XSL}}}{name}" for name in ("stylesheet", "transform", "package"))
_MODULE_REFERENCES = (f"{{{XSL}}}include", f"{{{XSL}}}import")
_TRUE = ("yes", "true", "1")
_EXPRESSION_HOLDERS = (XSL, "http://exslt.org/functions")
"""The namespaces of the elements whose attributes hold XPath outside of braces."""
_STRING = """(?:"[^"]*"|'[^']*')"""
_BRACES = re.compile(rf"""\{{\{{|(\{{(?:{_STRING}|[^}}'"])*+)""")
_FILE_CALL = re.compile(
    rf"""{_STRING}|\(:.*?:\)|(?<![\w.-])(?<!\w:)(?:fn:)?
    (?P<function>document|doc|doc-available|json-doc|unparsed-text(?:-lines|-available)?)
    \s*\(\s*(?P<quote>["'])(?P<href>(?:(?!(?P=quote)).)+)(?P=quote)\s*[,)]""",
    re.VERBOSE | re.DOTALL,
)
"""It matches strings and comments too, so that nothing in them is taken for a call."""


def load_stylesheet(path: Path, finder: FileFinder) -> Stylesheet:
    """Reads and compiles a stylesheet. Raises `Error`, or an `XQueryError` that points into the stylesheet."""
    reader = _StylesheetReader(finder)
    stylesheet = reader.read(finder.parse(path), path)
    if reader.needs_static_params:
        running.require_engine(running.engine_for(stylesheet))
    else:
        running.compile_stylesheet(stylesheet)
    return stylesheet


def stylesheet_from_text(text: str) -> Stylesheet:
    """A stylesheet that is made at run time, and so can name no file. Raises `XQueryError`."""
    try:
        root = documents.parse(documents.as_bytes(text))
    except etree.XMLSyntaxError as error:
        raise XQueryError(BAD_OPTION, f"the stylesheet is not well-formed XML: {error.msg}") from None
    return _StylesheetReader(None).read(root, Path(_TEXT_NAME))


class _FileCall(NamedTuple):
    """A call that names a file by a literal."""

    function: str
    href: str
    element: etree._Element


class _StylesheetReader:
    def __init__(self, finder: FileFinder | None) -> None:
        self._finder = finder
        self._modules: dict[str, bytes] = {}
        self._documents: dict[str, bytes] = {}
        self._origins: dict[str, ModuleOrigin] = {}
        self._version = 1.0
        self._has_result_documents = False
        self._output_encoding: str | None = None
        self.needs_static_params = False
        """Whether only a call can supply what it takes to compile the stylesheet."""

    def read(self, root: etree._Element, file: Path) -> Stylesheet:
        principal = f"{_FOLDER}/{quote(file.name)}"
        self._add_module(principal, root, [file])
        sources = Sources(principal, self._modules, self._documents, self._has_result_documents, self._output_encoding)
        digest = hashlib.sha256(msgspec.msgpack.encode(sources)).hexdigest()
        return Stylesheet(sources, digest, self._origins, self._version)

    def _add_module(self, uri: str, root: etree._Element, chain: list[Path]) -> None:
        """`chain` is the files that lead to the module, from the principal one to its own."""
        file = chain[-1]
        self._version = max(self._version, _version(root, file))
        self._has_result_documents |= root.find(f".//{{{XSL}}}result-document") is not None
        self.needs_static_params |= any(map(_is_static_without_default, root.iterfind(f"{{{XSL}}}param")))
        for output in root.iterfind(f"{{{XSL}}}output[@encoding]"):
            self._output_encoding = self._output_encoding or (None if output.get("name") else output.get("encoding"))
        module = deepcopy(root)
        calls = _escape_references(module)
        self._modules[uri] = content = etree.tostring(module, encoding="utf-8")
        pairs = list(zip(documents.parse(content).iter("*"), root.iter("*"), strict=True))
        lines = {written.sourceline or 1: original.sourceline or 1 for written, original in reversed(pairs)}
        self._origins[uri] = ModuleOrigin(str(file), lines)
        if finder := self._finder:
            for reference in root.iterchildren(*_MODULE_REFERENCES):
                self._add_referenced_module(finder, uri, reference, chain)
            self._add_documents(finder, uri, calls, file)

    def _add_referenced_module(
        self, finder: FileFinder, base: str, reference: etree._Element, chain: list[Path]
    ) -> None:
        href, position = reference.get("href", ""), _position(reference, chain[-1])
        try:
            file = finder.find(href, chain[-1])
            root = finder.parse(file)
        except Error as error:
            if reference.get("use-when") is not None:  # The processor tells whether it is needed.
                return
            raise XQueryError("XTSE0165", str(error), position) from None
        if any(file.resolve() == earlier.resolve() for earlier in chain):
            raise XQueryError("XTSE0180", f"{file.name} includes or imports itself", position)
        if (uri := _joined(base, href)) not in self._modules:
            self._add_module(uri, root, [*chain, file])

    def _add_documents(self, finder: FileFinder, base: str, calls: list[_FileCall], file: Path) -> None:
        """A missing file is an error, unless the module asks whether it is available."""
        optional = {call.href for call in calls if call.function.endswith("-available")}
        as_text = {call.href for call in calls if not call.function.startswith("doc")}
        for _, href, element in calls:
            uri = _joined(base, href)
            if not (_is_relative(href) or finder.catalog.resolve(href)):
                continue
            try:
                if href in as_text:
                    self._documents[uri] = finder.read(finder.find(href, file))
                elif uri not in self._documents:
                    document = finder.parse(finder.find(href, file)).getroottree()
                    self._documents[uri] = etree.tostring(document, encoding="utf-8")
            except Error as error:
                if href not in optional:
                    raise XQueryError(codes.UNREADABLE, str(error), _position(element, file)) from None


def _version(root: etree._Element, file: Path) -> float:
    written = root.get("version" if root.tag in _ROOTS else f"{{{XSL}}}version")
    with suppress(ValueError):
        return float(written or "")
    problem = f'this is no stylesheet: its root must be <xsl:stylesheet version="…" xmlns:xsl="{XSL}">'
    raise XQueryError("XTSE0150", problem, _position(root, file))


def _escape_references(module: etree._Element) -> list[_FileCall]:
    """Escapes the names of files, in which the processors refuse spaces and letters beyond ASCII. Returns the calls."""
    calls = []

    def in_expression(text: str) -> str:
        return _FILE_CALL.sub(escape_call, text)

    def in_template(text: str) -> str:
        return _BRACES.sub(lambda found: in_expression(found[0]) if found[1] else found[0], text)

    def escape_call(found: re.Match[str]) -> str:
        if not (href := found["href"]):
            return found[0]
        calls.append(_FileCall(found["function"], href, element))
        return found[0].replace(found["quote"] + href, found["quote"] + _escaped(href), 1)

    for element in module.iter("*"):
        escape = in_expression if etree.QName(element).namespace in _EXPRESSION_HOLDERS else in_template
        for name, value in element.items():
            if name == "href" and element.tag in _MODULE_REFERENCES:
                element.set(name, _escaped(value.strip()))
            elif "doc" in value or "unparsed-text" in value:
                element.set(name, escape(value))
        for node, part in [(element, "text"), *((child, "tail") for child in element)]:
            if "{" in (text := getattr(node, part) or "") and _expands_text(element):
                setattr(node, part, in_template(text))
    return calls


def _expands_text(element: etree._Element) -> bool:
    settings = (
        one.get("expand-text" if etree.QName(one).namespace == XSL else f"{{{XSL}}}expand-text")
        for one in (element, *element.iterancestors())
    )
    return next(filter(None, settings), "").strip() in _TRUE


def _is_static_without_default(parameter: etree._Element) -> bool:
    return parameter.get("static", "").strip() in _TRUE and parameter.get("select") is None


def _is_relative(href: str) -> bool:
    return not re.match(r"\s*(/|#|[A-Za-z][\w+.-]*:)", href)


def _joined(base: str, href: str) -> str:
    """The URI that a processor will ask for. `urljoin` takes no scheme that it does not know."""
    joined = urljoin(base.removeprefix(_SCHEME), href.strip().partition("#")[0])
    return _escaped(joined if urlsplit(joined).scheme else _SCHEME + joined)


def _escaped(href: str) -> str:
    return quote(href, safe="%#/:@?&=+$,;!*'(){}")


def _position(element: etree._Element, file: Path) -> Position:
    return Position(str(file), element.sourceline or 1, 1)
