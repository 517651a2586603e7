<scenario app="../e-invoicing.dq" now="2026-03-09">
  <send queue="bank" refused="DQMS0008"><Document/></send>
  <send queue="invoices" with.caller="north" files="../messages/invoice-2.xml"/>
  <send queue="bank" with.caller="north" files="../messages/statement-1.xml"/>

  <!-- The bank takes the payment back. A pending entry and one in another currency do not replace it. -->
  <send queue="bank" with.caller="north">
    <Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02">
      <BkToCstmrStmt>
        <Stmt>
          <Id>2026-048</Id>
          <Acct><Id><Othr><Id>PAPER-MILL-1</Id></Othr></Id></Acct>
          <Ntry>
            <Amt Ccy="EUR">240.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><RvslInd>true</RvslInd><Sts>BOOK</Sts>
            <NtryDtls><TxDtls><RmtInf><Ustrd>INV-2</Ustrd></RmtInf></TxDtls></NtryDtls>
          </Ntry>
          <Ntry>
            <Amt Ccy="EUR">238.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>PDNG</Sts>
            <NtryDtls><TxDtls><RmtInf><Ustrd>INV-2</Ustrd></RmtInf></TxDtls></NtryDtls>
          </Ntry>
          <Ntry>
            <Amt Ccy="SEK">238.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
            <NtryDtls><TxDtls><RmtInf><Ustrd>INV-2</Ustrd></RmtInf></TxDtls></NtryDtls>
          </Ntry>
        </Stmt>
      </BkToCstmrStmt>
    </Document>
  </send>
  <expect view="OpenItems"><row seller="north" number="INV-2" customer="Tern House" due="2026-03-16" currency="EUR" amount="238"/></expect>

  <!-- The invoice is dunned again, from 23 March on. -->
  <advance to="2026-04-06"/>
  <expect queue="reminders" test="count($messages[contains(mail/text, 'the open 238.00 EUR')]) eq 3"/>
  <expect queue="errors"/>
</scenario>
