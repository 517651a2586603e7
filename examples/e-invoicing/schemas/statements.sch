<schema xmlns="http://purl.oclc.org/dsdl/schematron" queryBinding="xslt2">
  <title>What a camt.053 message of any version needs to be booked</title>
  <ns prefix="xs" uri="http://www.w3.org/2001/XMLSchema"/>
  <pattern>
    <rule context="/*">
      <assert id="STATEMENT" test="*:BkToCstmrStmt/*:Stmt">The document holds no camt.053 statement.</assert>
    </rule>
    <rule context="*:Stmt">
      <assert id="IDENTITY" test="*:Id and *:Acct/*:Id">A statement needs an id and an account.</assert>
    </rule>
    <rule context="*:Ntry">
      <assert id="AMOUNT" test="*:Amt[@Ccy] castable as xs:decimal">An entry needs an amount with a currency.</assert>
    </rule>
  </pattern>
</schema>
