<?target data?>
<note xmlns:x="urn:extra">
  <subject>Hello</subject>
  <anything at="all"><deep><x:deeper x:a="1"/></deep></anything>
  <extension x:flag="1"><x:one><two three="3"/></x:one></extension>
</note>
