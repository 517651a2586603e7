"""The `formerly` clause: where it may stand, and what `check` refuses."""

import pytest

from dqlang.errors import XQueryError
from dqlang.printer import print_module
from topology.model.checking import load_application
from topology.plans.plan import single_task_plan

BASIC = "kind basic mode persistent"


def loaded(folder, source):
    (folder / "app.dq").write_text(source)
    return load_application(folder / "app.dq")


@pytest.mark.parametrize(
    "statement",
    [
        f"create queue new formerly old, older {BASIC};",
        "create queue new kind basic formerly old, older mode persistent;",
        'create queue new kind incoming mode transient interface "http" path "/x" formerly old, older;',
        "create class new formerly old, older mode persistent;",
        "create class new mode persistent formerly old, older;",
    ],
)
def test_the_clause_stands_among_the_others_and_is_printed(tmp_path, statement):
    application = loaded(tmp_path, statement)
    printed = print_module(application.program.modules[0])
    assert application.former_names == loaded(tmp_path, printed).former_names == {"old": "new", "older": "new"}


def test_the_clause_is_no_part_of_the_layout_and_formerly_is_no_reserved_word(tmp_path):
    plans = [single_task_plan(loaded(tmp_path, f"create queue formerly {c} {BASIC};")) for c in ("", "formerly old")]
    assert plans[0].epoch == plans[1].epoch


REFUSED = {
    f"create queue a formerly a {BASIC};": "a cannot be formerly itself",
    f"create queue a formerly errors {BASIC};": "errors is built in",
    f"create queue errors formerly a {BASIC};": "errors is built in",
    f"create queue a formerly demaq.dynamic {BASIC};": "are taken",
    f"create queue a formerly x, x {BASIC};": "the former name x is given twice",
    f"create queue a formerly x {BASIC} formerly y;": "`formerly` is given twice",
    f"create queue a formerly x {BASIC}; create queue b formerly x {BASIC};": "both a and b are formerly x",
    f"create queue a formerly x {BASIC}; create class b formerly x mode transient;": "both a and b are formerly x",
    f"create queue a formerly b {BASIC}; create queue b {BASIC};": "there still is a queue b",
    f"create queue a formerly b {BASIC}; create queue b formerly a {BASIC};": "there still is a queue b",
    "create class a formerly b mode transient; create class b mode transient;": "there still is a class b",
    f"create queue a formerly b {BASIC}; create rule r for b ();": "there is no queue, slicing or class b",
}


@pytest.mark.parametrize(("source", "problem"), REFUSED.items())
def test_an_ambiguous_clause_is_refused(tmp_path, source, problem):
    with pytest.raises(XQueryError, match=problem):
        loaded(tmp_path, source)
