"""Converts values to Saxon's objects and back."""

from itertools import accumulate
from typing import Any

import saxonche

from dqlang.xslt.child.processor import StylesheetError
from dqlang.xslt.protocol import (
    FAILED,
    ArrayValue,
    AtomicValue,
    Failure,
    Invocation,
    MapValue,
    NamedValues,
    NodeAddress,
    NodeCopy,
    Tree,
    Value,
    Values,
)

_QNAME_TEXT = "'{' || namespace-uri-from-QName($name) || '}' || $name"
_MAP = "map:merge(for-each-pair($keys, 1 to count($keys), function($key, $n) { map { $key: $values($n) } }))"
_ARRAY = """let $ends := tokenize($ends) ! xs:integer(.)
    return array:join(for-each-pair($ends, tail($ends), function($a, $b) { [subsequence($items, $a + 1, $b - $a)] }))"""
"""The binding's own `make_map` and `make_array` crash on nested values."""
_MARKUP = "serialize($node, map {'method': 'xml', 'omit-xml-declaration': true(), 'indent': false()})"


class SaxonValues:
    """Converts the values of one invocation. Each of its trees is parsed once."""

    def __init__(self, saxon: Any, trees: list[Tree]) -> None:
        self._saxon = saxon
        self._trees = trees
        self._candidates: dict[tuple[object, ...], Any] = {}
        """The nodes that pass a test, by the number of a tree, the steps to their parent and the test."""
        self._documents: dict[int, Any] = {}
        self._kept: list[Any] = []
        """Saxon's sequences, maps and processors do not keep their Python parts alive, and crash without them."""

    def named(self, values: NamedValues) -> dict[str, Any]:
        return {name: self.sequence(value) for name, value in values.items()}

    def sequence(self, values: Values) -> Any:
        if len(values) <= 1:
            return self.item(values[0]) if values else self._saxon.empty_sequence()
        self._kept.append(sequence := saxonche.PyXdmValue(self._saxon))
        for value in values:
            sequence.add_xdm_item(self.item(value))
        return sequence

    def item(self, value: Value) -> Any:
        self._kept.append(item := self._new_item(value))
        return item

    def _new_item(self, value: Value) -> Any:
        match value:
            case AtomicValue("string", text):
                return self._string(text)
            case AtomicValue("QName", text):
                uri, _, name = text[1:].rpartition("}")
                return self._evaluate("QName($uri, $name)", uri=self._string(uri), name=self._string(name))
            case AtomicValue(type, text):
                return self._evaluate(f"xs:{type}($text)", text=self._string(text))
            case MapValue(entries):
                keys, members = [key for key, _ in entries], ArrayValue([entry for _, entry in entries])
                return self._evaluate(_MAP, keys=self.sequence([*keys]), values=self.item(members))
            case ArrayValue(members):
                items = self.sequence([item for member in members for item in member])
                ends = self._string(" ".join(map(str, accumulate(map(len, members), initial=0))))
                return self._evaluate(_ARRAY, items=items, ends=ends)
        assert isinstance(value, NodeAddress)
        return self._node(value)

    def encoded(self, sequence: Any) -> Values:
        return [] if sequence is None else [self._encoded(sequence.item_at(n)) for n in range(sequence.size)]

    def transform(self, location: str, invocation: Invocation, base_output_uri: str) -> NamedValues:
        """The serialized results of Saxon's own `fn:transform`."""
        names = {
            "initial-template": invocation.initial_template,
            "initial-mode": invocation.initial_mode,
            "initial-function": invocation.initial_function,
        }
        parameters = {
            "stylesheet-params": invocation.stylesheet_params,
            "static-params": invocation.static_params,
            "template-params": invocation.template_params,
        }
        options: NamedValues = {
            "stylesheet-location": [AtomicValue("string", location)],
            "delivery-format": [AtomicValue("string", "serialized")],
            "base-output-uri": [AtomicValue("string", base_output_uri)],
            "serialization-params": [_map("string", invocation.serialization_params)],
            **{option: [_key("QName", name)] for option, name in names.items() if name},
            **{option: [_map("QName", values)] for option, values in parameters.items() if values},
        }
        if invocation.initial_function:
            options["function-params"] = [ArrayValue(invocation.function_params)]
        elif not invocation.initial_template:
            options["initial-match-selection"] = invocation.selection or []
        if invocation.context_item:
            options["global-context-item"] = [invocation.context_item]
        results = self._encoded(self._evaluate("transform($options)", options=self.item(_map("string", options))))
        assert isinstance(results, MapValue)
        return {uri.text: values for uri, values in results.entries}

    def _node(self, address: NodeAddress) -> Any:
        node = self._document(address.tree)
        for depth, (test, position) in enumerate(address.steps):
            if (key := (address.tree, *address.steps[:depth], test)) not in self._candidates:
                self._candidates[key] = self._xpath(node=node).evaluate(f"$node/{test}", encoding="UTF-8")
            self._kept.append(node := self._candidates[key].item_at(position - 1))
        return node

    def _document(self, number: int) -> Any:
        if number not in self._documents:
            tree = self._trees[number]
            self._documents[number] = (
                self._evaluate("parse-xml-fragment($text)", text=self._string(tree.markup))
                if tree.is_fragment
                else self._saxon.parse_xml(xml_text=tree.markup, encoding="UTF-8")
            )
        return self._documents[number]

    def _encoded(self, item: Any) -> Value:
        if item.is_atomic:
            return self._encoded_atomic(item)
        if item.is_node and (kind := item.get_node_value().node_kind_str) != "namespace":
            if kind == "attribute":
                name = self._evaluate(f"let $name := node-name($node) return {_QNAME_TEXT}", node=item)
                return NodeCopy(kind, item.string_value, name.string_value)
            return NodeCopy(kind, (item if kind == "text" else self._evaluate(_MARKUP, node=item)).string_value)
        if item.is_map:
            entries = item.get_map_value()
            return MapValue([(self._encoded_atomic(key), self.encoded(entries.get(key))) for key in entries.keys()])  # noqa: SIM118
        if item.is_array:
            return ArrayValue([self.encoded(member) for member in item.get_array_value().as_list()])
        raise StylesheetError(Failure(FAILED, "a function or a namespace node cannot leave a stylesheet"))

    def _encoded_atomic(self, item: Any) -> AtomicValue:
        type = item.get_atomic_value().primitive_type_name.rpartition("}")[2]
        return AtomicValue(type, (self._evaluate(_QNAME_TEXT, name=item) if type == "QName" else item).string_value)

    def _string(self, text: str) -> Any:
        return self._saxon.make_string_value(text, encoding="UTF-8")

    def _evaluate(self, expression: str, **variables: Any) -> Any:
        """The one item that the expression gives."""
        return self._xpath(**variables).evaluate_single(expression)

    def _xpath(self, **variables: Any) -> Any:
        xpath = self._saxon.new_xpath_processor()
        for prefix in ("map", "array"):
            xpath.declare_namespace(prefix, f"http://www.w3.org/2005/xpath-functions/{prefix}")
        for name, value in variables.items():
            xpath.declare_variable(name)
            xpath.set_parameter(name, value)
        return xpath


def _key(type: str, name: str) -> AtomicValue:
    return AtomicValue(type, f"{{}}{name}" if type == "QName" and not name.startswith("{") else name)


def _map(key_type: str, values: NamedValues) -> MapValue:
    return MapValue([(_key(key_type, name), value) for name, value in values.items()])
