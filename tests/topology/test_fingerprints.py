"""Fingerprints follow what an application means, and decide which processes may start on a deployment."""

from contextlib import closing

import pytest

import demaq
from planner.planning import write_plan
from tests.planner.changing import changes_of, replan
from tests.support.deployments import Deployed
from tests.support.printing import change_the_printer
from topology.fingerprints.comparison import require_same_fingerprint
from topology.formats.versions import FormatMismatch
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.plans.fingerprint import fingerprint_of
from topology.plans.folder import PlanFolder
from topology.plans.plan import single_task_plan, source_digest
from workers.embedded.opening import set_up
from workers.embedded.runtime import Embedded

SOURCE = """declare variable $first external := "P1D"; declare variable $second external := "P2D";
create queue orders kind incoming mode persistent retain $first;
create queue bills kind basic mode persistent retain $second;
create queue sums kind basic mode persistent;
create slicing byShop queue orders value /m/@shop;
create slicing byPayer queue bills value /m/@payer;
create rule bill for byShop enqueue message <m payer="{count(qs:queue("orders"))}"/> into bills;
create rule add for byPayer enqueue message <m>{count(qs:slice())}</m> into sums;"""


def test_each_group_answers_for_the_retain_of_its_own_queues(tmp_path):
    (file := tmp_path / "app.dq").write_text(SOURCE)
    write_plan(file, tmp_path / "plan", hosts=4)
    folder = PlanFolder(tmp_path / "plan")
    deployed, placements = fingerprint_of(CompiledApplication(folder.application)), folder.plan.placements
    assert placements["orders"].group != placements["bills"].group
    for queue, variable in (("orders", "first"), ("bills", "second")):
        program = folder.host_program(placements[queue].group)
        require_same_fingerprint(deployed, folder.application, CompiledApplication(program))
        with pytest.raises(FormatMismatch, match=rf"the retain of {queue} .* give \${variable} the value"):
            require_same_fingerprint(deployed, folder.application, CompiledApplication(program, {variable: "PT1H"}))


SPELLED = """declare namespace {p} = "urn:shop"; {comment}
declare function {p}:key(${v}) {{ upper-case(${v}/@{p}:shop) }};
create queue orders kind incoming mode persistent; {comment}
create queue sums kind basic mode persistent;
create slicing byShop queue orders value {p}:key(/m)
  require every ${v} in qs:history() satisfies ${v}/m/@state = {q}last{q};
create rule add for byShop {comment} enqueue message <m>{{count(qs:slice())}}</m> into sums;"""
FIRST = SPELLED.format(p="a", v="order", q='"', comment="")
SECOND = SPELLED.format(p="b", v="o", q="'", comment="\n(: why :)\n")


@pytest.mark.parametrize("hosts", [None, 3])
def test_another_printer_and_another_spelling_stale_no_plan_and_reindex_no_folder(tmp_path, monkeypatch, hosts):
    (file := tmp_path / "app.dq").write_text(FIRST)
    plan, data = hosts and tmp_path / "plan", tmp_path / "data"
    first = write_plan(file, tmp_path / "plan", hosts=3, rewrites="all")
    with demaq.open(file, data, plan=plan) as app:
        app.send("orders", '<m xmlns:s="urn:shop" s:shop="x"/>')
        app.drain()
    change_the_printer(monkeypatch)
    file.write_text(SECOND)
    assert write_plan(file, tmp_path / "again", hosts=3, rewrites="all") == first
    assert "(: printed :)" in (tmp_path / "again/app/app.dq").read_text()
    for folder in (plan, plan and tmp_path / "again"):
        with closing(Embedded(set_up(file, plan=folder), data)) as runtime:  # It would refuse a folder to reindex.
            assert len(runtime.slice("byShop", "X")) == 1


@pytest.mark.parametrize("hosts", [None, 3])
def test_reordering_declarations_and_moving_them_to_an_import_stales_no_plan_and_reindexes_no_folder(tmp_path, hosts):
    (file := tmp_path / "app.dq").write_text(SOURCE)
    plan, data = hosts and tmp_path / "plan", tmp_path / "data"
    write_plan(file, tmp_path / "plan", hosts=3)
    with demaq.open(file, data, plan=plan) as app:
        app.send("orders", '<m shop="x"/>')
        app.drain()
    *declarations, first_rule, second_rule = SOURCE.splitlines()
    (tmp_path / "parts.dq").write_text("".join(reversed(declarations)))
    file.write_text(f'import "parts.dq"; {first_rule} {second_rule}')
    with closing(Embedded(set_up(file, plan=plan), data)) as runtime:
        assert len(runtime.slice("byShop", "x")) == 1


def test_another_printer_and_another_spelling_leave_a_deployment_up_to_date(tmp_path, monkeypatch, bootstrap):
    with Deployed(FIRST, tmp_path, bootstrap, hosts=3) as deployed:
        change_the_printer(monkeypatch)
        replan(deployed, SECOND, hosts=3)
        assert changes_of(deployed).lines() == []


def test_the_fingerprints_are_as_they_were_stored(tmp_path):
    (file := tmp_path / "app.dq").write_text(FIRST)
    application = load_application(file)
    plan, digests = single_task_plan(application), fingerprint_of(CompiledApplication(application)).digests
    assert (source_digest(application), plan.epoch) == ("70593d26bbda", "968c735dc3d8")
    assert (digests.keys, digests.cuts) == ({"byShop": "8278197b85b6d052"}, {"byShop": "e2d46a858580e284"})
