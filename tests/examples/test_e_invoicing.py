"""The e-invoicing example with real documents, with the official rule set, and on Kafka."""

import json
import shutil
from decimal import Decimal

import pytest
from lxml import etree

import demaq
from tests.demaq.gateways.odata.calling import Caller
from tests.demaq.gateways.partners import MailPartner, Partner, post
from tests.demaq.gateways.running import start_gateway
from tests.support.requirements import ROOT
from tests.support.waiting import eventually
from topology.interfaces.callers.hashes import new_secret

EXAMPLE = ROOT / "examples" / "e-invoicing"
NORTH = {"caller": "north"}


def test_real_invoices_and_statements_are_booked_once(shared):
    invoices = sorted(shared.glob("samples/xrechnung/*.xml"))
    payable = {}
    for root in (etree.parse(file) for file in invoices):
        payable.setdefault(root.findtext("{*}ID"), Decimal(root.findtext("{*}LegalMonetaryTotal/{*}PayableAmount")))
    with demaq.open(EXAMPLE / "e-invoicing.dq") as app:
        for file in invoices:
            app.send("invoices", file.read_bytes(), properties=NORTH)
        for file in sorted(shared.glob("samples/camt/*.xml")):
            if "wrong" not in file.name:
                app.send("bank", file.read_bytes(), properties=NORTH)
        app.drain()
        assert len(invoices) > len(payable) > 10
        assert {row["number"]: row["amount"] for row in app.rows("OpenItems")} == payable
        # The samples are copies and versions of four statements with a credit of 8.85.
        assert sum(row["amount"] for row in app.rows("Unmatched")) == 4 * Decimal("-8.85")
        postings = [etree.fromstring(message.body) for message in app.messages("erp")]
        assert {
            each.findtext("*[@key='number']"): Decimal(each.findtext("*[@key='amount']")) for each in postings
        } == payable
        assert {row["seller"] for row in app.rows("Balances")} == {"north"}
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


def test_callers_the_erp_and_the_mail_relay_meet_on_kafka(deploy):
    secrets = {name: new_secret() for name in ("north", "south")}
    logins = {name: {"Authorization": f"Bearer {secret}"} for name, (secret, _) in secrets.items()}

    def as_erp(request):
        body = b'{"access_token": "t0ken", "token_type": "Bearer"}' if request.status_or_path == "/token" else b"{}"
        return 200, body, {"Content-Type": "application/json"}

    with Partner(as_erp) as erp, MailPartner() as relay:
        callers = "\n".join(f"{name} {hash}" for name, (_, hash) in secrets.items())
        variables = {"callers": callers, "erp": erp.url, "erp-secret": "made-up", "relay-port": str(relay.port)}
        deployed = deploy(EXAMPLE / "e-invoicing.dq", variables=variables, hosts=2)
        deployed.start_workers()
        service = Caller(start_gateway(deployed)[1], "/odata/receivables")
        for seller, queue, name, status in (
            ("north", "invoices", "invoice-1", 200),
            ("north", "invoices", "invoice-1", 409),
            ("south", "invoices", "invoice-1", 200),
            ("south", "bank", "statement-1", 202),
        ):
            body = (EXAMPLE / "messages" / f"{name}.xml").read_bytes()
            assert post(service.port, f"/queues/{queue}", body, logins[seller]).status == status
        eventually(lambda: len(deployed.app.messages("posted")) == 2 and len(relay.mails) >= 2)
        deployed.app.drain()
        assert [service.get("OpenItems", login).column("amount") for login in logins.values()] == [[1190], [690]]
        postings = [json.loads(request.body) for request in erp.requests if request.status_or_path == "/invoices"]
        assert {(each["seller"], each["amount"]) for each in postings} == {("north", 1190), ("south", 1190)}
        for recipients, mail in relay.mails:
            assert recipients == ["payables@heron-books.example"]
            assert "<p>Dear Heron Books,</p>" in mail.get_body(["html"]).get_content()
        assert deployed.app.messages("errors") == []
