<scenario app="../e-invoicing.dq" now="2026-03-09T09:00:00+01:00">
  <send queue="invoices" refused="DQMS0004"><Order/></send>
  <send queue="invoices" files="../messages/wrong-sum.xml" refused="DQMS0008"/>
  <send queue="invoices" with.caller="north" files="../messages/invoice-[12].xml"/>
  <send queue="invoices" with.caller="north" files="../messages/invoice-1.xml"/>
  <send queue="invoices" with.caller="north" files="../messages/credit-note.xml"/>
  <expect queue="receipts" test="qs:property('status', $messages[duplicate]) = 409">
    <booked number="INV-1"/>
    <booked number="INV-2"/>
    <duplicate number="INV-1"/>
    <booked number="CN-1"/>
  </expect>

  <!-- The statement pays a part of INV-1, too much for INV-2, and INV-3 before it is known. It comes twice. -->
  <send queue="bank" with.caller="north" files="../messages/statement-1.xml"/>
  <send queue="bank" with.caller="north" files="../messages/statement-1.xml"/>
  <expect view="Unmatched">
    <row seller="north" reference="INV-3" currency="EUR" amount="-357"/>
    <row seller="north" reference="Thank you" currency="EUR" amount="-25"/>
  </expect>
  <send queue="invoices" with.caller="north" files="../messages/invoice-3.xml"/>
  <expect view="OpenItems">
    <row seller="north" number="INV-1" customer="Heron Books" due="2026-03-16" currency="EUR" amount="571"/>
    <row seller="north" number="INV-2" customer="Tern House" due="2026-03-16" currency="EUR" amount="-2"/>
  </expect>

  <advance to="2026-03-09T18:00:00+01:00"/>
  <expect queue="summaries">
    <summary day="2026-03-09"><open seller="north" currency="EUR" items="2" amount="569"/></summary>
  </expect>

  <!-- Only INV-1 is dunned. The clocks change on 29 March, and each day still has one summary. -->
  <advance to="2026-03-31"/>
  <expect queue="reminders" test="count($messages) eq 2 and (every $mail in $messages satisfies
    contains($mail/mail/text, 'the open 571.00 EUR') and qs:property('to', $mail) = 'payables@heron-books.example')"/>
  <expect queue="summaries" test="count($messages) eq 21 and count(distinct-values($messages/summary/@day)) eq 21"/>

  <!-- The rest is paid, which cancels the timer of the third reminder. -->
  <expect queue="overdue" test="count($messages) eq 2"/>
  <send queue="bank" with.caller="north" files="../messages/statement-2.xml"/>
  <advance to="2026-04-10"/>
  <expect queue="overdue"/>
  <expect queue="reminders"/>
  <expect queue="summaries" test="every $summary in $messages/summary satisfies $summary/open/@amount = -2"/>
  <expect queue="errors"/>
</scenario>
