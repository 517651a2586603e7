<order xmlns="urn:shop" xmlns:b="urn:base" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" id="1" b:version="2"
       xsi:schemaLocation="urn:shop shop.xsd">
  <b:Reference>R-1</b:Reference>
  <customer xsi:type="Company" register="HRB 1"><name>A</name><city zip="1">B</city><vat>DE1</vat></customer>
  <line sku="a"><price>1</price><part><price>2</price><part sku="c"><price>3</price></part></part></line>
  <line><!-- free --><price>0</price></line>
  <debitCard><number>1</number></debitCard>
  <local xmlns="">x</local>
  <remark>Very <em>urgent</em>.</remark>
  <weight xsi:type="Weight" unit="kg">3</weight>
</order>
