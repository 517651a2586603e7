"""The e-invoicing example with real documents, with the official rule set, and on Kafka."""

import shutil
from decimal import Decimal

import pytest
from lxml import etree

import demaq
from tests.support.requirements import ROOT

EXAMPLE = ROOT / "examples" / "e-invoicing"


def test_real_invoices_and_statements_are_booked_once(shared):
    invoices = sorted(shared.glob("samples/xrechnung/*.xml"))
    payable = {}
    for root in (etree.parse(file) for file in invoices):
        payable.setdefault(root.findtext("{*}ID"), Decimal(root.findtext("{*}LegalMonetaryTotal/{*}PayableAmount")))
    with demaq.open(EXAMPLE / "e-invoicing.dq") as app:
        for file in invoices:
            app.send("invoices", file.read_bytes())
        for file in sorted(shared.glob("samples/camt/*.xml")):
            if "wrong" not in file.name:
                app.send("bank", file.read_bytes())
        app.drain()
        assert len(invoices) > len(payable) > 10
        assert {row["number"]: row["amount"] for row in app.rows("OpenItems")} == payable
        # The samples are copies and versions of four statements with a credit of 8.85.
        assert sum(row["amount"] for row in app.rows("Unmatched")) == 4 * Decimal("-8.85")
        assert app.messages("errors") == []


def test_the_sample_documents_pass_the_official_rule_set(shared, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns(".demaq"))
    shutil.copytree(shared / "schematron" / "en16931-ubl", folder / "en16931")
    source = folder / "e-invoicing.dq"
    source.write_text(source.read_text().replace("schemas/invoices.sch", "en16931/EN16931-UBL-validation.sch"))
    with demaq.open(source) as app:
        for name in ("invoice-1", "invoice-2", "invoice-3", "credit-note"):
            app.send("invoices", (folder / "messages" / f"{name}.xml").read_bytes())
        with pytest.raises(demaq.InvalidMessage, match="BR-CO-10"):
            app.send("invoices", (folder / "messages" / "wrong-sum.xml").read_bytes())


def test_the_steps_that_need_no_clock_pass_on_kafka(deploy, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns(".demaq"))
    deployed = deploy(EXAMPLE / "e-invoicing.dq", hosts=2)
    steps = (folder / "scenarios" / "month.xml").read_text().partition("\n")[2].partition("<advance")[0]
    ending = '<expect queue="ledger" test="count($messages/payment) eq 4"/><expect queue="errors"/>'
    scenario = folder / "scenarios" / "start.xml"
    scenario.write_text(f'<scenario app="../e-invoicing.dq">{steps}{ending}</scenario>')
    deployed.start_workers()
    assert deployed.play(scenario) == []
