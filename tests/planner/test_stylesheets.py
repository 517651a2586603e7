"""A plan takes its stylesheets along, with all that they include and read."""

import shutil

import pytest

import demaq
from dqlang.errors import Error
from planner.planning import write_plan
from tests.support.stylesheets import stylesheet

APP = """
declare option qs:catalog "catalog.xml";
create queue orders kind incoming mode persistent;
create queue middle kind basic mode persistent;
create queue out kind outgoing mode persistent;
create rule convert for orders
  enqueue message transform(map { "stylesheet-location": "../xsl/main.xsl", "source-node": . })?output into middle;
create rule forward for middle enqueue message . into out;
"""
CATALOG = """<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog">
  <rewriteURI uriStartString="http://127.0.0.1:1/" rewritePrefix="../vendor/"/></catalog>"""


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_plan_runs_without_the_source_files(tmp_path, version):
    named = """<xsl:template name="t"><xsl:value-of select="document('codes.xml')/*/@a"/></xsl:template>"""
    files = {
        "app/shop.dq": APP,
        "app/catalog.xml": CATALOG,
        "xsl/main.xsl": stylesheet(version, '<r><xsl:call-template name="t"/></r>', '<xsl:import href="in/part.xsl"/>'),
        "xsl/in/part.xsl": stylesheet(version, None, '<xsl:include href="http://127.0.0.1:1/lib.xsl"/>'),
        "vendor/lib.xsl": stylesheet(version, None, named),
        "vendor/codes.xml": '<codes a="A"/>',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    write_plan(tmp_path / "app/shop.dq", tmp_path / "plan", hosts=2)
    shutil.rmtree(tmp_path / "xsl")
    shutil.rmtree(tmp_path / "vendor")
    with demaq.open(tmp_path / "app/shop.dq", plan=(tmp_path / "plan").rename(tmp_path / "moved")) as app:
        app.send("orders", "<order/>")
        app.drain()
        assert [message.xml for message in app.messages("out")] == ["<r>A</r>"]


def test_no_key_depends_on_a_stylesheet(tmp_path):
    (tmp_path / "main.xsl").write_text(stylesheet("1.0", "k"))
    (tmp_path / "app.dq").write_text("""create queue q kind incoming mode persistent;
        create slicing s queue q
          value transform(map { "stylesheet-location": "main.xsl", "source-node": . })?output;""")
    with pytest.raises(Error, match="fn:transform cannot be used in"):
        demaq.open(tmp_path / "app.dq")
