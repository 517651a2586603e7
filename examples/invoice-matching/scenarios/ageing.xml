<!-- Two approved invoices, due on 2 April and 2 May, grow older and are paid. -->
<scenario app="../invoice-matching.dq">
  <send queue="orders" files="../messages/order.xml"/>
  <send queue="despatches" files="../messages/despatch-*.xml"/>
  <send queue="invoices" files="../messages/invoice-*.xml"/>
  <send queue="invoices" files="../messages/invoice-1.xml"/>

  <!-- The disputed invoice is not owed, and the copy is not owed again. -->
  <expect view="OpenItems">
    <row order="PO-7" invoice="INV-1" supplier="Paper Mill" due="2025-04-02" currency="EUR" amount="491.6"/>
    <row order="PO-7" invoice="INV-2" supplier="Paper Mill" due="2025-05-02" currency="EUR" amount="168"/>
  </expect>

  <add relation="Today"><row date="2025-04-02"/></add>
  <expect view="Ageing"><row supplier="Paper Mill" currency="EUR" overdue="not due" items="2" amount="659.6"/></expect>

  <remove relation="Today"><row date="2025-04-02"/></remove>
  <add relation="Today"><row date="2025-05-02"/></add>
  <expect view="TotalAgeing">
    <row currency="EUR" overdue="1-30" items="1" amount="491.6"/>
    <row currency="EUR" overdue="not due" items="1" amount="168"/>
  </expect>

  <!-- Of several dates the latest counts. A part payment that is sent twice counts once. -->
  <add relation="Today"><row date="2025-06-02"/></add>
  <send queue="payments">
    <payment id="P1" order="PO-7" invoice="INV-1" currency="EUR" amount="245.80"/>
    <payment id="P1" order="PO-7" invoice="INV-1" currency="EUR" amount="245.80"/>
  </send>
  <expect view="TotalAgeing">
    <row currency="EUR" overdue="over 60" items="1" amount="245.8"/>
    <row currency="EUR" overdue="31-60" items="1" amount="168"/>
  </expect>

  <send queue="payments"><payment id="P2" order="PO-7" invoice="INV-1" currency="EUR" amount="245.80"/></send>
  <expect view="Ageing"><row supplier="Paper Mill" currency="EUR" overdue="31-60" items="1" amount="168"/></expect>
  <expect queue="errors"/>
</scenario>
