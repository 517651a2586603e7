"""Serves a user's WSDL document, and the local files that it imports, with addresses that lead back to this gateway."""

import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote, unquote

from aiohttp import hdrs, web
from lxml import etree

from demaq.gateways.soap.actions import Operations
from demaq.gateways.web.origin import origin_of
from demaq.gateways.web.refusals import Refusal, xml_response
from demaq.gateways.web.routing import ignore_expectation
from dqlang.files.finder import FileFinder
from topology.files.definitions import WSDL, referenced_files, references

_ADDRESSES = (f"{{{WSDL}soap/}}address", f"{{{WSDL}soap12/}}address")
_ALL_BUT_PATH = re.compile(r"^[^/]*//[^/]*|[?#].*")
"""A URL parser would refuse placeholders such as `http://[server]:[port]/orders`."""


class Wsdl:
    """Serves a WSDL document at `PATH?wsdl` and its Nth import at `PATH?wsdl=N`, so no request can name a file."""

    def __init__(self, file: Path, finder: FileFinder, path: str, soap_paths: Collection[str]) -> None:
        """A port whose address has one of the `soap_paths` keeps that path; any other gets `path`."""
        self._path = path
        self._soap_paths = soap_paths
        self._finder = finder
        self._files = referenced_files(file, finder)
        self._numbered = {str(number or ""): file for number, file in enumerate(self._files)}

    def operations(self) -> Operations:
        return Operations(map(self._finder.parse, self._files))

    def add_routes(self, resource: web.Resource) -> None:
        for method in (hdrs.METH_GET, hdrs.METH_HEAD):
            resource.add_route(method, self._handle, expect_handler=ignore_expectation)

    async def _handle(self, request: web.Request) -> web.Response:
        file = self._numbered.get(request.query.get("wsdl", ""))
        if file is None:
            return Refusal(404, "the WSDL has no such import").response()
        origin, root = origin_of(request), self._finder.parse(file)
        for element, attribute, target in references(root, file, self._finder):
            element.set(attribute, f"{origin}{quote(self._path)}?wsdl={self._files.index(target) or ''}")
        for address in root.iter(*_ADDRESSES):
            path = unquote(_ALL_BUT_PATH.sub("", address.get("location", "")))
            address.set("location", origin + quote(path if path in self._soap_paths else self._path))
        return xml_response(200, etree.tostring(root.getroottree(), encoding="utf-8", xml_declaration=True))
