"""The properties of a tree that the data model has and lxml lacks: its shape, its rank among trees and its base URI.

The three stand in the URL of the lxml document, so that they live exactly as long as the tree. A tree without such a
label is an ordinary parsed document.
"""

import itertools
from typing import Literal, TypeAlias

from lxml import etree

Shape: TypeAlias = Literal["d", "f", "p"]

DOCUMENT: Shape = "d"
"""A document node stands above lxml's root element."""
FRAGMENT: Shape = "f"
"""lxml's root element, named `HOLDER`, stands for a document node, which may so have any children."""
PARENTLESS: Shape = "p"
"""The nodes at the top of the tree have no parent."""

HOLDER = "document-node"

_MARK = "dqlang "
# Messages come first, by their seqnos, then other parsed documents, then constructed trees. A trigger that gets its
# seqno late so keeps its place before everything constructed.
_parsed_ranks = itertools.count(2**63)
_ranks = itertools.count(2**64)


def next_rank() -> int:
    """A place in document order behind every tree so far."""
    return next(_ranks)


def label(root: etree._Element, shape: Shape, base_uri: str | None = None) -> None:
    root.getroottree().docinfo.URL = f"{_MARK}{shape} {next(_ranks)} {base_uri or ''}"


def label_message(root: etree._Element, seqno: int) -> None:
    """Places a parsed document in history order."""
    root.getroottree().docinfo.URL = f"{_MARK}{DOCUMENT} {seqno} "


def _label(node: etree._Element) -> list[str] | None:
    url = node.getroottree().docinfo.URL
    return url.split(" ", 3) if url and url.startswith(_MARK) else None


def shape(node: etree._Element) -> str:
    fields = _label(node)
    return fields[1] if fields else DOCUMENT


def base_uri(node: etree._Element) -> str | None:
    fields = _label(node)
    return (fields[3] or None) if fields else None


def rank(node: etree._Element) -> int:
    """The place of the node's tree in document order. A tree that has none yet gets it now."""
    fields = _label(node)
    if fields is None:
        label_message(node, next(_parsed_ranks))
        return rank(node)
    return int(fields[2])


def is_holder(element: etree._Element) -> bool:
    return element.tag == HOLDER and element.getparent() is None and shape(element) == FRAGMENT
