"""`demaq check --explain` finds a scan that a function item hides."""

import pytest


@pytest.mark.parametrize(
    ("prolog", "value"),
    [
        ("", 'qs:slice#2(1, "byId")'),
        ("", 'qs:slice(?, "byId")(1)'),
        ("", 'function-lookup(xs:QName("qs:slice"), 2)(1, "byId")'),
        ("declare variable $read := qs:slice#2;", '$read(1, "byId")'),
    ],
)
def test_a_read_through_a_function_item_is_a_scan(prolog, value, write, command):
    write(f"{prolog} create rule r for orders enqueue message <a>{{ count({value}) }}</a> into out;")
    output = command("check", "--explain", "app.dq")
    assert ": every message\n" in output
    assert "warning: the rule r scans a slice of " in output
