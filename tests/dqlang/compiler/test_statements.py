"""Generated Python is a tree of typed statements, from which loops and captured variables follow."""

import pytest

from dqlang.compiler.python.code import Identifier, called, py
from dqlang.compiler.python.statements import Assign, Except, For, If, Increment, Return, Try
from dqlang.compiler.python.writer import Writer
from dqlang.errors import Position
from dqlang.runtime.failures import POSITIONS


def test_code_cannot_become_a_string_by_accident():
    with pytest.raises(TypeError, match="variables"):
        f"len({Writer().local()})"


def test_a_function_captures_what_it_uses_and_does_not_define():
    w = Writer()
    with w.function(3) as outer:
        items, step, _ = outer.parameters
        with w.function(1) as inner:
            total, item, error = w.variable(inner.parameters[0]), w.local(), w.local()
            with w.block(Try()), w.block(For((item, items))):
                w.add(Increment(total, py("{} * {}", item, step)))
            with w.block(Except(w.helper(TypeError), error)):
                w.add(Return(error))
            w.add(Return(total))
        w.add(Return(inner.call(py("100"))))
    assert (inner.captured, outer.captured) == ([items, step], [])
    assert w.load()(outer.name)(None, [1, 2], 10, None) == 130


def test_text_that_looks_like_a_loop_or_a_variable_is_neither():
    w = Writer()
    with w.function() as function, w.block(If(py("'for v1 in v2'"))):
        assert not w.is_in_loop
        with w.block(For((w.local(), py("()")))), w.inside(w.hole()):
            assert w.is_in_loop
    assert function.captured == []


def test_a_loop_takes_further_iterables_after_its_body_is_written():
    w = Writer()
    with w.function(2) as function:
        pairs, loop = w.variable(py("[]")), w.add(For())
        with w.inside(loop):
            w.add(Increment(pairs, py("[({}, {})]", left := w.local(), right := w.local())))
        loop.bind(left, function.parameters[0])
        function.defer(lambda: loop.bind(right, function.parameters[1]))
        w.add(Return(pairs))
    assert w.load()(function.name)(None, "ab", "cd") == [("a", "c"), ("b", "d")]


def test_a_hole_is_filled_in_its_place_and_each_line_keeps_its_position():
    w, early, late = Writer(), Position("app.dq", 1, 1), Position("app.dq", 2, 1)
    with w.function() as function:
        hole, value = w.hole(), w.local()
        with w.at(late):
            w.add(Return(called(Identifier("abs"), value)))
        with w.inside(hole), w.at(early):
            w.add(Assign(value, py("-1")))
    loaded = w.load()(function.name)
    assert (loaded(None), loaded.__globals__[POSITIONS]) == (1, [None, early, late])
