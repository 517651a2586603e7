"""UBL invoices of 5 KB on average."""

from benchmarks.workloads.base import Case, Workload, money

_UBL = "urn:oasis:names:specification:ubl:schema:xsd:"
_LINES = (3, 9)
_OPTIONAL = (
    "Note",
    "TaxPointDate",
    "AccountingCost",
    "BuyerReference",
    "DueDate",
    "UUID",
    "IssueTime",
    "LineCountNumeric",
)


class Routing(Workload):
    """The routing workload sends each invoice to a queue that depends on its content."""

    name = "routing"
    input = "invoices"
    outputs = ("automatic", "review")

    def _case(self, number: int) -> Case:
        currency = "EUR" if self._random.random() < 0.9 else "CHF"
        has_order = self._random.random() < 0.95
        amounts = [self._random.randrange(100, 130_000) for _ in range(self._random.randint(*_LINES))]
        order = f"<cac:OrderReference><cbc:ID>PO-{number}</cbc:ID></cac:OrderReference>" if has_order else ""
        body = f"""<Invoice xmlns="{_UBL}Invoice-2" xmlns:cac="{_UBL}CommonAggregateComponents-2" \
xmlns:cbc="{_UBL}CommonBasicComponents-2">
  <cbc:ID>INV-{number}</cbc:ID>
  <cbc:IssueDate>2026-03-{number % 28 + 1:02}</cbc:IssueDate>
  <cbc:InvoiceTypeCode>380</cbc:InvoiceTypeCode>{self._remarks()}
  <cbc:DocumentCurrencyCode>{currency}</cbc:DocumentCurrencyCode>
  {order}
  <cac:AccountingSupplierParty>{_party("Supplier", number % 997)}</cac:AccountingSupplierParty>
  <cac:AccountingCustomerParty>{_party("Customer", number % 89)}</cac:AccountingCustomerParty>
  <cac:LegalMonetaryTotal>
    <cbc:LineExtensionAmount currencyID="{currency}">{money(sum(amounts))}</cbc:LineExtensionAmount>
    <cbc:PayableAmount currencyID="{currency}">{money(sum(amounts))}</cbc:PayableAmount>
  </cac:LegalMonetaryTotal>{"".join(_line(line, cents, currency) for line, cents in enumerate(amounts, 1))}
</Invoice>""".encode()
        is_routine = currency == "EUR" and has_order and sum(amounts) < 500_000
        return Case(None, body, "automatic" if is_routine else "review", body)

    def _remarks(self) -> str:
        return ""


class IrregularRouting(Routing):
    """The irregular workload varies optional elements, so that hardly two invoices share their markup."""

    def _remarks(self) -> str:
        return "".join(f"<cbc:{name}>1</cbc:{name}>" for name in self._random.sample(_OPTIONAL, 4))


def _party(role: str, number: int) -> str:
    return f"""
    <cac:Party>
      <cac:PartyName><cbc:Name>{role} {number} &amp; Söhne</cbc:Name></cac:PartyName>
      <cac:PostalAddress>
        <cbc:StreetName>Hauptstraße {number}</cbc:StreetName>
        <cbc:CityName>Mannheim</cbc:CityName>
        <cbc:PostalZone>68131</cbc:PostalZone>
        <cac:Country><cbc:IdentificationCode>DE</cbc:IdentificationCode></cac:Country>
      </cac:PostalAddress>
      <cac:PartyTaxScheme><cbc:CompanyID>DE{number:09}</cbc:CompanyID></cac:PartyTaxScheme>
    </cac:Party>
  """


def _line(number: int, cents: int, currency: str) -> str:
    return f"""
  <cac:InvoiceLine>
    <cbc:ID>{number}</cbc:ID>
    <cbc:InvoicedQuantity unitCode="C62">1</cbc:InvoicedQuantity>
    <cbc:LineExtensionAmount currencyID="{currency}">{money(cents)}</cbc:LineExtensionAmount>
    <cac:Item>
      <cbc:Description>Spare part {cents}, delivered and fitted on site</cbc:Description>
      <cbc:Name>Part {cents}</cbc:Name>
      <cac:ClassifiedTaxCategory><cbc:ID>S</cbc:ID><cbc:Percent>19</cbc:Percent></cac:ClassifiedTaxCategory>
    </cac:Item>
    <cac:Price><cbc:PriceAmount currencyID="{currency}">{money(cents)}</cbc:PriceAmount></cac:Price>
  </cac:InvoiceLine>"""
