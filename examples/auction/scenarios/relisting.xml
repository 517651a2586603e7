<!-- A change to an item decides anew on the bids that it already has. -->
<scenario app="../auction.dq">
  <set name="token" value="secret"/>
  <add relation="Items"><row id="clock" name="Station clock" ends="2020-01-01T12:00:00Z"/></add>
  <send queue="bids"><bid user="cem" item="clock" amount="90"/></send>
  <expect view="Winners"/>

  <!-- The seller extends the auction, so the bid has come in time. -->
  <remove relation="Items"><row id="clock"/></remove>
  <add relation="Items"><row id="clock" name="Station clock" ends="2099-01-01T12:00:00Z"/></add>
  <expect queue="leads"><added user="cem" item="clock" amount="90"/></expect>
  <expect view="Unsold"/>

  <!-- The seller withdraws the item. -->
  <remove relation="Items"><row id="clock"/></remove>
  <expect queue="leads"><removed user="cem" item="clock" amount="90"/></expect>
  <expect view="Winners"/>
  <expect queue="errors"/>
</scenario>
