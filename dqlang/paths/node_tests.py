"""Applies the node test of a step to schema nodes."""

from typing import NamedTuple

from dqlang import ast
from dqlang.paths.graph import NodeKind, SchemaNode


class WantedName(NamedTuple):
    """The kind and the name that a step asks for. `None` is a wildcard, and `prefix` is as in `ast.Name`."""

    kind: NodeKind
    uri: str | None
    local: str | None
    prefix: str | None

    def __str__(self) -> str:
        if self.uri is None:
            name = f"*:{self.local}" if self.local else "*"
        else:
            name = str(ast.Name(self.uri, self.local or "*", self.prefix))
        return f"@{name}" if self.kind == "attribute" else name


def wanted_name(step: ast.Step) -> WantedName | None:
    """What a step asks for, if that is an element or an attribute. A schema says nothing of comments or white space."""
    test = step.test
    if isinstance(test, ast.NameTest):
        return WantedName("attribute" if step.axis == "attribute" else "element", test.uri, test.local, test.prefix)
    if test.kind not in ("element", "attribute"):
        return None
    kind: NodeKind = "element" if test.kind == "element" else "attribute"
    name = test.name
    return WantedName(kind, name.uri, name.local, name.prefix) if name else WantedName(kind, None, None, "")


def matching(step: ast.Step, nodes: list[SchemaNode]) -> list[SchemaNode]:
    """The nodes that may pass the step's node test."""
    if wanted := wanted_name(step):
        return [node for node in nodes if node.kind == wanted.kind and node.has_name(wanted.uri, wanted.local)]
    assert isinstance(step.test, ast.KindTest)
    if step.test.kind == "node":
        return nodes
    return [node for node in nodes if node.kind == ("document" if step.test.kind == "document-node" else "other")]
