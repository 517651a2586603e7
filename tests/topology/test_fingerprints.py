"""Which processes may start on a deployment."""

import pytest

from planner.planning import write_plan
from topology.fingerprints.application import fingerprint_of
from topology.fingerprints.comparison import require_same_fingerprint
from topology.formats.versions import FormatMismatch
from topology.model.compiled import CompiledApplication
from topology.plans.folder import PlanFolder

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
