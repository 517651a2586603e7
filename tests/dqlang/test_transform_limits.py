"""A stylesheet reaches no file, no network and no environment, and cannot outlast its rule's limits."""

import mmap
import os
import re
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lxml import etree

import demaq
from dqlang.errors import ProcessorUnavailable, XQueryError
from dqlang.xslt import processes
from dqlang.xslt.child import confinement
from dqlang.xslt.protocol import MEMORY_BYTES, send
from tests.support.requirements import ROOT
from tests.support.stylesheets import stylesheet, transformed
from workers.engine.crashes import DEATHS

pytestmark = pytest.mark.usefixtures("secrets")
both = pytest.mark.parametrize("version", ["1.0", "3.0"])

READS = {
    "1.0": ["document('{0}/s.xml')", "document(concat('{0}', '/s.xml'))"],
    "3.0": [
        *("document('{0}/s.xml')", "doc(concat('{0}', '/s.xml'))", "unparsed-text('{0}/s.xml')"),
        *("unparsed-text-lines('{0}/s.xml')", "json-doc('{0}/s.json')", "collection('{0}/')", "uri-collection('{0}/')"),
        "parse-xml('&lt;!DOCTYPE a [&lt;!ENTITY e SYSTEM &quot;{0}/s.xml&quot;>]>&lt;a>&amp;e;&lt;/a>')",
        "parse-xml('&lt;!DOCTYPE a SYSTEM &quot;{0}/s.dtd&quot;>&lt;a>&amp;e;&lt;/a>')",
        "transform(map {{ 'stylesheet-location': '{0}/s.xsl', 'source-node': . }})?output",
    ],
}
INSTRUCTIONS = [
    *((version, f'<xsl:value-of select="{read}"/>') for version, reads in READS.items() for read in reads),
    ("3.0", '<xsl:source-document href="{0}/s.xml"><xsl:value-of select="."/></xsl:source-document>'),
]
ENDLESS = """<xsl:template name="t"><xsl:param name="n"/><xsl:if test="$n > 0"><xsl:for-each select="/ | /*">
  <xsl:call-template name="t"><xsl:with-param name="n" select="$n - 1"/></xsl:call-template>
  </xsl:for-each></xsl:if></xsl:template>"""
GREEDY = """<xsl:template name="t"><xsl:param name="n"/><xsl:if test="string-length(string($n)) > 0">
  <xsl:call-template name="t"><xsl:with-param name="n" select="concat($n, $n, $n)"/>
  </xsl:call-template>
  </xsl:if></xsl:template>"""
CALL = '<xsl:call-template name="t"><xsl:with-param name="n" select="number(/*)"/></xsl:call-template><done/>'


@pytest.fixture
def secrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "xml": "<s>secret</s>",
        "json": '"secret"',
        "dtd": '<!ENTITY e "secret">',
        "xsl": stylesheet("3.0", "secret"),
    }
    for suffix, text in files.items():
        (tmp_path / f"s.{suffix}").write_text(text)


@pytest.fixture(params=["path", "file", "http"])
def place(request, tmp_path):
    """Where the secrets lie. The server must never be called."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        places = {"path": tmp_path, "file": tmp_path.as_uri(), "http": f"http://127.0.0.1:{server.getsockname()[1]}"}
        yield places[request.param]
        assert select.select([server], [], [], 0)[0] == []


def refusal(*arguments):
    with pytest.raises(XQueryError) as caught:
        transformed(*arguments)
    assert "secret" not in caught.value.description
    return caught.value.code


@pytest.mark.parametrize(("version", "instruction"), INSTRUCTIONS)
def test_nothing_is_read(version, instruction, place):
    assert refusal(stylesheet(version, instruction.format(place))) == "FOXT0004"


def test_nothing_is_read_by_a_computed_expression(place):
    text = stylesheet("3.0", f"""<xsl:evaluate xpath="'doc(&quot;{place}/s.xml&quot;)'"/>""")
    assert refusal(text) in ("FODC0002", "FODC0005")


def test_the_operating_system_refuses_what_saxon_would_allow(tmp_path, place):
    """A catalog's URLs make Saxon allow their schemes."""
    urls = ["http://127.0.0.1:1/known.xml", (tmp_path / "known.xml").as_uri()]
    entries = "".join(f'<uri name="{url}" uri="known.xml"/>' for url in urls)
    (tmp_path / "known.xml").write_text("<known>k</known>")
    (tmp_path / "catalog.xml").write_text(
        f'<catalog xmlns="urn:oasis:names:tc:entity:xmlns:xml:catalog">{entries}</catalog>'
    )
    body = f"""<xsl:value-of select="doc('{urls[0]}'), doc('{urls[1]}'), doc-available('{place}' || '/s.xml')"/>"""
    (tmp_path / "main.xsl").write_text(stylesheet("3.0", body))
    query = """declare option qs:catalog "catalog.xml";
        string(transform(map { "stylesheet-location": "main.xsl", "source-node": . })?output)"""
    assert demaq.xquery(query, "<a/>") == ["k k false"]


@both
def test_a_computed_name_does_not_reach_a_neighbour(version):
    assert refusal(stylesheet(version, """<xsl:value-of select="document(concat('s', '.xml'))"/>""")) == "FOXT0004"


@both
def test_a_stylesheet_from_a_message_names_no_file(version, place):
    for top in (f'<xsl:include href="{place}/s.xsl"/>', '<xsl:include href="s.xsl"/>', ""):
        text = stylesheet(version, """<xsl:value-of select="document('s.xml')"/>""", top)
        with pytest.raises(XQueryError, match="FOXT0004"):
            demaq.xquery('transform(map { "stylesheet-text": $t, "source-node": . })', "<a/>", {"t": text})


def test_nothing_is_read_at_compile_time(place):
    top = f"""<xsl:variable name="v" static="yes" select="unparsed-text('{place}/s.xml')"/>"""
    assert refusal(stylesheet("3.0", '<xsl:value-of select="$v"/>', top)) == "FOXT0004"


def test_nothing_is_written(tmp_path, place):
    before = {*tmp_path.iterdir(), tmp_path / "main.xsl"}
    exslt = ' xmlns:e="http://exslt.org/common" extension-element-prefixes="e" version'
    written = stylesheet("1.0", f'<e:document href="{place}/new/a.xml"><b/></e:document>')
    assert refusal(written.replace(" version", exslt)) == "FOXT0004"
    written = stylesheet("3.0", f'<xsl:result-document href="{place}/new/a.xml"><b/></xsl:result-document>')
    for form in ("document", "serialized"):
        assert transformed(written, f'"delivery-format": "{form}"', 'map:keys(.)[ends-with(., "/new/a.xml")]')
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("more", ["", '<xsl:result-document href="a"/>'])
@pytest.mark.parametrize("form", ["document", "serialized"])
def test_the_environment_is_hidden(tmp_path, more, form):
    probe = """(available-environment-variables()[. != 'TZ'], environment-variable('PATH')[.],
        ('user.name', 'user.home', 'user.dir') ! system-property(.)[string-length() > 1])"""
    top = f'<xsl:output method="text"/><xsl:variable name="early" static="yes" select="{probe}"/>'
    text = stylesheet("3.0", f'[<xsl:value-of select="$early, {probe}"/>]{more}', top)
    assert transformed(text, f'"delivery-format": "{form}"') == ["[]"]


def opened(tmp_path, text, seconds=10, calls=1):
    (tmp_path / "main.xsl").write_text(text)
    (tmp_path / "app.dq").write_text(f"""
        declare option qs:max-rule-seconds "{seconds}";
        create queue in kind incoming mode transient;
        create queue out kind outgoing mode persistent;
        create rule r for in
          enqueue message <r>{{
            (1 to {calls}) ! transform(map {{ "stylesheet-location": "main.xsl", "source-node": qs:message() }})?output
          }}</r> into out;""")
    return demaq.open(tmp_path / "app.dq")


def drained(app):
    """The results, and the codes of the errors."""
    app.drain()
    return [m.xml for m in app.messages("out")] + [etree.XML(m.body).get("code") for m in app.messages("errors")]


def outcomes(tmp_path, text, numbers, seconds, calls=1):
    with opened(tmp_path, text, seconds, calls) as app:
        for number in numbers:
            app.send("in", f"<n>{number}</n>")
        return drained(app)


@both
def test_an_endless_stylesheet_fails_its_rule_and_the_next_message_goes_through(tmp_path, version):
    assert outcomes(tmp_path, stylesheet(version, CALL, ENDLESS), [60, 1], 1) == ["<r><done/></r>", "DQLM0001"]


def test_compiling_a_stylesheet_from_a_message_takes_the_rules_time(monkeypatch):
    monkeypatch.setattr("dqlang.query.QUERY_SECONDS", 0.3)
    endless = "some $a in 1 to 1000000, $b in 1 to 1000000 satisfies $a + $b lt 0"
    text = stylesheet("3.0", "", f'<xsl:variable name="v" static="yes" select="{endless}"/>')
    with pytest.raises(XQueryError, match="DQLM0001"):
        demaq.xquery('transform(map { "stylesheet-text": $t, "source-node": . })', "<a/>", {"t": text})


def test_the_time_of_all_calls_adds_up(tmp_path):
    assert outcomes(tmp_path, stylesheet("1.0", CALL, ENDLESS), [15], 1, calls=100_000) == ["DQLM0001"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
@both
def test_a_greedy_stylesheet_fails_its_rule(tmp_path, version):
    """The child's limit is lowered, since it takes seconds to fill the real one. libxslt may blame a variable."""
    processes._stop_idle()
    text = stylesheet(version, CALL, GREEDY)
    if version == "3.0":  # Saxon's `concat` shares its operands.
        text = text.replace("concat($n, $n, $n)", "upper-case(concat($n, $n, 'a'))")
    transformed(text, '"initial-template": QName("", "t")')
    child = processes._idle["libxslt" if version == "1.0" else "saxon"][-1]._process.pid
    assert resource.prlimit(child, resource.RLIMIT_DATA, (2**28, 2**28)) == (MEMORY_BYTES, MEMORY_BYTES)
    assert outcomes(tmp_path, text, [1], 200) in (["DQLM0003"], ["FOXT0003"])


@both
def test_threads_get_their_own_results(version):
    text = stylesheet(version, '<xsl:value-of select="/n * 2"/>')
    query = 'string(transform(map { "stylesheet-text": $t, "source-node": . })?output)'
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda n: demaq.xquery(query, f"<n>{n}</n>", {"t": text}), range(30))
    assert list(found) == [[str(2 * n)] for n in range(30)]


def test_a_child_that_was_killed_while_idle_is_replaced():
    text = stylesheet("1.0", "x")
    transformed(text)
    for child in processes._idle["libxslt"]:
        child._process.kill()
        child._process.wait()
    assert transformed(text) == ["x"]


@pytest.mark.parametrize(("deaths", "expected"), [(2, "<r>x</r>"), (3, "DQLM0003")])
def test_a_transformation_is_repeated_if_its_child_is_killed(tmp_path, monkeypatch, deaths, expected):
    exchange, left = processes._ChildProcess._exchange, iter(range(deaths))

    def killing(child, request):
        if request.invocation and child.is_ready and next(left, None) is not None:
            child._process.kill()
        return exchange(child, request)

    monkeypatch.setattr(processes._ChildProcess, "_exchange", killing)
    assert outcomes(tmp_path, stylesheet("1.0", "x"), [1], 10) == [expected]


@pytest.mark.parametrize("program", ["/missing", shutil.which("false")])
def test_a_message_waits_while_no_child_can_start(tmp_path, monkeypatch, program):
    with opened(tmp_path, stylesheet("1.0", "x")) as app:
        app.send("in", "<n/>")
        processes._stop_idle()
        with monkeypatch.context() as broken:
            broken.setattr(sys, "executable", program)
            for _ in range(DEATHS + 2):
                with pytest.raises(ProcessorUnavailable):
                    app.drain()
        assert drained(app) == ["<r>x</r>"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not measure a child")
def test_a_child_is_large_by_what_it_holds_and_not_by_a_peak(monkeypatch):
    """Linux gives a child the peak of its parent, so a large worker would start a child for each call."""
    size = 2**26
    resident = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    monkeypatch.setattr(confinement, "MEMORY_BYTES", 2 * resident + size)
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        assert confinement.has_grown_large()
    assert not confinement.has_grown_large()


@pytest.mark.skipif(sys.platform != "linux", reason="on other systems it ends with its rule's time")
@both
def test_a_busy_child_ends_with_its_parents_pipes(monkeypatch, version):
    exchange, statuses = processes._ChildProcess._exchange, []

    def abandoning(child, request):
        if not request.invocation:
            return exchange(child, request)
        send(child._requests, request)
        child.close_pipes()
        statuses.append(child._process.wait())
        raise SystemExit

    monkeypatch.setattr(processes._ChildProcess, "_exchange", abandoning)
    with pytest.raises(SystemExit):
        transformed(stylesheet(version, CALL, ENDLESS), source="document { <n>60</n> }")
    assert statuses == [-signal.SIGIO]


def test_a_fork_has_children_of_its_own_and_none_outlives_a_killed_parent(tmp_path):
    """The children inherit standard error, so it ends only when they all have."""
    script = """if True:
        import os, signal
        from tests.support.stylesheets import stylesheet, transformed
        transformed(stylesheet("1.0", "x"))
        if os.fork() == 0:
            print(*transformed(stylesheet("1.0", "fork")), flush=True)
            os._exit(0)
        os.wait()
        print(*transformed(stylesheet("1.0", "parent")), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [ROOT, *sys.path]))}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, timeout=120)
    assert (done.stdout, done.stderr, done.returncode) == ("fork\nparent\n", "", -signal.SIGKILL)
