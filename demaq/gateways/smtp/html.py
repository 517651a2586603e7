"""Serializes the `<html>` of an outgoing `<mail>`."""

from lxml import etree

from demaq.gateways.core.sink import Rejected

_RAW_TEXT = ("script", "style")
"""The elements whose text HTML does not escape."""


def html_text(html: etree._Element) -> str:
    """Without child elements, the element's text is the markup. With them, the element itself is the document."""
    children = list(html.iterchildren("*"))
    if not children:
        return str(html.xpath("string()"))
    if [etree.QName(child).localname for child in children] == ["html"] and not html.xpath("text()[normalize-space()]"):
        html = children[0]
    for element in html.iter("*"):
        element.tag = etree.QName(element).localname  # Or `<br/>` in the XHTML namespace would get an end tag.
        if element.tag.lower() in _RAW_TEXT and "<" in element.xpath("string()"):
            raise Rejected(f"the <{element.tag}> in the mail's <html> holds a `<`, which HTML cannot escape there")
    etree.strip_tags(html, etree.ProcessingInstruction)
    etree.cleanup_namespaces(html)
    return etree.tostring(html, method="html", encoding="unicode", doctype="<!DOCTYPE html>", with_tail=False)
