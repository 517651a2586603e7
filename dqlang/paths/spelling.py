"""Writes the names of schema nodes as a path at one place of the source must write them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count

from dqlang import ast
from dqlang.paths.graph import SchemaNode


class PrefixScope:
    """A prefix scope holds the namespace declarations of a file and of the constructors around a step."""

    def __init__(self, prolog: Iterable[ast.Declaration], constructors: Sequence[ast.NamespaceAttribute]) -> None:
        self.bindings = {**ast.PREDECLARED_NAMESPACES, "": ""}
        """The namespace of each prefix. The empty prefix has the default element namespace."""
        for declaration in prolog:
            match declaration:
                case ast.NamespaceDecl(prefix, uri):
                    self.bindings[prefix] = uri
                case ast.DefaultNamespaceDecl("element", uri):
                    self.bindings[""] = uri
        self.prolog_default = self.bindings[""]
        self.bindings |= {attribute.prefix: attribute.uri for attribute in constructors}

    @property
    def default(self) -> str:
        return self.bindings[""]

    def question(self, nodes: Sequence[SchemaNode], start: str = "") -> str:
        """Offers the path through the nodes, with the declarations that it needs."""
        added: dict[str, str] = {}
        path = start + "/".join(self.step(node, added) for node in nodes)
        declarations = " ".join(f'declare namespace {prefix} = "{uri}";' for prefix, uri in added.items())
        return f"did you mean {path}?" + (f" That needs `{declarations}`" if added else "")

    def step(self, node: SchemaNode, added: dict[str, str] | None = None) -> str:
        """The step for a node. A namespace that has no prefix gets one in `added`, or is left out without that."""
        mark, unprefixed = ("@", "") if node.kind == "attribute" else ("", self.default)
        if node.uri == unprefixed:
            return mark + node.local
        if not node.uri:
            return f"Q{{}}{node.local}"
        known = self.bindings | (added or {})
        prefix = next((prefix for prefix, uri in known.items() if prefix and uri == node.uri), None)
        if prefix is None and added is not None:
            added[prefix := _unused_prefix(node, known)] = node.uri
        return f"{mark}{prefix or '*'}:{node.local}"


def _unused_prefix(node: SchemaNode, known: Mapping[str, str]) -> str:
    candidates = chain([node.graph.prefixes.get(node.uri, "ns")], (f"ns{number}" for number in count(2)))
    return next(prefix for prefix in candidates if prefix not in known)
