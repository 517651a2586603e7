"""The option `attachments` names a queue, which the checker and the planner follow."""

import pytest

from dqlang import syntax
from dqlang.errors import Diagnostics
from dqlang.printer import print_module
from planner.output.picture import drawing
from planner.packaging.host_programs import host_program
from planner.planning import plan_application
from topology.formats.plan import Group
from topology.model.checking import check, diagnose

INBOX = 'create queue inbox kind incoming mode persistent interface "{}" attachments {} unpack "yes" port 2526;'
PAPERS = "create queue papers kind basic mode persistent;"


def findings(folder, source):
    (folder / "app.dq").write_text(source)
    diagnose(folder / "app.dq", diagnostics := Diagnostics())
    return " ".join(map(str, (*diagnostics.errors, *diagnostics.warnings)))


@pytest.mark.parametrize("name", ["papers", '"papers"'])
def test_the_name_is_bare_or_a_literal_and_feeds_its_queue(tmp_path, name):
    source = INBOX.format("smtp", name) + PAPERS
    assert findings(tmp_path, source) == ""
    assert "attachments papers" in print_module(syntax.parse_module(source, "app.dq"))


@pytest.mark.parametrize(
    ("interface", "name", "others", "problem"),
    [
        ("smtp", "paper", PAPERS, "did you mean papers"),
        ("smtp", "$name", "", "the name of a queue"),
        ("smtp", "e", "create queue e kind echo mode persistent response inbox;", "cannot be a queue for attachments"),
        ("smtp", "c", "create queue c kind basic mode persistent copy of inbox;", "cannot be a queue for attachments"),
        ("http", "papers", PAPERS, "has no option attachments"),
    ],
)
def test_an_unsuitable_name_is_reported(tmp_path, interface, name, others, problem):
    assert problem in findings(tmp_path, INBOX.format(interface, name) + others)


def test_a_plan_draws_the_way_and_a_host_program_stands_alone(tmp_path):
    (tmp_path / "app.dq").write_text(INBOX.format("smtp", "papers") + PAPERS)
    planned = plan_application(tmp_path / "app.dq")
    assert drawing(planned).source.count("->") == 1
    alone = check(host_program(planned.application, planned.plan, Group("own", 1, 1, ("inbox",))))
    assert alone.queues["papers"].interface.is_remote


@pytest.mark.parametrize(("name", "is_refused"), [("filename", False), ("cc", False), ("tls", True), ("ca", True)])
def test_a_property_may_name_an_attachment_but_no_tls_setting(tmp_path, name, is_refused):
    source = f"""create queue in kind incoming mode transient;
        create queue out kind outgoing mode transient interface "smtp" format "text";
        create rule pass for in enqueue message . into out with {name} value "a";"""
    assert ("no property overrides" in findings(tmp_path, source)) is is_refused
