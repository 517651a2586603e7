"""Options are read into typed records, and each bad one is a diagnostic."""

from pathlib import Path

import pytest

from dqlang.errors import Diagnostics, XQueryError
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication

SECRET = "sesame"
INCOMING, OUTGOING = "kind incoming mode transient interface", "kind outgoing mode transient interface"


@pytest.fixture
def compiled(tmp_path):
    def compiled(source, **variables):
        (tmp_path / "app.dq").write_text(source)
        return CompiledApplication(load_application(tmp_path / "app.dq"), variables)

    return compiled


def errors_of(compiled):
    reader = compiled.option_reader(diagnostics := Diagnostics())
    for queue in compiled.application.queues.values():
        reader.check(queue.declaration)
    return diagnostics.errors


@pytest.mark.parametrize(
    ("clause", "values"),
    [
        (f'{INCOMING} "http"', {"path": "/queues/q", "timeout": 30, "token": None}),
        (f'{INCOMING} "http" path "" timeout ""', {"path": "/queues/q", "timeout": 30, "token": None}),
        (f'{INCOMING} "http" path "a/b/" timeout " PT2M" token " t "', {"path": "/a/b", "timeout": 120, "token": "t"}),
        (f'{INCOMING} "smtp" port " 26" recipient "Desk "', {"port": 26, "recipient": "desk"}),
        (f'{INCOMING} "file" folder "in"', {"folder": Path("in"), "pattern": "*.[xX][mM][lL]"}),
        (f'{OUTGOING} "kafka" topic ""', {"topic": None}),
        (
            f'{OUTGOING} "smtp" from "me" user ""',
            {"host": "localhost", "port": 25, "from_": "me", "to": "", "user": None, "password": ""},
        ),
    ],
)
def test_options_have_types_and_defaults(compiled, clause, values):
    code = compiled(f"create queue q {clause};")
    options = code.options(code.application.queues["q"])
    assert {name: getattr(options, name) for name in values} == values


@pytest.mark.parametrize(
    ("clause", "bad"),
    [
        (f'{OUTGOING} "http" url "ftp://nope" timeout "banana"', ["url", "timeout"]),
        (f'{OUTGOING} "soap" url "http://[" tls "no" version 2 timeout 0', ["url", "tls", "version", "timeout"]),
        (f'{OUTGOING} "http" url "http://a:b@partner.invalid" token "t" timeout (-1)', ["url", "token", "timeout"]),
        (f'{OUTGOING} "smtp" port 0', ["port"]),
        (f'{OUTGOING} "smtp" from "a b" to "Meier, Hans <h@example.org>"', ["from", "to"]),
        (f'{OUTGOING} "file" folder ""', ["folder"]),
        (f'{INCOMING} "kafka" topic "a b"', ["topic"]),
        (f'{INCOMING} "kafka" topic ".."', ["topic"]),
        pytest.param(f'{OUTGOING} "kafka" topic "{"a" * 250}"', ["topic"], id="long topic"),
        (f'{INCOMING} "soap" token "" wsdl "none.wsdl"', ["token", "wsdl"]),
        (f'{INCOMING} "soap" wsdl "app.dq"', ["wsdl"]),
    ],
)
def test_each_bad_option_is_reported_at_its_place(compiled, clause, bad):
    source = f"create queue q {clause};"
    found = [(error.code, error.span.column, error.message.split()[1]) for error in errors_of(compiled(source))]
    assert found == [("DQST0004", source.index(f" {name} ") + 2, name) for name in bad]


def test_queues_cannot_share_an_address(compiled):
    code = compiled(f"""
        create queue a {INCOMING} "http" path "/queues/plain";
        create queue plain kind incoming mode transient;
        create queue b {INCOMING} "soap" path "queues/plain/";
        create queue c {INCOMING} "smtp" recipient "desk";
        create queue d {INCOMING} "smtp" recipient "desk" port 26;
        create queue e {INCOMING} "smtp" recipient "DESK" port 2525;
    """)
    assert [error.message for error in errors_of(code)] == [
        "the path of a is also that of plain",
        "the path of b is also that of a",
        "the recipient of e must differ from that of c, which has the same port",
    ]


def test_a_check_skips_what_waits_for_a_variable_and_a_start_does_not(compiled):
    source = f"""
        declare variable $token external;
        create queue q {OUTGOING} "http" url "http://partner.invalid" token $token timeout "banana";
    """
    waiting = compiled(source)
    assert [error.message.split()[1] for error in errors_of(waiting)] == ["timeout"]
    assert [error.message.split()[1] for error in errors_of(compiled(source, token="t"))] == ["url", "timeout"]
    with pytest.raises(XQueryError, match="XPDY0002"):
        waiting.options(waiting.application.queues["q"])


@pytest.mark.parametrize(
    "options",
    [
        f'url "https://partner.invalid" token "open {SECRET}"',
        f'url "ftp://me:{SECRET}@partner.invalid" timeout "banana"',
        f'url "http://partner.invalid/?key={SECRET}" token $given',
        'url "https://partner.invalid" token (xs:integer($given))',
        "url $given",
    ],
)
def test_no_diagnostic_quotes_a_secret(compiled, options):
    code = compiled(f'declare variable $given external; create queue q {OUTGOING} "http" {options};', given=SECRET)
    errors = errors_of(code)
    assert errors and not [error for error in errors if SECRET in str(error)]


def test_a_misspelt_secret_is_not_quoted_either(compiled):
    with pytest.raises(XQueryError, match="did you mean password") as raised:
        compiled(f'create queue q {OUTGOING} "smtp" pasword "{SECRET}";')
    assert SECRET not in str(raised.value)


def test_a_check_creates_no_folder(compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not errors_of(compiled(f'create queue q {INCOMING} "file" folder "new";'))
    assert [path.name for path in tmp_path.iterdir()] == ["app.dq"]
