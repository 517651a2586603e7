"""Exclusive XML Canonicalization 1.0, without comments.

libxml2's own refuses a namespace that is a relative URI, which messages may have.
"""

from collections.abc import Iterator, Mapping

from dqlang.xdm import markup, nodes
from dqlang.xdm.nodes import Document, Element, Node, ProcessingInstruction, Text


def canonical_xml(node: Document | Element) -> str:
    """The same text for all spellings of a node, whatever namespaces are declared around it."""
    if isinstance(node, Document):
        top = ("".join(_pieces(child, {})) for child in nodes.children(node))
        return ("" if node.element is None else "\n").join(filter(None, top))
    return markup.joined(_pieces(node, {}))


def _pieces(root: Node, declared: Mapping[str, str]) -> Iterator[str]:
    pending: list[tuple[Node | str, Mapping[str, str]]] = [(root, declared)]
    while pending:
        node, declared = pending.pop()
        if isinstance(node, str):
            yield node
        elif isinstance(node, Text):
            yield markup.escape_text(node.value)
        elif isinstance(node, ProcessingInstruction):
            yield f"<?{node.target}{' ' if node.text else ''}{node.text or ''}?>"
        elif type(node) is Element:
            tag, declared = _start_tag(node, declared)
            yield tag
            pending.append((f"</{markup.tag_name(node)}>", declared))
            pending += [(child, declared) for child in nodes.children(node)][::-1]


def _start_tag(element: Element, declared: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
    """The tag declares only the prefixes that its names use. It is returned with the declarations then in force."""
    attributes = sorted(nodes.attributes(element), key=lambda attribute: nodes.split_tag(attribute.key))
    used = {attribute.name.prefix: attribute.name.uri for attribute in attributes if attribute.name.uri}
    used[element.prefix or ""] = nodes.split_tag(element.tag)[0]
    new = {prefix: uri for prefix, uri in sorted(used.items()) if prefix != "xml" and declared.get(prefix, "") != uri}
    pairs = [(f"xmlns:{prefix}" if prefix else "xmlns", uri) for prefix, uri in new.items()]
    pairs += [(str(attribute.name), attribute.value) for attribute in attributes]
    written = "".join(f' {name}="{markup.escape_attribute(value).replace("&gt;", ">")}"' for name, value in pairs)
    return f"<{markup.tag_name(element)}{written}>", {**declared, **new} if new else declared
