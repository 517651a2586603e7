"""`(: allow CODE :)` and `demaq check --strict`. `▸` marks the place."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from demaq.cli import demaq_command
from dqlang.semantics.canonical import program_digest
from topology.model.checking import load_application

FAILING = 'create rule r for orders enqueue message <a>{xs:date("x")}</a> into out;'
UNFED = "create queue idle kind basic mode transient;"
SCAN = 'count(qs:queue("orders")[contains(., qs:id())])'
WARNED = {
    "DQWA0001": UNFED,
    "DQWA0002": 'create queue q kind incoming mode transient interface "http" token "0123456789abcdef";',
    "DQWA0003": FAILING,
    "DQWA0004": f"create rule r for orders enqueue message <a>{{{SCAN}}}</a> into out;",
    "DQWA0005": "create view Total(sum := sum($n)) :- Sizes($n);"
    "create view Sizes($n) :- Lines(_, $n);"
    "create relation Lines(id as xs:string := qs:id(), n as xs:integer := /order/@n) from orders;",
}


def check(*options):
    return CliRunner().invoke(demaq_command(), ["check", "app.dq", *options])


@pytest.mark.parametrize("code", WARNED)
def test_a_warning_fails_a_strict_check_until_it_is_allowed(code, write):
    write(WARNED[code])
    lenient, strict = check("--explain"), check("--explain", "--strict")
    assert (lenient.exit_code, strict.exit_code) == (0, 1)
    assert f"[{code}]" in lenient.output and f"[{code}]" in strict.output
    assert ": ok" not in strict.output
    write(f"(: allow {code} :)\n{WARNED[code]}")
    allowed = check("--explain", "--strict")
    assert (allowed.exit_code, "warning" in allowed.output) == (0, False)


@pytest.mark.parametrize(
    "comment",
    [
        "(:allow DQWA0003:)",
        "(: allow DQWA0001, DQWA0003 :)",
        "(: allow DQWA0003 DQWA0001: the date is mended later :)",
        "(: allow DQWA0001 and DQWA0003 (: nested :) :)",
        "(: Allow DQWA0003 because of XPTY0004 :)",
        "(: allow DQWA0003 :)\r\n\r\n(: Another comment. :)\r\n",
        "(: allow DQWA0001 :) (: allow\n DQWA0003 :)",
        "\ufeff(: allow DQWA0003 :)",
    ],
)
def test_the_forms_of_the_comment(comment, write, command):
    write(comment + FAILING)
    assert "warning" not in command("check", "app.dq", "--strict")


@pytest.mark.parametrize(
    "text",
    [
        f"(: allow DQWA0003 :) declare variable $x := 1; {FAILING}",
        f"(: allow DQWA0001 :) {FAILING}",
        f"{FAILING} (: allow DQWA0003 :)",
        f"(: do not allow DQWA0003 :) {FAILING}",
        f"(: (: allow DQWA0003 :) :) {FAILING}",
        f'declare variable $x := "(: allow DQWA0003 :)"; {FAILING}',
    ],
)
def test_it_silences_only_its_codes_in_the_next_statement(text, write, command):
    write(text)
    assert "[DQWA0003]" in command("check", "app.dq")


def test_it_works_before_a_function_an_event_rule_and_in_an_imported_file(write, command):
    Path("part.dq").write_text(f"(: allow DQWA0001 :) {UNFED}")
    write(
        'import "part.dq"; (: allow DQWA0003 :) declare function local:f() { xs:date("x") };'
        '(: allow DQWA0003 :) on message into "orders" do ENQUEUE("out", <a>{local:f(), xs:date("y")}</a>)'
    )
    assert "warning" not in command("check", "app.dq", "--strict")


def test_it_does_not_reach_the_same_lines_of_another_file(write, command):
    Path("part.dq").write_text(f"\n{UNFED}")
    write(f'(: allow DQWA0001 :)\n{UNFED.replace("idle", "spare")} import "part.dq";')
    assert command("check", "app.dq").count("[DQWA0001]") == 1


def test_a_scan_in_a_function_can_be_allowed_for_one_rule(write, command):
    rule = "create rule {} for orders enqueue message <a>{{local:f()}}</a> into out;"
    write(f"declare function local:f() {{ {SCAN} }}; (: allow DQWA0004 :) {rule.format('a')} {rule.format('b')}")
    output = command("check", "app.dq", "--explain")
    assert "the rule b scans" in output and "the rule a scans" not in output


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"(: allow ▸DQWA0999 :) {FAILING}", "there is no warning DQWA0999 ["),
        (f"(: allow ▸DQWA3 :) {FAILING}", "there is no warning DQWA3; did you mean DQWA0003?"),
        (f"(: allow ▸dqwa0003 :) {FAILING}", "there is no warning dqwa0003; did you mean DQWA0003?"),
        (f"(: allow DQWA0001, ▸DQST0001 :) {FAILING}", "DQST0001 is not the code of a warning"),
        (f"(: allow ▸FORG0001 :) {FAILING}", "FORG0001 is not the code of a warning"),
        (FAILING.replace("enqueue", "(: allow ▸DQWA0003 :) enqueue"), "this comment has no effect here"),
    ],
)
def test_a_comment_without_effect_is_a_warning(text, problem, write, command):
    place = write(text)
    output = command("check", "app.dq")
    assert f"{place}: warning: {problem}" in output
    assert "[DQWA0006]" in output and "[DQWA0003]" in output


def test_an_error_stays(write):
    write("(: allow DQST0001 :) create rule r for nowhere ();")
    assert check().exception.code == "DQST0001"


def test_prose_that_starts_with_allow_is_a_plain_comment(write, command):
    write("(: allow SEPA2024 payments :) declare variable $x := (: allow more :) 1;")
    assert "warning" not in command("check", "app.dq", "--strict")


def test_it_changes_no_fingerprint(write):
    digests = set()
    for comment in ("", "(: allow DQWA0003 :)"):
        write(comment + FAILING)
        digests.add(program_digest(load_application(Path("app.dq")).program))
    assert len(digests) == 1
