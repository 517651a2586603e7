"""Functions on nodes (Functions and Operators 3.1, 2, 10.2 and 13)."""

import functools
import hashlib
import itertools
from collections import Counter
from collections.abc import Sequence

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.functions.registry import NAMESPACES, function
from dqlang.functions.traits import Dependency
from dqlang.functions.uris import resolve
from dqlang.xdm import axes, nodes, order, trees
from dqlang.xdm.atomic import AnyURI, QName
from dqlang.xdm.axes import ANY_NODE, NodeTest
from dqlang.xdm.markup import tag_name
from dqlang.xdm.nodes import XML, Attribute, Document, Element, Namespace, Node, ProcessingInstruction

_FN = f"Q{{{NAMESPACES['fn']}}}"
_FEW_SIBLINGS = 256


@function("fn:node-name", "node()?", returns="xs:QName?", context="item")
def node_name(node: Node | None) -> QName | None:
    return None if node is None else nodes.node_name(node)


@function("fn:name", "node()?", returns="xs:string", context="item")
def name(node: Node | None) -> str:
    return tag_name(node) if type(node) is Element else str(node_name(node) or "")


@function("fn:local-name", "node()?", returns="xs:string", context="item")
def local_name(node: Node | None) -> str:
    if type(node) is Element:
        return nodes.split_tag(node.tag)[1]
    found = node_name(node)
    return found.local if found else ""


@function("fn:namespace-uri", "node()?", returns="xs:anyURI", context="item")
def namespace_uri(node: Node | None) -> AnyURI:
    found = node_name(node)
    return AnyURI(found.uri if found else "")


@function("fn:nilled", "node()?", returns="xs:boolean?", context="item")
def nilled(node: Node | None) -> bool | None:
    """Only validation makes an element nilled, and nodes stay untyped."""
    return False if type(node) is Element else None


@function("fn:root", "node()?", returns="node()?", context="item")
def root(node: Node | None) -> Node | None:
    return None if node is None else nodes.root(node)


@function("fn:has-children", "node()?", returns="xs:boolean", context="item")
def has_children(node: Node | None) -> bool:
    return node is not None and next(nodes.children(node), None) is not None


@function("fn:in-scope-prefixes", "element()", returns="xs:string*")
def in_scope_prefixes(element: Element) -> list[str]:
    return [*nodes.in_scope_namespaces(element), "xml"]


@function("fn:namespace-uri-for-prefix", "xs:string?", "element()", returns="xs:anyURI?")
def namespace_uri_for_prefix(prefix: str | None, element: Element) -> AnyURI | None:
    uri = XML if prefix == "xml" else nodes.in_scope_namespaces(element).get(prefix or "")
    return None if uri is None else AnyURI(uri)


def _inherited(node: Node, local: str) -> list[str]:
    """The values of an `xml:` attribute on the node and its ancestors, nearest first."""
    lineage = axes.ancestor_or_self(node, ANY_NODE)
    values = (above.get(f"{{{XML}}}{local}") for above in lineage if type(above) is Element)
    return [value for value in values if value is not None]


@function("fn:lang", "xs:string?", "node()", returns="xs:boolean", context="item")
def lang(wanted: str | None, node: Node) -> bool:
    languages = _inherited(node, "lang")
    return bool(languages) and f"{languages[0].casefold()}-".startswith(f"{(wanted or '').casefold()}-")


@function("fn:base-uri", "node()?", returns="xs:anyURI?", context="item", depends=Dependency.BASE_URI)
def base_uri(node: Node | None) -> AnyURI | None:
    top = None if node is None or isinstance(node, Namespace) else nodes.tree_root(node)
    if node is None or top is None:
        return None
    base = trees.base_uri(top)
    for reference in reversed(_inherited(node, "base")):
        base = _rebased(reference, base or "")
    return None if base is None else AnyURI(base)


def _rebased(reference: str, base: str) -> str:
    try:
        return resolve(reference, base)
    except XQueryError:  # The base is relative itself, or one of the two is no URI.
        return reference if reference.startswith("/") else base[: base.rfind("/") + 1] + reference


@function("fn:document-uri", "node()?", returns="xs:anyURI?", context="item")
def document_uri(_node: Node | None) -> None:
    """No document is ever read from a URI."""


@function("fn:generate-id", "node()?", returns="xs:string", context="item", depends=Dependency.NODE_IDENTITY)
def generate_id(evaluation: Evaluation, node: Node | None) -> str:
    """A node of a message has the same id in every rule and on every replay."""
    if node is None:
        return ""
    rank, *steps = order.place_of(node)
    message = evaluation.message_of(node)
    evaluation.identified_nodes += message is None
    identity = repr((rank if message is None else message.id, steps))
    return f"n{hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()}"


@function("fn:innermost", "node()*", returns="node()*")
def innermost(candidates: Sequence[Node]) -> list[Node]:
    ancestors: set[Node] = set()
    for node in candidates:
        ancestors.update(list(itertools.takewhile(lambda above: above not in ancestors, axes.ancestor(node, ANY_NODE))))
    return order.difference(candidates, ancestors)


@function("fn:outermost", "node()*", returns="node()*")
def outermost(candidates: Sequence[Node]) -> list[Node]:
    given = set(candidates)
    return order.document_order(node for node in candidates if given.isdisjoint(axes.ancestor(node, ANY_NODE)))


@function("fn:path", "node()?", returns="xs:string?", context="item")
def path(node: Node | None) -> str | None:
    if node is None:
        return None
    *below, top = axes.ancestor_or_self(node, ANY_NODE)
    steps = "".join(f"/{_step(step)}" for step in reversed(below))
    return steps or "/" if isinstance(top, Document) else f"{_FN}root(){steps}"


def _step(node: Node) -> str:
    if isinstance(node, Attribute):
        return f"@Q{node.key}" if node.name.uri else f"@{node.key}"
    return f"{_node_test(node)}[{_position(node)}]"


def _node_test(node: Node) -> str:
    if type(node) is Element:
        return "Q{{{}}}{}".format(*nodes.split_tag(node.tag))
    return f"{nodes.kind(node)}({node.target if isinstance(node, ProcessingInstruction) else ''})"


def _position(node: Node) -> int:
    """The node's place among the siblings that pass its node test."""
    found = nodes.node_name(node)
    test = NodeTest(nodes.kind(node), found.uri if found else None, found.local if found else None)
    before = sum(1 for _ in itertools.islice(axes.preceding_sibling(node, test), _FEW_SIBLINGS))
    return before + 1 if before < _FEW_SIBLINGS else _positions(nodes.parent(node))[node]


@functools.lru_cache(maxsize=4)
def _positions(parent: Node) -> dict[Node, int]:
    """The position of each child, cached so that the paths of all children of a wide element take linear time."""
    seen: Counter[str] = Counter()
    positions: dict[Node, int] = {}
    for child in nodes.children(parent):
        test = _node_test(child)
        seen[test] += 1
        positions[child] = seen[test]
    return positions
