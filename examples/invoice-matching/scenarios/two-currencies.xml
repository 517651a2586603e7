<!-- A second supplier bills in two currencies. Its invoices name no due date, so they are due when issued. -->
<scenario app="../invoice-matching.dq"
    xmlns:order="urn:oasis:names:specification:ubl:schema:xsd:Order-2"
    xmlns:despatch="urn:oasis:names:specification:ubl:schema:xsd:DespatchAdvice-2"
    xmlns:invoice="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"
    xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <send queue="orders" files="../messages/order.xml"/>
  <send queue="despatches" files="../messages/despatch-1.xml"/>
  <send queue="invoices" files="../messages/invoice-1.xml"/>
  <send queue="orders">
    <order:Order>
      <cbc:ID>PO-8</cbc:ID>
      <cac:OrderLine><cac:LineItem>
        <cbc:ID>1</cbc:ID><cbc:Quantity>1</cbc:Quantity>
        <cac:Price><cbc:PriceAmount currencyID="EUR">100.00</cbc:PriceAmount></cac:Price>
      </cac:LineItem></cac:OrderLine>
    </order:Order>
    <order:Order>
      <cbc:ID>PO-9</cbc:ID>
      <cac:OrderLine><cac:LineItem>
        <cbc:ID>1</cbc:ID><cbc:Quantity>1</cbc:Quantity>
        <cac:Price><cbc:PriceAmount currencyID="USD">75.00</cbc:PriceAmount></cac:Price>
      </cac:LineItem></cac:OrderLine>
    </order:Order>
  </send>
  <send queue="despatches">
    <despatch:DespatchAdvice>
      <cbc:ID>D-81</cbc:ID><cac:OrderReference><cbc:ID>PO-8</cbc:ID></cac:OrderReference>
      <cac:DespatchLine>
        <cbc:DeliveredQuantity>1</cbc:DeliveredQuantity>
        <cac:OrderLineReference><cbc:LineID>1</cbc:LineID></cac:OrderLineReference>
      </cac:DespatchLine>
    </despatch:DespatchAdvice>
    <despatch:DespatchAdvice>
      <cbc:ID>D-82</cbc:ID><cac:OrderReference><cbc:ID>PO-9</cbc:ID></cac:OrderReference>
      <cac:DespatchLine>
        <cbc:DeliveredQuantity>1</cbc:DeliveredQuantity>
        <cac:OrderLineReference><cbc:LineID>1</cbc:LineID></cac:OrderLineReference>
      </cac:DespatchLine>
    </despatch:DespatchAdvice>
  </send>
  <send queue="invoices">
    <invoice:Invoice>
      <cbc:ID>81</cbc:ID><cbc:IssueDate>2025-04-10</cbc:IssueDate>
      <cac:OrderReference><cbc:ID>PO-8</cbc:ID></cac:OrderReference>
      <cac:AccountingSupplierParty>
        <cac:Party><cac:PartyName><cbc:Name>Inkworks</cbc:Name></cac:PartyName></cac:Party>
      </cac:AccountingSupplierParty>
      <cac:LegalMonetaryTotal><cbc:PayableAmount currencyID="EUR">100.00</cbc:PayableAmount></cac:LegalMonetaryTotal>
      <cac:InvoiceLine>
        <cbc:InvoicedQuantity>1</cbc:InvoicedQuantity>
        <cac:OrderLineReference><cbc:LineID>1</cbc:LineID></cac:OrderLineReference>
        <cac:Price><cbc:PriceAmount currencyID="EUR">100.00</cbc:PriceAmount></cac:Price>
      </cac:InvoiceLine>
    </invoice:Invoice>
    <invoice:Invoice>
      <cbc:ID>82</cbc:ID><cbc:IssueDate>2025-04-10</cbc:IssueDate>
      <cac:OrderReference><cbc:ID>PO-9</cbc:ID></cac:OrderReference>
      <cac:AccountingSupplierParty>
        <cac:Party><cac:PartyName><cbc:Name>Inkworks</cbc:Name></cac:PartyName></cac:Party>
      </cac:AccountingSupplierParty>
      <cac:LegalMonetaryTotal><cbc:PayableAmount currencyID="USD">75.00</cbc:PayableAmount></cac:LegalMonetaryTotal>
      <cac:InvoiceLine>
        <cbc:InvoicedQuantity>1</cbc:InvoicedQuantity>
        <cac:OrderLineReference><cbc:LineID>1</cbc:LineID></cac:OrderLineReference>
        <cac:Price><cbc:PriceAmount currencyID="USD">75.00</cbc:PriceAmount></cac:Price>
      </cac:InvoiceLine>
    </invoice:Invoice>
  </send>

  <!-- A payment in euros does not close an item in dollars. -->
  <send queue="payments"><payment id="P1" order="PO-9" invoice="82" currency="EUR" amount="75.00"/></send>
  <add relation="Today"><row date="2025-04-20"/></add>
  <expect view="Ageing">
    <row supplier="Inkworks" currency="EUR" overdue="1-30" items="1" amount="100"/>
    <row supplier="Inkworks" currency="USD" overdue="1-30" items="1" amount="75"/>
    <row supplier="Paper Mill" currency="EUR" overdue="1-30" items="1" amount="491.6"/>
  </expect>
  <expect view="TotalAgeing">
    <row currency="EUR" overdue="1-30" items="2" amount="591.6"/>
    <row currency="USD" overdue="1-30" items="1" amount="75"/>
  </expect>
  <expect queue="errors"/>
</scenario>
