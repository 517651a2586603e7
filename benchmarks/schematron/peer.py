"""Validates with SchXslt on Saxon-HE."""

import zipfile
from pathlib import Path

from lxml import etree
from saxonche import PySaxonProcessor, PyXdmValue

from benchmarks.schematron.findings import Comparable, comparable
from demaq.tools.jars import fetch_jars

_SVRL = "{http://purl.oclc.org/dsdl/svrl}"


class WithSchxslt:
    """SchXslt's stylesheet is compiled once. Its report is the compact one, which lists only findings, and stays a
    tree.
    """

    def __init__(self, stylesheet: Path) -> None:
        self._saxon = PySaxonProcessor(license=False)
        self._executable = self._saxon.new_xslt30_processor().compile_stylesheet(stylesheet_file=str(stylesheet))

    def validate(self, document: bytes) -> PyXdmValue:
        node = self._saxon.parse_xml(xml_text=document.decode(), encoding="utf-8")
        self._executable.set_global_context_item(xdm_item=node)
        return self._executable.apply_templates_returning_value(xdm_value=node)

    def findings(self, document: bytes) -> list[Comparable]:
        report = etree.fromstring(self.validate(document).head.to_string("utf-8").encode())
        return sorted(
            comparable(each.get("id", ""), each.get("flag", ""), each.get("location", ""), "".join(each.itertext()))
            for each in report.iter(f"{_SVRL}failed-assert", f"{_SVRL}successful-report")
        )


def unpacked_schxslt(folder: Path) -> Path:
    """Returns SchXslt's own stylesheet, which translates a rule set."""
    with zipfile.ZipFile(next(fetch_jars(Path(__file__).with_name("pom.xml")).glob("schxslt-*.jar"))) as jar:
        jar.extractall(folder)
    return folder / "xslt/2.0/pipeline-for-svrl.xsl"


def translate(schxslt: Path, rules: Path, stylesheet: Path) -> None:
    saxon = PySaxonProcessor(license=False)
    translator = saxon.new_xslt30_processor().compile_stylesheet(stylesheet_file=str(schxslt))
    translator.set_parameter("schxslt.svrl.compact", saxon.make_boolean_value(True))
    translator.set_parameter("schxslt.compile.metadata", saxon.make_boolean_value(False))
    translator.transform_to_file(source_file=str(rules), output_file=str(stylesheet))
