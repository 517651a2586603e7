"""The warnings of `demaq check`, and `--explain`. `▸` marks the place."""

from pathlib import Path

import pytest

from dqlang import printer, syntax
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication


def rule(value):
    return f"create rule r for orders enqueue message <a>{{{value}}}</a> into out;"


def test_a_sound_application_gets_one_line(write, command):
    write("")
    assert command("check", "app.dq") == "app.dq: ok (2 queues, 1 slicing, 1 rule)\n"


@pytest.mark.parametrize("prolog", ["", 'declare option qs:untyped-numbers "double";'])
def test_arithmetic_on_untyped_values_needs_no_warning(prolog, write, command):
    write(prolog + rule("/a/price * 2 + sum(/a/@n)"))
    assert "warning" not in command("check", "app.dq")


def test_a_rule_that_does_nothing_is_sound_and_prints(write, command):
    write(text := "create rule drop for orders ();")
    assert command("check", "app.dq") == "app.dq: ok (2 queues, 1 slicing, 2 rules)\n"
    module = syntax.parse_module(text, "app.dq")
    assert syntax.parse_module(printer.print_module(module), "app.dq") == module


def test_a_quoted_line_of_the_source_passes_no_control_character(write, command):
    write(rule('xs:date("\x9b2J")'))
    assert 'xs:date("\ufffd2J")' in (output := command("check", "app.dq"))
    assert "\x9b" not in output


@pytest.mark.parametrize(
    ("timing", "is_sound"),
    [
        ('delay value "30s"', False),
        ("delay value 30", False),
        ('delay value xs:dayTimeDuration("P30S")', False),
        ('at value "2030-01-01"', False),
        ('at value xs:dateTime("2030-02-30T00:00:00")', False),
        ('delay value "PT30S"', True),
        ('delay value xs:yearMonthDuration("P1M")', True),
        ('at value "2030-01-01T00:00:00Z"', True),
    ],
)
def test_a_literal_that_cannot_be_converted_is_warned_of(timing, is_sound, write, command):
    write(f"""create rule r for orders enqueue message . into clock with {timing};
        create queue clock kind echo mode transient response out;""")
    output = command("check", "app.dq")
    assert ("warning: this always fails" in output and timing in output) != is_sound


@pytest.mark.parametrize("delay", ['▸"30s"', 'xs:dayTimeDuration(\n▸"P30S")'])
def test_that_warning_points_at_the_literal(delay, write, command):
    place = write(f"""create rule r for orders enqueue message .
        into clock with delay value {delay};
        create queue clock kind echo mode transient response out;""")
    assert f"{place}: warning: this always fails" in command("check", "app.dq")


@pytest.mark.parametrize(
    ("others", "is_fed"),
    [
        ("", False),
        ("create queue in kind incoming mode transient response q;", False),
        ("declare updating function local:unused() { enqueue message <a/> into q };", False),
        ("create rule r for orders enqueue message . into q;", True),
        ("create rule r for orders errorqueue q ();", True),
        ("create queue in kind incoming mode transient errorqueue q;", True),
    ],
)
def test_a_queue_that_nothing_feeds_is_warned_of(others, is_fed, write, command):
    place = write(f"{others}\n▸create queue q kind basic mode transient;")
    assert (f"{place}: warning: nothing feeds the queue q" in command("check", "app.dq")) != is_fed


def test_explain_tells_what_each_rule_reads_and_warns_of_scans(write, command):
    place = write(rule('▸qs:queue("orders")'))
    assert "scans" not in command("check", "app.dq")
    output = command("check", "--explain", "app.dq")
    assert f"rule r reads\n  {place}: the queue orders: every message\n" in output
    assert "rule pass reads only its message\n" in output
    assert f"{place}: warning: the rule r scans the queue orders" in output


@pytest.mark.parametrize(
    "value", ['count(qs:slice(1, "byId"))', 'qs:slice(1, "byId")[last()]', 'qs:slice(1, "latest")']
)
def test_explain_does_not_warn_of_a_bounded_read(value, write, command):
    write(f"create slicing latest queue orders value /order/@id require count(qs:history()) eq 1; {rule(value)}")
    output = command("check", "--explain", "app.dq")
    assert "a slice of" in output and "warning" not in output


def test_reads_do_not_double_with_each_level_of_calls(write):
    levels = 22
    functions = (
        f"declare function local:f{n}($k) {{ if ($k) then local:f{n + 1}($k) else local:f{n + 1}($k/..) }};"
        for n in range(levels)
    )
    write(
        f'declare function local:f{levels}($k) {{ qs:slice($k, "byId") }}; {"".join(functions)} {rule("local:f0(.)")}'
    )
    compiled = CompiledApplication(load_application(Path("app.dq")))
    assert len(compiled.code.reads["r"]) < 1000
