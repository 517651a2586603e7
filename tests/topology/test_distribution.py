"""The static checks of `copy of`, `unpack` and `create broadcast`."""

import pytest

from dqlang import ast
from dqlang.errors import Diagnostics, XQueryError
from dqlang.syntax import parse_module
from topology.model.checking import check, warn_of_unfed_queues

PROLOG = """
create queue a kind incoming mode persistent;
create queue b kind incoming mode transient;
create slicing s queue a value /*/@k;
"""
COPY = "create queue c kind basic mode transient copy of a;"
READER = 'create rule r for b enqueue message qs:slice(1, "s") into errors;'


def checked(source):
    return check(ast.Program("app", (parse_module(PROLOG + source, "app.dq"),)))


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("create queue c kind basic mode transient copy of x;", "there is no queue x"),
        ("create queue c kind incoming mode transient copy of a;", "only a basic queue"),
        ("create queue c kind basic mode transient copy of c;", "cannot be copied"),
        ("create queue c kind basic mode persistent copy of b;", "must be transient"),
        (COPY + "create rule r for b enqueue message . into c;", "takes its messages from a alone"),
        (COPY + "create rule r for b errorqueue c ();", "cannot be an error queue"),
        (COPY + "create slicing t queue a value 1 queue c value 2;", "each message of a twice"),
        ("create queue p kind basic mode transient unpack a;", "a is a queue, not a slicing"),
        ("create queue p kind basic mode persistent unpack s;", "must be transient and in no slicing"),
        ("create broadcast of a for rr;" + READER, "there is no rule rr; did you mean r"),
        ("create broadcast of a, a for r;" + READER, "broadcast twice"),
        ("create slicing t queue a value 1 queue b value 2; create broadcast of a for r;" + READER, "needs b too"),
        ("create broadcast of a for r; create rule r for a ();", "cannot read a mirror"),
        ("create broadcast of a for r; create rule r for b enqueue message . into a;", "cannot read a mirror"),
        ("create broadcast of a for r; create rule r for b delete message .;", "cannot delete"),
    ],
)
def test_a_mistake_is_named(source, problem):
    with pytest.raises(XQueryError, match=problem):
        checked(source)


def test_reading_a_mirror_is_no_history_access():
    application = checked("create broadcast of a for r;" + READER)
    rule = application.rules["r"]
    assert (rule.queues_read, rule.slicings_read, rule.mirrors_read) == (set(), set(), {"a"})
    assert application.queues["a"].is_accessed


def test_an_original_keeps_the_history_that_its_copy_is_read_for():
    application = checked("""
        create queue c kind basic mode transient copy of b;
        create rule r for a enqueue message qs:queue("c") into errors;""")
    assert application.queues["b"].keeps_history
    warn_of_unfed_queues(application, diagnostics := Diagnostics())
    assert list(diagnostics) == []
