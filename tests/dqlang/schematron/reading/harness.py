"""Writes small rule sets, and runs them."""

import re
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest

from dqlang.errors import XQueryError
from dqlang.files.finder import FileFinder
from dqlang.runtime.variables import parsed
from dqlang.schematron.loading import load_rule_set

XMLNS = 'xmlns="http://purl.oclc.org/dsdl/schematron" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:u="urn:u"'


def schema(content, binding="xslt2", attributes=""):
    """The content starts on line 1."""
    chosen = f'queryBinding="{binding}"' if binding else ""
    return f'<schema {XMLNS} {chosen} {attributes}><ns prefix="u" uri="urn:u"/>{content}</schema>'


def pattern(content, context="/*", attributes=""):
    return f"<pattern {attributes}><rule context={quoteattr(context)}>{content}</rule></pattern>"


def showing(expression):
    """A report that always fires, and whose text is the value of the expression."""
    return f'<report test="true()"><value-of select={quoteattr(expression)}/></report>'


def library(content):
    return (
        f'<xsl:stylesheet {XMLNS} xmlns:xs="http://www.w3.org/2001/XMLSchema" version="2.0">{content}</xsl:stylesheet>'
    )


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def findings(self, rules, xml="<a/>", phase=None):
        return load_rule_set(self.write("rules.sch", rules), FileFinder()).findings(parsed(xml), phase, 0)

    def texts(self, rules, xml="<a/>", phase=None):
        return [finding.text for finding in self.findings(rules, xml, phase)]

    def value(self, expression, xml="<a/>", declarations="", binding="xslt2"):
        (text,) = self.texts(schema(declarations + pattern(showing(expression)), binding), xml)
        return text

    def errors(self, rules):
        """Each error as `file:line: message`."""
        with pytest.raises(XQueryError) as raised:
            load_rule_set(self.write("rules.sch", rules), FileFinder())
        parts = [re.fullmatch(r"(.*?):(\d+):\d+: DQST0009: (.*)", text) for text in raised.value.messages]
        assert all(parts), raised.value.messages
        return [f"{Path(part[1]).name}:{part[2]}: {part[3]}" for part in parts]
