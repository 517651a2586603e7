<!-- Bids take the lead, tie, fall short and come too late. -->
<scenario app="../auction.dq">
  <set name="token" value="secret"/>
  <add relation="Items">
    <row id="lamp" name="Brass desk lamp" ends="2099-01-01T12:00:00Z"/>
    <row id="clock" name="Station clock" ends="2020-01-01T12:00:00Z"/>
  </add>
  <expect view="Unsold"><row id="clock" name="Station clock"/><row id="lamp" name="Brass desk lamp"/></expect>

  <send queue="bids"><bid user="ann" item="lamp" amount="20"/></send>
  <expect queue="answers"><leading amount="20"/></expect>
  <expect queue="leads"><added user="ann" item="lamp" amount="20"/></expect>

  <send queue="bids"><bid user="bob" item="lamp" amount="22.50"/></send>
  <expect queue="answers"><leading amount="22.5"/></expect>
  <expect queue="leads"><removed user="ann" item="lamp" amount="20"/><added user="bob" item="lamp" amount="22.5"/></expect>

  <send queue="bids">
    <bid user="ann" item="lamp" amount="21"/>
    <bid user="cem" item="lamp" amount="22.5"/>
    <bid user="cem" item="clock" amount="90"/>
  </send>
  <expect queue="answers"><outbid amount="22.5"/><leading amount="22.5"/><invalid/></expect>
  <expect queue="leads"><added user="cem" item="lamp" amount="22.5"/></expect>

  <expect view="Winners"><row user="bob" item="lamp" amount="22.5"/><row user="cem" item="lamp" amount="22.5"/></expect>
  <expect view="Unsold"><row id="clock" name="Station clock"/></expect>
  <expect queue="errors"/>
</scenario>
