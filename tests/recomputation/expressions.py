"""Random expressions of a given type, each as XQuery text and as a Python function of its variables."""

import math
import operator
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from tests.recomputation.values import DOMAINS, NUMBERS, Failure, promoted, text_of

GLOBAL = "k"
"""An external integer variable."""
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class Expression(NamedTuple):
    text: str
    evaluate: Callable


def variable(name):
    return Expression(f"${name}", operator.itemgetter(name))


def literal(value, type_name):
    text = {"integer": str(value), "string": f'"{value}"'}.get(type_name, f'xs:{type_name}("{text_of(value)}")')
    return Expression(text, lambda _: value)


def _strict(template, function, *operands):
    """An operation that is empty if an operand is."""

    def evaluate(bound):
        values = [operand.evaluate(bound) for operand in operands]
        try:
            return None if any(value is None for value in values) else function(*values)
        except (ArithmeticError, ValueError) as error:
            raise Failure from error

    return Expression(template.format(*(operand.text for operand in operands)), evaluate)


def _on_numbers(function):
    return lambda left, right: function(*promoted(left, right))


def _remainder(left, right):
    return int(math.fmod(left, right))


class Expressions:
    """Makes expressions over variables, which are given with their types."""

    def __init__(self, random, types):
        self._random = random
        self.types = dict(types)

    def leaf(self, type_name):
        names = [name for name, found in self.types.items() if found == type_name]
        if names and self._random.random() < 0.85:
            return variable(self._random.choice(names))
        if type_name == "integer" and self._random.random() < 0.4:
            return Expression(f"(${GLOBAL})", operator.itemgetter(GLOBAL))
        return literal(self._random.choice(DOMAINS[type_name]), type_name)

    def bounded(self, type_name):
        """An expression that has few values however often it is applied, so that a recursion ends."""
        if type_name == "integer" and self._random.random() < 0.3:
            return _strict("({} + 1) mod 4", lambda value: _remainder(value + 1, 4), self.leaf(type_name))
        return self.leaf(type_name)

    def any(self, type_name):
        """An expression that may be empty, and may fail."""
        own = getattr(self, f"_{type_name}", list)()
        first, second = self.leaf(type_name), self.leaf(type_name)
        test = self.condition()
        general = [
            Expression(
                f"({first.text}, {second.text})[1]",
                lambda bound: second.evaluate(bound) if first.evaluate(bound) is None else first.evaluate(bound),
            ),
            Expression(
                f"if ({test.text}) then {first.text} else ()",
                lambda bound: first.evaluate(bound) if test.evaluate(bound) else None,
            ),
        ]
        return self._random.choice([*own, *general])

    def condition(self):
        type_name = self._random.choice([*self.types.values(), "integer"])
        left = self.leaf(type_name)
        if self._random.random() < 0.15:
            return Expression(f"exists({left.text})", lambda bound: left.evaluate(bound) is not None)
        right, name = self.leaf(self.comparable(type_name)), self._random.choice([*_COMPARISONS, "ne", "le", "ge"])
        return _strict(f"{{}} {name} {{}}", _on_numbers(getattr(operator, name)), left, right)

    def equation(self):
        type_name = self._random.choice([*self.types.values(), "integer"])
        left, right = self.leaf(type_name), self._random.choice([self.leaf, self.any])(type_name)
        return _strict("{} eq ({})", operator.eq, left, right)

    def failing_condition(self):
        return _strict("6 idiv {} ge 2", lambda value: int(6 / value) >= 2, self.leaf("integer"))

    def comparable(self, type_name):
        return self._random.choice(NUMBERS) if type_name in NUMBERS and self._random.random() < 0.3 else type_name

    def _arithmetic(self, type_name):
        left, right = self.leaf(type_name), self.leaf(self._random.choice(NUMBERS[: NUMBERS.index(type_name) + 1]))
        functions = {"+": operator.add, "-": operator.sub, "*": operator.mul}
        return [
            _strict(f"{{}} {sign} {{}}", _on_numbers(function), left, right) for sign, function in functions.items()
        ]

    def _integer(self):
        left, right = self.leaf("integer"), self.leaf("integer")
        return [
            *self._arithmetic("integer"),
            _strict("{} idiv {}", lambda a, b: int(a / b), left, right),
            _strict("{} mod {}", _remainder, left, right),
            _strict("xs:integer({})", int, self.leaf("string")),
        ]

    def _decimal(self):
        return [*self._arithmetic("decimal"), _strict("{} div 2", lambda a: Decimal(a) / 2, self.leaf("integer"))]

    def _double(self):
        return self._arithmetic("double")

    def _string(self):
        operand = self.leaf("string")
        return [
            Expression(f"upper-case({operand.text})", lambda bound: (operand.evaluate(bound) or "").upper()),
            _strict("xs:string({})", str, self.leaf("integer")),
        ]

    def _boolean(self):
        return [self.condition(), self.failing_condition()]

    def _date(self):
        return [_strict('{} + xs:dayTimeDuration("P1D")', lambda day: day + timedelta(days=1), self.leaf("date"))]

    def _dateTime(self):
        return [_strict("{} + {}", operator.add, self.leaf("dateTime"), self.leaf("dayTimeDuration"))]

    def _dayTimeDuration(self):
        return [_strict("{} - {}", operator.sub, self.leaf("date"), self.leaf("date"))]
