"""Validates messages against the XML Schemas of their queue."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lxml import etree

from dqlang.errors import Error, InvalidMessage, Position, XQueryError, codes
from dqlang.files.finder import FileFinder
from topology.validation.padded_values import as_declared
from topology.validation.schema_files import compile_schema

INVALID = "DQMS0004"
_SHOWN_FAULTS = 5
_SHOWN_CHARACTERS = 500
_MANY = 1000
_HAS_LONG_LIST = f"boolean(descendant-or-self::*/*[{_MANY}])"
_CHUNK_BYTES = 64 * 1024


class Schema:
    """A compiled XML Schema. Its imports and includes are read from local files only."""

    def __init__(self, path: Path, finder: FileFinder, declared_at: Position | None) -> None:
        self.path = path
        self._finder = finder
        try:
            try:
                self._schema = compile_schema(path, finder, pads=True)
            except etree.LxmlError:  # The schema as it is written gives the error with the right lines.
                self._schema = self._as_written
        except (Error, etree.LxmlError) as error:
            raise XQueryError(codes.UNREADABLE, f"cannot use the schema {path}: {error}", declared_at) from None
        self.namespace = finder.parse(path).get("targetNamespace")
        self._error_log_lock = threading.Lock()

    def faults(self, root: etree._Element, size: int) -> list[etree._LogEntry]:
        """The first few, or none if the message is valid."""
        with self._error_log_lock:
            faults = _faults(self._schema, root, size)
            if any(fault.type == etree.ErrorTypes.SCHEMAV_CVC_ELT_4_3 for fault in faults):
                faults = _faults(self._as_written, root, size)  # Its `xsi:type` may name a type that has been replaced.
        return faults[:_SHOWN_FAULTS]

    @cached_property
    def _as_written(self) -> etree.XMLSchema:
        return compile_schema(self.path, self._finder, pads=False)


class QueueSchemas:
    """The schemas of one queue. A message must be valid against one that declares its root."""

    def __init__(self, schemas: Sequence[Schema]) -> None:
        self._schemas = schemas

    def check(self, root: etree._Element, size: int) -> None:
        """`size` is that of the message in bytes. A schema for the root's namespace goes before one that imports it."""
        namespace = etree.QName(root).namespace if len(self._schemas) > 1 else None
        own = [schema for schema in self._schemas if schema.namespace == namespace]
        refusal = None
        for schema in own + [schema for schema in self._schemas if schema not in own]:
            if refusal and own and schema not in own:
                break
            if not (faults := schema.faults(root, size)):
                return
            if not refusal and (len(self._schemas) == 1 or not _is_undeclared(faults[0])):
                refusal = f"the message is invalid against {schema.path.name}: {'; '.join(map(_line, faults))}"
        names = ", ".join(schema.path.name for schema in self._schemas)
        raise InvalidMessage(INVALID, refusal or f"none of {names} declares the root {root.tag!s:.{_SHOWN_CHARACTERS}}")


def _faults(schema: etree.XMLSchema, root: etree._Element, size: int) -> list[etree._LogEntry]:
    if size > _CHUNK_BYTES and root.xpath(_HAS_LONG_LIST) and (flood := _flood_of_faults(schema, root)):
        return flood
    return [] if schema.validate(root) else list(schema.error_log)


def _flood_of_faults(schema: etree.XMLSchema, root: etree._Element) -> list[etree._LogEntry]:
    """The first faults, without lines, if there are very many.

    For each fault in a tree, lxml counts the node's preceding siblings. It does not while it parses.
    """
    parser, text = etree.XMLParser(schema=schema, huge_tree=True), etree.tostring(root)
    for start in range(0, len(text), _CHUNK_BYTES):
        with suppress(etree.XMLSyntaxError):
            parser.feed(text[start : start + _CHUNK_BYTES])
        if len(faults := parser.feed_error_log.filter_domains(etree.ErrorDomains.SCHEMASV)) > _MANY:
            return list(faults)
    return []


def _is_undeclared(fault: etree._LogEntry) -> bool:
    return fault.type == etree.ErrorTypes.SCHEMAV_CVC_ELT_1 and "validation root" in fault.message


def _line(fault: etree._LogEntry) -> str:
    text = as_declared(fault.message)[:_SHOWN_CHARACTERS]
    return f"line {fault.line}: {text}" if fault.line else text
