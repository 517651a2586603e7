"""What a Schematron rule set finds in a document."""

from typing import NamedTuple

from lxml import etree


class Finding(NamedTuple):
    """A finding is a failed assert or a fired report. What the rule set does not give is empty."""

    id: str
    flag: str
    role: str
    location: str
    text: str

    def element(self) -> etree._Element:
        """A new `<finding>` element. Its flag is the role if the rule set gives only that."""
        attributes = {"id": self.id, "flag": self.flag or self.role, "location": self.location}
        element = etree.Element("finding", {name: value for name, value in attributes.items() if value})
        element.text = self.text or None
        return element
