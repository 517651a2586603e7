<scenario app="../e-invoicing.dq" now="2026-03-09">
  <!-- Both sellers have an INV-1, and the ERP gets each. -->
  <send queue="invoices" with.caller="north" files="../messages/invoice-1.xml"/>
  <send queue="invoices" with.caller="south" files="../messages/invoice-1.xml"/>
  <expect queue="receipts"><booked number="INV-1"/><booked number="INV-1"/></expect>
  <expect queue="erp" test="deep-equal($messages ! qs:json(.) ! (?seller, ?amount), ('north', 1190, 'south', 1190))"/>
  <reply queue="erp" with.status="201">{"document": "4711"}</reply>
  <expect queue="posted" test="qs:json($messages)?document = '4711' and qs:property('status', $messages) = 201"/>

  <!-- The credit note and the statement of one leave the other's invoice as it is. -->
  <send queue="invoices" with.caller="south" files="../messages/credit-note.xml"/>
  <send queue="bank" with.caller="south" files="../messages/statement-1.xml"/>
  <expect view="OpenItems">
    <row seller="north" number="INV-1" customer="Heron Books" due="2026-03-16" currency="EUR" amount="1190"/>
    <row seller="south" number="INV-1" customer="Heron Books" due="2026-03-16" currency="EUR" amount="571"/>
  </expect>

  <!-- No reference reaches into the account of a seller with a longer name. -->
  <send queue="invoices" with.caller="north east" files="../messages/invoice-1.xml"/>
  <send queue="bank" with.caller="north">
    <Document><BkToCstmrStmt><Stmt><Id>1</Id><Acct><Id>1</Id></Acct>
      <Ntry><Amt Ccy="EUR">1190</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts><RmtInf><Ustrd>east INV-1</Ustrd></RmtInf></Ntry>
    </Stmt></BkToCstmrStmt></Document>
  </send>
  <advance to="2026-03-24"/>
  <expect queue="reminders" test="count($messages) = 3"/>
  <expect queue="errors"/>
</scenario>
