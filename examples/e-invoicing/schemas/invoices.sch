<schema xmlns="http://purl.oclc.org/dsdl/schematron" queryBinding="xslt2">
  <title>What an invoice or a credit note needs to be booked</title>
  <ns prefix="xs" uri="http://www.w3.org/2001/XMLSchema"/>
  <ns prefix="cac" uri="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"/>
  <ns prefix="cbc" uri="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2"/>
  <pattern>
    <rule context="/*">
      <assert id="NUMBER" test="count(cbc:ID) = 1 and normalize-space(cbc:ID)">The document needs one number.</assert>
      <assert id="ISSUED" test="count(cbc:IssueDate) = 1">The document needs one issue date.</assert>
      <assert id="CUSTOMER" test="cac:AccountingCustomerParty/cac:Party/cac:PartyLegalEntity/cbc:RegistrationName"
        >The customer needs a registered name.</assert>
      <assert id="PAYABLE" test="count(cac:LegalMonetaryTotal/cbc:PayableAmount) = 1"
        >The document needs one payable amount.</assert>
    </rule>
    <rule context="cbc:DueDate">
      <assert id="DUE" test="xs:date(.) >= ../cbc:IssueDate/xs:date(.)">The due date lies before the issue date.</assert>
    </rule>
    <rule context="cac:LegalMonetaryTotal">
      <let name="lines" value="sum(../(cac:InvoiceLine | cac:CreditNoteLine)/cbc:LineExtensionAmount/xs:decimal(.))"/>
      <assert id="LINES" test="cbc:LineExtensionAmount/xs:decimal(.) = $lines"
        >The lines add up to <value-of select="$lines"/>, not to <value-of select="cbc:LineExtensionAmount"/>.</assert>
    </rule>
  </pattern>
</schema>
