"""Parses `$filter` and `$orderby` by precedence climbing, and checks their types on the way."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from demaq.gateways.odata.expressions import arithmetic, conditions, functions, literals
from demaq.gateways.odata.expressions.terms import MAX_DEPTH, FilterTerm, property_term, too_deep
from demaq.gateways.odata.protocol.errors import bad_query, not_supported, quoted
from demaq.gateways.odata.protocol.model import EntitySet
from demaq.gateways.web.refusals import Refusal

_NAME_CHARACTER = r"[^\x00-,/:-@\[-^`{-\x7f]"
_PATTERNS = {
    "name": rf"(?![-.0-9])[$@]?{_NAME_CHARACTER}++(?!')",
    **{kind: f"{pattern}(?!{_NAME_CHARACTER})" for kind, pattern in literals.PATTERNS.items()},
    "sign": r"[-(),]",
    "other": r"[^ \t\r\n+]",
}
_SPACE = " \t\r\n+"
"""A form writes a space as `+`, and the `+` of a number says nothing."""
_TOKEN = re.compile(f"[{_SPACE}]*+(?:{'|'.join(f'(?P<{kind}>{pattern})' for kind, pattern in _PATTERNS.items())})")
_END = "end"
_LEVELS = (["or"], ["and"], ["eq", "ne"], ["lt", "le", "gt", "ge"], ["add", "sub"], ["mul", "div", "divby", "mod"])
_PRECEDENCES = {name: level for level, names in enumerate(_LEVELS, 1) for name in names}
_LAST_JUNCTION, _LAST_COMPARISON = _PRECEDENCES["and"], _PRECEDENCES["ge"]


class OrderItem(NamedTuple):
    """An order item is one of the expressions of `$orderby`."""

    term: FilterTerm
    is_descending: bool


class FilterParser:
    """Reads the text of one query option. Its methods raise `Refusal`."""

    __slots__ = ("_aliases", "_depth", "_entities", "_kind", "_match", "_now", "_option", "_source", "_text")

    def __init__(self, option: str, source: str, entities: EntitySet, aliases: Mapping[str, str], now: int) -> None:
        """`aliases` has the text of each `@name`, and `now` is the value of `now()` in microseconds."""
        self._option = option
        self._source = source
        self._entities = entities
        self._aliases = aliases
        self._now = now
        self._depth = 0
        self._read_token(0)

    def condition(self) -> FilterTerm:
        term = self._expression(1)
        self._expect_end()
        return conditions.condition(self._option, term)

    def order(self) -> list[OrderItem]:
        items: list[OrderItem] = []
        while not items or self._take(","):
            term = self._expression(1)
            items.append(OrderItem(term, not self._take("asc") and self._take("desc")))
        self._expect_end()
        return items

    def _expression(self, lowest: int) -> FilterTerm:
        """An expression whose operators have at least this precedence."""
        left = self._operand()
        while (level := _PRECEDENCES.get(name := self._text.lower(), 0)) >= lowest:
            self._advance()
            right = self._expression(level + 1)
            if level > _LAST_COMPARISON:
                left = arithmetic.calculation(name, left, right)
            elif level > _LAST_JUNCTION:
                left = conditions.comparison(name, left, right)
            else:
                terms = [left, right]
                while self._take(name):
                    terms.append(self._expression(level + 1))
                left = conditions.junction(name, terms)
        return left

    def _operand(self) -> FilterTerm:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep()
        term = self._primary()
        if self._kind == "name":
            if self._take("in"):
                term = conditions.membership(term, self._list())
            elif self._take("has"):
                raise not_supported("the operator has")
        self._depth -= 1
        return term

    def _primary(self) -> FilterTerm:
        kind, text = self._kind, self._text
        if kind in literals.PATTERNS:
            self._advance()
            return literals.literal(kind, text)
        if kind == "name":
            self._advance()
            return self._named(text)
        if self._take("-"):
            return arithmetic.opposite(self._operand())
        self._expect("(", "a value")
        term = self._expression(1)
        self._expect(")", "an operator or )")
        return term

    def _named(self, name: str) -> FilterTerm:
        position = self._entities.positions.get(name)
        if position is not None and self._entities.property_names[position] == name and self._text != "(":
            return property_term(self._entities, position)
        if (lower := name.lower()) == "not":
            return conditions.negation(self._operand())
        if self._text == "(":
            functions.require_function(lower)
            return functions.call(lower, self._list(), self._now)
        if name[0] == "@":
            return self._alias(name)
        if name in ("$it", "$this", "$root"):
            raise not_supported(name)
        named = literals.NAMED.get(name) or literals.NAMED.get(lower)
        return named or property_term(self._entities, self._entities.position(name))

    def _alias(self, name: str) -> FilterTerm:
        """An alias that has no value is null."""
        match = _TOKEN.fullmatch(text := self._aliases.get(name, "null").strip())
        if match and (kind := match.lastgroup) in literals.PATTERNS:
            return literals.literal(kind, match[kind])
        if text not in literals.NAMED:
            raise not_supported(f"the alias {quoted(name)}, which is not a literal,")
        return literals.NAMED[text]

    def _list(self) -> list[FilterTerm]:
        if self._text == "[" or self._text.startswith("@"):
            raise not_supported("a list without parentheses")
        self._expect("(", "a list in parentheses")
        if self._take(")"):
            return []
        terms = [self._expression(1)]
        while self._take(","):
            terms.append(self._expression(1))
        self._expect(")", "a comma or )")
        return terms

    def _take(self, text: str) -> bool:
        if is_next := self._text.lower() == text:
            self._advance()
        return is_next

    def _expect(self, text: str, wanted: str) -> None:
        if not self._take(text):
            raise self._unexpected(wanted)

    def _expect_end(self) -> None:
        if self._kind != _END:
            raise self._unexpected("an operator or the end")

    def _unexpected(self, wanted: str) -> Refusal:
        if self._match is None:
            return bad_query(f"{self._option} ends where it needs {wanted}")
        start = self._match.start(self._kind)
        return bad_query(f"{self._option} needs {wanted} at character {start + 1}, not {quoted(self._source[start:])}")

    def _advance(self) -> None:
        assert self._match
        self._read_token(self._match.end())

    def _read_token(self, start: int) -> None:
        self._match = match = _TOKEN.match(self._source, start)
        self._kind: str = (match and match.lastgroup) or _END
        self._text: str = match[self._kind] if match else ""
