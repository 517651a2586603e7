"""Serializes the `<html>` of an outgoing `<mail>`."""

from lxml import etree

from demaq.gateways.core.sink import Rejected
from dqlang.xdm.nodes import element_text

_RAW_TEXT = ("script", "style")
"""The elements whose text HTML does not escape."""


def is_markup(text: str) -> bool:
    """Markup starts with a tag. In `<html>Dear {$name}</html>`, the name must stay text."""
    return text.lstrip().startswith("<")


def html_text(html: etree._Element) -> str:
    """The element itself is the document, unless it holds only text that is markup."""
    children = list(html.iterchildren("*"))
    if not children and is_markup(text := element_text(html)):
        return text
    if [etree.QName(child).localname for child in children] == ["html"] and not html.xpath("text()[normalize-space()]"):
        html = children[0]
    for element in html.iter("*"):
        element.tag = etree.QName(element).localname  # Or `<br/>` in the XHTML namespace would get an end tag.
        if element.tag.lower() in _RAW_TEXT and "<" in element.xpath("string()"):
            raise Rejected(f"the <{element.tag}> in the mail's <html> holds a `<`, which HTML cannot escape there")
    etree.strip_tags(html, etree.ProcessingInstruction)
    etree.cleanup_namespaces(html)
    return etree.tostring(html, method="html", encoding="unicode", doctype="<!DOCTYPE html>", with_tail=False)
