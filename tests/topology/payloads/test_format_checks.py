"""`demaq check` finds a message that can never be encoded, and a `qs:json()` that was meant for the context item."""

import pytest

from dqlang.errors import Diagnostics
from topology.model.checking import diagnose

JSON_OUT = 'create queue out kind outgoing mode transient interface "http" url "http://localhost" format "json"'
REPLIES = """create queue out kind basic mode transient;
    create queue asks kind incoming mode transient response out interface "http" format "json" """


@pytest.fixture
def findings(tmp_path):
    def findings(source):
        (tmp_path / "app.dq").write_text(f"create queue in kind incoming mode persistent; {source};")
        diagnose(tmp_path / "app.dq", diagnostics := Diagnostics())
        return [found.code for found in (*diagnostics.errors, *diagnostics.warnings)]

    return findings


@pytest.mark.parametrize(
    ("queue", "update", "is_warned_of"),
    [
        (JSON_OUT, "<order/> into out", True),
        (JSON_OUT, "(if (/a) then map {} else element order {}) into out", True),
        (JSON_OUT, '(., [], <null xmlns="http://www.w3.org/2005/xpath-functions"/>) into out', False),
        (JSON_OUT, '<get/> into out with http.method value "GET"', False),
        (f'{JSON_OUT} method "GET"', "<get/> into out", False),
        (JSON_OUT.replace("json", "csv"), "map {} into out", True),
        (JSON_OUT.replace("json", "csv"), "<csv/> into out", False),
        (REPLIES, "<ok/> into out", True),
        (f'{REPLIES} response-format "xml"', "<ok/> into out", False),
        (f"{REPLIES}; create queue xml kind incoming mode transient response out", "<ok/> into out", False),
    ],
)
def test_a_constructor_that_the_format_does_not_take(findings, queue, update, is_warned_of):
    assert findings(f"{queue}; create rule r for in enqueue message {update}") == ["DQWA0003"] * is_warned_of


@pytest.mark.parametrize(
    ("expression", "is_refused"),
    [
        ('sum(qs:queue("in") ! qs:json()?total)', True),
        ('qs:queue("in")/qs:json()', True),
        ('count(qs:queue("in")[qs:json()?open])', True),
        ("count(/*/*[qs:json()?quantity > 1])", True),
        ('count(qs:queue("in")[qs:json(.)?id = qs:json()?id])', False),
        ("count(qs:json()?lines?*[?price > qs:json()?limit])", False),
        ("count((1 to 3) ! qs:json())", False),
    ],
)
def test_the_triggers_json_in_place_of_each_items(findings, expression, is_refused):
    assert bool(findings(f"create rule r for in enqueue message [{expression}] into errors")) is is_refused


def test_the_triggers_json_in_all_columns_of_an_each(findings):
    assert findings("create relation R(sku as xs:string := qs:json()?sku) from in each /*/*") == ["DQST0003"]
