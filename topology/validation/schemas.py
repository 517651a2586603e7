"""Validates messages against the XML Schemas of their queue."""

import threading
from collections.abc import Sequence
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

    def faults(self, root: etree._Element) -> list[etree._LogEntry]:
        """The first few, or none if the message is valid."""
        with self._error_log_lock:
            faults = _faults(self._schema, root)
            if any(fault.type == etree.ErrorTypes.SCHEMAV_CVC_ELT_4_3 for fault in faults):
                faults = _faults(self._as_written, root)  # Its `xsi:type` may name a type that has been replaced.
        return faults[:_SHOWN_FAULTS]

    @cached_property
    def _as_written(self) -> etree.XMLSchema:
        return compile_schema(self.path, self._finder, pads=False)


class QueueSchemas:
    """The schemas of one queue. A message must be valid against one that declares its root."""

    def __init__(self, schemas: Sequence[Schema]) -> None:
        self._schemas = schemas

    def check(self, root: etree._Element) -> None:
        """A schema for the root's namespace goes before one that only imports that namespace."""
        namespace = etree.QName(root).namespace if len(self._schemas) > 1 else None
        own = [schema for schema in self._schemas if schema.namespace == namespace]
        refusal = None
        for schema in own + [schema for schema in self._schemas if schema not in own]:
            if refusal and own and schema not in own:
                break
            if not (faults := schema.faults(root)):
                return
            if not refusal and (len(self._schemas) == 1 or not _is_undeclared(faults[0])):
                refusal = f"the message is invalid against {schema.path.name}: {'; '.join(map(_line, faults))}"
        names = ", ".join(schema.path.name for schema in self._schemas)
        raise InvalidMessage(INVALID, refusal or f"none of {names} declares the root {root.tag!s:.{_SHOWN_CHARACTERS}}")


def _faults(schema: etree.XMLSchema, root: etree._Element) -> list[etree._LogEntry]:
    return [] if schema.validate(root) else list(schema.error_log)


def _is_undeclared(fault: etree._LogEntry) -> bool:
    return fault.type == etree.ErrorTypes.SCHEMAV_CVC_ELT_1 and "validation root" in fault.message


def _line(fault: etree._LogEntry) -> str:
    return f"line {fault.line}: {as_declared(fault.message)[:_SHOWN_CHARACTERS]}"
