"""Reads a stylesheet with all the files that it will ever need."""

import hashlib
import re
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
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
_DOCUMENT_CALL = re.compile(r"""(?<![\w.-])(document|doc|doc-available)\s*\(\s*(["'])((?:(?!\2).)+)\2\s*\)""")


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
        self._modules[uri] = content = _with_escaped_references(root)
        pairs = list(zip(documents.parse(content).iter("*"), root.iter("*"), strict=True))
        lines = {written.sourceline or 1: original.sourceline or 1 for written, original in reversed(pairs)}
        self._origins[uri] = ModuleOrigin(str(file), lines)
        if finder := self._finder:
            for reference in root.iterchildren(*_MODULE_REFERENCES):
                self._add_referenced_module(finder, uri, reference, chain)
            self._add_documents(finder, uri, root, file)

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

    def _add_documents(self, finder: FileFinder, base: str, root: etree._Element, file: Path) -> None:
        """A missing document is an error, unless the module asks whether it is available."""
        calls = [
            (call[1], call[3], element)
            for element in root.iter("*")
            for expression in element.values()
            for call in _DOCUMENT_CALL.finditer(expression)
        ]
        optional = {href for function, href, _ in calls if function == "doc-available"}
        for _, href, element in calls:
            try:
                if _is_relative(href) or finder.catalog.resolve(href):
                    content = etree.tostring(finder.parse(finder.find(href, file)).getroottree(), encoding="utf-8")
                    self._documents[_joined(base, href)] = content
            except Error as error:
                if href not in optional:
                    raise XQueryError(codes.UNREADABLE, str(error), _position(element, file)) from None


def _version(root: etree._Element, file: Path) -> float:
    written = root.get("version" if root.tag in _ROOTS else f"{{{XSL}}}version")
    with suppress(ValueError):
        return float(written or "")
    problem = f'this is no stylesheet: its root must be <xsl:stylesheet version="…" xmlns:xsl="{XSL}">'
    raise XQueryError("XTSE0150", problem, _position(root, file))


def _with_escaped_references(root: etree._Element) -> bytes:
    """The processors refuse a reference that holds a space or a letter beyond ASCII."""
    copy = deepcopy(root)
    for element in copy.iter("*"):
        for name, value in element.items():
            if name == "href" and element.tag in _MODULE_REFERENCES:
                element.set(name, _escaped(value.strip()))
            elif _DOCUMENT_CALL.search(value):
                element.set(
                    name, _DOCUMENT_CALL.sub(lambda call: f"{call[1]}({call[2]}{_escaped(call[3])}{call[2]})", value)
                )
    return etree.tostring(copy, encoding="utf-8")


def _is_static_without_default(parameter: etree._Element) -> bool:
    return parameter.get("static", "").strip() in ("yes", "true", "1") and parameter.get("select") is None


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
