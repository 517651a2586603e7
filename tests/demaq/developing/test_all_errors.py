"""`demaq check` reports all errors in one run, each once and none that follows from another. `▸` marks each place."""

import re
from pathlib import Path

import pytest

import demaq
from dqlang.errors import MAX_ERRORS, Diagnostics, Severity
from tests.support.commands import run
from topology.model.checking import diagnose

QUEUES = """
create queue orders kind incoming mode persistent;
create queue out kind outgoing mode persistent;
create slicing byId queue orders value /order/@id;
"""
LATER = "\ncreate rule later for ▸nowhere ();\ncreate queue last kind incoming mode transient errorqueue out;"


def marked_places(files):
    return [
        f"{name}:{number}:{mark.start() - index + 1}"
        for name, text in sorted(files.items())
        for number, line in enumerate(text.split("\n"), 1)
        for index, mark in enumerate(re.finditer("▸", line))
    ]


def diagnosed(files, variables=None):
    """The diagnostics of `app.dq`. No file is on the disk: a loader gives their texts."""

    def loader(path):
        if str(path) not in files:
            raise FileNotFoundError(2, "No such file or directory")
        return files[str(path)].replace("▸", "")

    diagnose(Path("app.dq"), diagnostics := Diagnostics(), variables, loader)
    return diagnostics


def codes_at_marks(text, variables=None, **others):
    files = {"app.dq": text + QUEUES} | {f"{name}.dq": other for name, other in others.items()}
    errors = diagnosed(files, variables).errors
    assert [str(error.span) for error in errors] == marked_places(files), "\n".join(map(str, errors))
    return [error.code for error in errors]


def test_errors_of_every_stage_come_together():
    assert codes_at_marks("""
        ▸declare option qs:max-rule-seconds "soon";
        ▸declare option qs:max-backlogs "1";
        create queue a kind ▸incomming mode transient;
        create queue b kind incoming mode persistent retain ▸"30d" schema ▸"none.xsd" errorqueue ▸oops;
        create queue c kind outgoing mode transient interface "http" ▸url "ftp://nope" ▸timeout "banana" ▸retries 1;
        ▸create class b mode transient;
        create rule r for orders (
          enqueue message (▸$none, ▸local:none(), qs:slice(1, ▸"none"), qs:queue(▸"none")) into ▸nowhere,
          enqueue message (1 cast as ▸decimal, <a b="1" ▸b="2"/>, <▸x:a/>) into ▸byId);
        create rule s for orders ▸<a/>;
    """) == [
        *("DQST0004", "DQST0004", "XPST0003", "DQST0004", "DQST0005", "DQST0001", "DQST0004", "DQST0004", "DQST0004"),
        *("DQST0002", "XPST0008", "XPST0017", "DQST0001", "DQST0001", "DQST0001"),
        *("XQST0052", "XQST0040", "XPST0081", "DQST0001", "XUST0002"),
    ]


FAKE = "; create rule fake for none ();"
BROKEN = [
    f"enqueue message (1 +▸, \"{FAKE}\", '{FAKE}') into out;",
    'enqueue message (1 +▸, "a;\ncreate rule fake for none ();\n") into out;',
    f"enqueue message (1 +▸) (: (: ; :) {FAKE} :) into out;",
    f"enqueue message (1 +▸, <a b='{FAKE}'>it's{FAKE}<b/>{{{{ &amp;{FAKE}</a>) into out;",
    f"enqueue message <a>R▸&D{FAKE}<![CDATA[</a>{FAKE}]]><!-- </a>{FAKE} -->{{1}}{FAKE}</a> into out;",
    f'enqueue message <a>{{1 +▸}}{FAKE}<a c="{{"}}"}}">\n{FAKE}</a></a> into out;',
    f"enqueue message (1 +▸, ``[{FAKE} `{{1}}` {FAKE}]``) into out;",
    "if (/a ▸&lt; declare ) then () else ();",
    "if (1 <b and /a =▸= 1) then () else ();",
    "let $a := 1▸; let $b := $a; return $b;",
    "enqueue message ▸<a> into out;",
    "enqueue message <a><b>▸</a> into out;",
    "enqueue message <a>▸</b> into out;",
    "enqueue message <a>{1</a▸> into out;",
    'enqueue message <a b=▸"1> into out;',
    'enqueue message ▸"a into out;',
    "enqueue message (1 ▸into out;",
    "(); ▸// it's a comment",
]


@pytest.mark.parametrize("body", BROKEN)
def test_parsing_goes_on_at_the_next_statement(body):
    text = f"create rule r for orders enqueue message . into last;\ncreate rule broken for orders {body}{LATER}"
    assert codes_at_marks(text)[1:] == ["DQST0001"]


@pytest.mark.parametrize("value", ['"a', "<a>", "``[a"])
def test_something_that_is_never_closed_does_not_swallow_the_next_statements(value):
    rules = (f"create rule r{n} for orders enqueue message ▸{value} into out;" for n in range(3))
    assert codes_at_marks("\n".join(rules) + LATER) == [*["XPST0003"] * 3, "DQST0001"]


def test_a_statement_that_only_lacks_its_semicolon_is_checked():
    text = """create rule r for ▸none ()
        ▸create queue q kind basic mode transient
        ▸create rule s for q delete message ▸$none;"""
    assert codes_at_marks(text) == ["DQST0001", "XPST0003", "XPST0003", "XPST0008"]


def test_parsing_goes_on_at_an_event_rule():
    text = 'on message into orders do ▸ENQUE("out", .)\non message into orders do ENQUEUE(▸"none", .)'
    assert codes_at_marks(text) == ["XPST0003", "DQST0001"]


@pytest.mark.parametrize(
    ("broken", "use"),
    [
        ("create queue q kind ▸base mode transient;", "create rule r for q enqueue message qs:queue('q') into q;"),
        ("create (: a :) queue (: b :) q kind ▸base;", "create rule r for q ();"),
        ("create ▸queu q kind basic mode transient;", "create rule r for q ();"),
        ("create ▸s queue orders value 1;", "create rule r for s ();"),
        ("▸CREATE QUEUE q;", "create rule r for q ();"),
        ("create queue e kind echo ▸mod;", "create rule r for orders enqueue message . into e with delay value 1;"),
        ("create slicing property s queue orders ▸valu 1;", "create rule r for s delete message qs:slice();"),
        ("create class c ▸mod transient;", "create rule r for c create queue { 'a' } class c;"),
        ("create rule r for orders 1 +▸;", "create broadcast of out for r;"),
        ("declare %private updating function local:f() { 1 +▸};", "create rule r for orders local:f();"),
        ("declare variable $v := 1 +▸;", "create queue q kind incoming mode persistent retain $v;"),
        ("declare namespace n = ▸urn;", "create rule r for orders enqueue message (/n:a, n:f()) into out;"),
        ("declare function ▸locl:f() { 1 };", "create rule r for orders enqueue message local:f() into out;"),
        ('▸import "none.dq";', "create rule r for q enqueue message local:f($v) into p;"),
        ("import ▸other.dq;", "create rule r for q ();"),
        ("create rule r for q ();", "▸(: create queue q kind basic mode transient;"),
        ("create rule r for ▸none delete message qs:slice();", ""),
        ("create rule r for orders (▸local:none(), delete message .);", ""),
        ("create rule r for orders enqueue message . into ▸none with delay value 1;", ""),
        (
            "create slicing s queue orders value 1; ▸create class s mode transient;",
            "create queue q kind basic mode transient class s;",
        ),
        ("declare function local:f() { ▸$none };", "create queue q kind incoming mode persistent retain (local:f());"),
        (
            "declare function local:f() { ▸qs:history() };",
            "create rule r for out delete message local:f(); create rule s for out delete message local:f();",
        ),
    ],
)
def test_one_mistake_gives_one_error(broken, use):
    assert len(codes_at_marks(f"{broken}\n{use}")) == 1


def test_a_broken_statement_excuses_only_its_own_name():
    text = "create rule q for orders 1 +▸;\ncreate queue p ▸kin;\ncreate rule r for ▸q enqueue message ▸$p into p;"
    assert codes_at_marks(text) == ["XPST0003", "XPST0003", "DQST0001", "XPST0008"]


def test_errors_in_imported_files_come_too():
    main = 'import "b.dq"; import "c.dq";\ncreate rule r for inB enqueue message ▸$none into ▸none;'
    b, c = 'import "c.dq"; create queue inB ▸kin;', 'import "app.dq";\ncreate rule s for ▸none ();'
    assert codes_at_marks(main, b=b, c=c) == ["XPST0008", "DQST0001", "XPST0003", "DQST0001"]


@pytest.mark.parametrize("other_error", ["", "create rule r for ▸none ();"])
def test_a_setting_is_judged_once_its_variable_has_a_value(other_error):
    text = f"""{other_error}
        declare variable $v external;
        create queue a kind incoming mode persistent retain ?$v;
        create queue b kind outgoing mode persistent retain ▸"no" interface "http" ?url $v ▸timeout "no";"""
    codes_at_marks(text.replace("?", ""))
    codes_at_marks(text.replace("?", "▸"), {"v": "no"})


def test_no_error_quotes_a_secret_of_a_broken_statement():
    text = """
        create queue a kind outgoing mode transient interface "http" url "http://a" token "hunter2" "hunter2";
        create rule r for none (); create queue b kind outgoing mod transient interface "http" token "hunter2";"""
    errors = diagnosed({"app.dq": text}).errors
    assert len(errors) == 3 and "hunter2" not in "".join(map(str, errors))


@pytest.mark.parametrize("statement", ["create rule r{0} for none{0} ();", "create queue q{0} kind;", "<a{0}>;"])
def test_the_number_of_errors_is_capped(statement):
    diagnostics = diagnosed(
        {"app.dq": "\n".join(f"create class c{n} mode transient; {statement.format(n)}" for n in range(300))}
    )
    assert len(diagnostics.errors) == MAX_ERRORS and diagnostics.is_truncated
    with pytest.raises(demaq.XQueryError, match=f"stopped after {MAX_ERRORS} errors$"):
        diagnostics.raise_errors()


def test_warnings_have_codes_and_come_in_the_order_of_their_places():
    text = """
        create rule r for orders enqueue message xs:integer(▸"a") into out;
        ▸create queue unfed kind outgoing mode transient interface "http" url "https://a" ▸token "t";"""
    found = list(diagnosed({"app.dq": text + QUEUES}))
    assert [(one.code, one.severity) for one in found] == [(f"DQWA000{n}", Severity.WARNING) for n in (3, 1, 2)]
    assert [str(one.span) for one in found] == marked_places({"app.dq": text})


def test_a_loader_takes_the_place_of_the_disk(tmp_path):
    (app := tmp_path / "app.dq").write_text("create nonsense;")
    compiled = diagnose(app, Diagnostics(), loader={app: QUEUES}.__getitem__)
    assert set(compiled.application.slicings) == {"byId"}


def test_the_command_and_the_api_list_all_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "create rule r for ▸none ();\ncreate queue q ▸kin;\ncreate rule s for ▸neither ();"
    Path("app.dq").write_text(text.replace("▸", ""))
    with pytest.raises(demaq.XQueryError) as caught:
        demaq.open("app.dq")
    assert (caught.value.code, str(caught.value.position)) == ("DQST0001", "app.dq:1:19")
    assert re.findall(r"^(\S+): [A-Z]{4}", str(caught.value), re.MULTILINE) == marked_places({"app.dq": text})
    output = run("demaq", "check", "app.dq", status=1).stderr
    assert re.findall(r"^error: (\S+): ", output, re.MULTILINE) == marked_places({"app.dq": text})


def test_a_statement_that_breaks_off_is_not_called_the_end_of_the_text():
    [error] = diagnosed({"app.dq": "create rule r for orders enqueue message /order/" + QUEUES}).errors
    assert (error.span.line, error.message) == (1, "expected an expression, but the statement ends here")
