"""Resolves types and node tests, as they are written, to their run-time form. An unknown name raises its error."""

from dqlang import ast
from dqlang.errors import XQueryError, suggestion
from dqlang.runtime.casts import ABSTRACT
from dqlang.xdm import sequence_types as declared
from dqlang.xdm.atomic import ANY_ATOMIC, ATOMIC_TYPES, QName, SimpleType
from dqlang.xdm.casting import LIST_TYPES
from dqlang.xdm.nodes import KINDS

_NOT_ATOMIC = ("anyType", "anySimpleType", "untyped", *LIST_TYPES)
_KINDS = {str(kind): kind for kind in KINDS.values()}


def qname(name: ast.Name) -> QName:
    return QName(name.uri, name.local, name.prefix or "")


def sequence_type(written: ast.SequenceType | None) -> declared.ValueType:
    if written is None:
        return declared.ANYTHING
    return declared.ValueType(item_type(written.item) if written.item else None, written.occurrence)


def item_type(written: ast.ItemType) -> declared.ItemType:
    match written:
        case ast.AtomicType(name):
            return atomic_type(name)
        case ast.KindTest():
            return node_type(written)
        case ast.MapTest(key, value):
            return declared.MapType(
                atomic_type(key.name) if key else ANY_ATOMIC, sequence_type(value) if value else None
            )
        case ast.ArrayTest(member):
            return declared.ArrayType(sequence_type(member) if member else None)
        case ast.FunctionTest(parameters, returns):
            if parameters is None:
                return declared.FunctionType()
            return declared.FunctionType(tuple(map(sequence_type, parameters)), sequence_type(returns))
    return declared.ANY_ITEM


def atomic_type(name: ast.Name, code: str = "XPST0051") -> SimpleType:
    if name.uri != ast.XS or name.local not in ATOMIC_TYPES:
        known = [f"xs:{local}" for local in ATOMIC_TYPES]
        raise XQueryError(code, f"there is no atomic type {name}{suggestion(str(name), known)}", name.position)
    return ATOMIC_TYPES[name.local]


def cast_type(name: ast.Name) -> tuple[SimpleType, bool]:
    """Returns the target of a cast, and whether that is a list. For a list, the target is the type of its items."""
    if name.uri == ast.XS and name.local in ABSTRACT:
        raise XQueryError("XPST0080", f"nothing can be cast to {name}", name.position)
    if name.uri == ast.XS and name.local in LIST_TYPES:
        return LIST_TYPES[name.local], True
    return atomic_type(name, "XQST0052"), False


def node_type(test: ast.KindTest) -> declared.NodeType:
    if test.kind.startswith("schema-"):
        raise XQueryError("XPST0008", f"no schema declares {test.name}: nodes stay untyped", test.position)
    annotation = test.type_name
    if annotation and not (annotation.uri == ast.XS and annotation.local in _NOT_ATOMIC):
        atomic_type(annotation, "XPST0008")
    return declared.NodeType(
        _KINDS.get(test.kind),
        qname(test.name) if test.name else None,
        annotation.local if annotation else None,
        node_type(test.element) if test.element else None,
    )
