"""Which messages commute, and for which keys. tests/simulation/test_callers.py tries this on random applications."""

from pathlib import Path

import pytest

from tests.support.requirements import ROOT
from topology.analysis.commutation import Commutation
from topology.model.checking import load_application
from topology.plans.plan import single_task_plan

QUEUES = """
    create queue parts kind basic mode transient;
    create queue entries kind basic mode persistent;
    create queue questions kind incoming mode transient;
    create queue answers kind outgoing mode transient;
    create slicing byPart queue parts value /*/@account;
    create slicing account queue entries value /*/@account;
    create rule look for questions enqueue message <n>{count(qs:slice(/q/@of, "account"))}</n> into answers;
"""


def commutation_of(source):
    application = load_application(Path("app.dq"), lambda _: QUEUES + source)
    plan = single_task_plan(application)
    return Commutation(application, plan, next(plan.addresses()))


@pytest.mark.parametrize(
    ("output", "conflict"),
    [
        (".", {("#1", "byPart")}),
        ('<e account="{/*/@account}"/>', {("#1", "byPart")}),
        ('<e account="{/*/@to}"/>', {("#1", "#1")}),
        ('<e account="{current-date()}"/>', None),
    ],
)
def test_a_key_counts_for_the_outputs_only_if_the_rule_passes_it_on(output, conflict):
    commutation = commutation_of(f"create rule enter for parts enqueue message {output} into entries;")
    assert commutation.conflict("questions", "parts") == conflict


def test_a_deletion_changes_slices_of_any_key_in_the_other_slicings():
    commutation = commutation_of("""
        create slicing byDay queue entries value /*/@day;
        create rule clear for parts delete message qs:slice(/*/@day, "byDay");
    """)
    assert commutation.conflict("questions", "parts") is None


def test_a_step_that_reaches_a_queue_of_changes_waits_for_its_turn():
    relation = "create relation Entries(account as xs:string := @account) from entries each /*;"
    assert commutation_of(relation).may_go_ahead("entries")
    watched = commutation_of(relation + "create queue news kind outgoing mode transient changes of Entries;")
    assert not watched.may_go_ahead("entries") and watched.may_go_ahead("questions")


def test_an_invoice_of_the_example_passes_the_payments_for_other_invoices():
    application = load_application(ROOT / "examples/e-invoicing/e-invoicing.dq")
    plan = single_task_plan(application)
    commutation = Commutation(application, plan, next(plan.addresses()))
    assert commutation.may_go_ahead("ledger") and commutation.conflict("ledger", "ledger") == {("account", "account")}
    assert commutation.conflict("invoices", "ledger") == set()
    for queue in ("erp", "receipts"):
        assert commutation.conflict(queue, "ledger") == set() and commutation.may_pass_timer(queue, "timers")
