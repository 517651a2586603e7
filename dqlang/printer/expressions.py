"""Expressions, with the parentheses that precedence asks for."""

from collections.abc import Iterable

from dqlang import ast
from dqlang.printer import types
from dqlang.syntax.layout import bracketed, fits, hanging, indented, lines, quoted, verbatim, words
from dqlang.syntax.operators import PRECEDENCE
from dqlang.syntax.paths import RESERVED_FUNCTION_NAMES
from dqlang.xdm.characters import is_ncname

_SEQUENCE, _SINGLE, _OPERATION = -1, 0, 1
_UNARY, _MAP, _PATH, _STEP, _POSTFIX = range(PRECEDENCE["=>"] + 1, PRECEDENCE["=>"] + 6)
_BELOW = ast.Step("descendant-or-self", ast.KindTest("node"))
_ESCAPES = {"&": "&amp;", "<": "&lt;", "{": "{{", "}": "}}", "\r": "&#13;"}
_IN_TEXT = str.maketrans(_ESCAPES)
_IN_ATTRIBUTES = str.maketrans(_ESCAPES | {'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})

_Printed = tuple[int, str]
"""The precedence of an expression's outermost operator, and its text."""


class Printer:
    """A printer turns expressions into source text that parses to the same tree."""

    def __init__(self, *, keeps_boundary_space: bool) -> None:
        self._may_indent_content = not keeps_boundary_space

    def expression(self, node: ast.Expr, lowest: int = _SEQUENCE) -> str:
        level, text = self._operator(node) or self._control(node) or self._path(node) or (_POSTFIX, self._primary(node))
        return text if level >= lowest else bracketed("(", text, ")")

    def single(self, node: ast.Expr) -> str:
        return self.expression(node, _SINGLE)

    def enclosed(self, node: ast.Expr) -> str:
        return "{}" if node == ast.SequenceExpr() else bracketed("{", self.expression(node), "}")

    def declared_type(self, node: ast.SequenceType | None) -> str:
        return types.declared(node)

    def _list(self, opening: str, nodes: Iterable[ast.Expr], closing: str) -> str:
        return bracketed(opening, lines(map(self.single, nodes), ","), closing)

    def _operator(self, node: ast.Expr) -> _Printed | None:
        match node:
            case ast.SequenceExpr(items) if items:
                return _SEQUENCE, lines(map(self.single, items), ",")
            case ast.Logical(operator, operands):
                return self._chain(operator, operands)
            case ast.Concatenation(operands):
                return self._chain("||", operands)
            case ast.Comparison(operator, left, right):
                return self._chain(operator, (left, right))
            case ast.RangeExpr(start, end):
                return self._chain("to", (start, end))
            case ast.Arithmetic(operator, left, right) | ast.SetOperation(operator, left, right):
                level = PRECEDENCE[operator]
                return level, f"{self._operand(left, level)} {operator} {self._operand(right, level + 1)}"
            case ast.InstanceOf(operand, of) | ast.Treat(operand, of):
                keyword = "treat as" if isinstance(node, ast.Treat) else "instance of"
                return self._on_type(operand, keyword, types.sequence_type(of))
            case ast.Cast(operand, name, optional) | ast.Castable(operand, name, optional):
                keyword = "cast as" if isinstance(node, ast.Cast) else "castable as"
                return self._on_type(operand, keyword, types.name(name) + "?" * optional)
            case ast.Unary(operator, operand):
                return _UNARY, operator + self.expression(operand, _UNARY)
            case ast.SimpleMap(left, right):
                return _MAP, f"{self.expression(left, _MAP)} ! {self.expression(right, _PATH)}"
            case ast.Extension(pragmas, body):
                marks = (f"(# {types.name(pragma.name)} {verbatim(pragma.content)}#)" for pragma in pragmas)
                return _UNARY, words(*marks, bracketed("{", self.expression(body, _SINGLE), "}") if body else "{}")
        return None

    def _chain(self, operator: str, operands: Iterable[ast.Expr]) -> _Printed:
        level = PRECEDENCE[operator]
        return level, lines((self._operand(operand, level + 1) for operand in operands), f" {operator}")

    def _operand(self, node: ast.Expr, lowest: int) -> str:
        """Behind a sequence type, `+` and `*` would be read as part of the type."""
        is_open_ended = isinstance(node, ast.InstanceOf | ast.Treat) and lowest >= PRECEDENCE["+"]
        return self.expression(node, _POSTFIX if is_open_ended else lowest)

    def _on_type(self, operand: ast.Expr, keyword: str, type_text: str) -> _Printed:
        level = PRECEDENCE[keyword.split()[0]]
        return level, f"{self.expression(operand, level + 1)} {keyword} {type_text}"

    def _path(self, node: ast.Expr) -> _Printed | None:
        match node:
            case ast.Root():
                return _POSTFIX, "(/)"
            case ast.Path(ast.Path(left, below), right) if below == _BELOW:
                return _PATH, f"{self._path_start(left)}//{self.expression(right, _STEP)}"
            case ast.Path(left, right):
                return _PATH, f"{self._path_start(left)}/{self.expression(right, _STEP)}"
            case ast.Step(axis, test, predicates):
                return _STEP, _step(axis, test) + "".join(f"[{self.expression(each)}]" for each in predicates)
        return None

    def _path_start(self, node: ast.Expr) -> str:
        if isinstance(node, ast.Path) and node.right == _BELOW:  # A third slash may not follow two.
            return f"{self._path_start(node.left)}/descendant-or-self::node()"
        return "" if isinstance(node, ast.Root) else self.expression(node, _PATH)

    def _primary(self, node: ast.Expr) -> str:
        match node:
            case ast.Literal(value):
                return types.literal(value)
            case ast.VariableRef(name):
                return f"${types.name(name)}"
            case ast.ContextItem():
                return "."
            case ast.SequenceExpr():
                return "()"
            case ast.Placeholder():
                return "?"
            case ast.Filter(base, predicate):
                return f"{self.expression(base, _POSTFIX)}[{self.expression(predicate)}]"
            case ast.FunctionCall(name, arguments) if str(name) in RESERVED_FUNCTION_NAMES:
                return f"({self.expression(arguments[0], _UNARY)} => {name}{self._list('(', arguments[1:], ')')})"
            case ast.FunctionCall(name, arguments):
                return types.name(name) + self._list("(", arguments, ")")
            case ast.DynamicCall(function, arguments):
                return self.expression(function, _POSTFIX) + self._list("(", arguments, ")")
            case ast.FunctionRef(name, arity):
                return f"{types.name(name)}#{types.literal(arity)}"
            case ast.InlineFunction(parameters, returns, body, annotations):
                head = f"function({', '.join(map(types.variable, parameters))})"
                return words(types.annotations(annotations), head, types.declared(returns), self.enclosed(body))
            case ast.MapConstructor(entries):
                pairs = (f"{self.single(entry.key)} : {self.single(entry.value)}" for entry in entries)
                return bracketed("map {", lines(pairs, ","), "}")
            case ast.SquareArray(members):
                return self._list("[", members, "]")
            case ast.CurlyArray(content):
                return f"array {self.enclosed(content)}"
            case ast.Lookup(base, key):
                return f"{self.expression(base, _POSTFIX) if base else ''}?{self._key(key)}"
            case ast.Ordered(keyword, body):
                return f"{keyword} {self.enclosed(body)}"
            case ast.StringConstructor(parts):
                inner = (verbatim(part) if isinstance(part, str) else f"`{self.enclosed(part)}`" for part in parts)
                return f"``[{''.join(inner)}]``"
        return self._constructor(node)

    def _key(self, key: ast.Expr | None) -> str:
        if key is None:
            return "*"
        if isinstance(key, ast.Literal) and isinstance(key.value, str) and is_ncname(key.value):
            return key.value
        return f"({self.expression(key)})"

    def _constructor(self, node: ast.Expr) -> str:
        match node:
            case ast.DirectComment(text):
                return f"<!--{verbatim(text)}-->"
            case ast.DirectInstruction(target, text):
                return f"<?{words(target, verbatim(text))}?>"
            case ast.ComputedNode(kind, name, content):
                shown = types.name(name) if isinstance(name, ast.Name) else name and f"{{{self.expression(name)}}}"
                return words(kind, shown, self.enclosed(content))
        assert isinstance(node, ast.DirectElement), f"{type(node).__name__} is no expression"
        return self._element(node)

    def _element(self, element: ast.DirectElement) -> str:
        attributes = [
            *((f"xmlns:{found.prefix}".rstrip(":"), (found.uri,)) for found in element.namespaces),
            *((str(found.name), found.parts) for found in element.attributes),
        ]
        values = [f'{name}="{"".join(map(self._attribute_part, parts))}"' for name, parts in attributes]
        tag = hanging(f"<{element.name}", lines(values)) if values else f"<{element.name}"
        if not element.content:
            return f"{tag}/>"
        parts = [self._content_part(part) for part in element.content]
        has_text = any(isinstance(part, str) for part in element.content)
        if has_text or not self._may_indent_content or len(parts) == 1 or fits(tag + "".join(parts)):
            return f"{tag}>{''.join(parts)}</{element.name}>"
        return "\n".join([f"{tag}>", *map(indented, parts), f"</{element.name}>"])

    def _attribute_part(self, part: str | ast.Expr) -> str:
        return part.translate(_IN_ATTRIBUTES) if isinstance(part, str) else self.enclosed(part)

    def _content_part(self, part: str | ast.Enclosed | ast.Expr) -> str:
        if isinstance(part, str):
            is_boundary = not part.strip(" \t\n")
            return "".join(f"&#{ord(space)};" for space in part) if is_boundary else verbatim(part.translate(_IN_TEXT))
        return self.enclosed(part.expression) if isinstance(part, ast.Enclosed) else self.expression(part)

    def _control(self, node: ast.Expr) -> _Printed | None:
        parts = self._branching(node) or self._update(node)
        return (_SINGLE, lines(parts)) if parts else None

    def _then(self, keyword: str, node: ast.Expr) -> str:
        return hanging(keyword, self.single(node))

    def _branching(self, node: ast.Expr) -> list[str]:
        match node:
            case ast.Flwor(clauses, result):
                return [*map(self.clause, clauses), self._then("return", result)]
            case ast.Quantified(quantifier, bindings, condition):
                bound = (f"{types.variable(each.variable)} in {self.single(each.source)}" for each in bindings)
                return [f"{quantifier} {', '.join(bound)}", self._then("satisfies", condition)]
            case ast.IfExpr(branches, otherwise):
                tests = [self._then(f"if ({self.expression(each.condition)}) then", each.result) for each in branches]
                last = self.expression(otherwise, _OPERATION if isinstance(otherwise, ast.IfExpr) else _SINGLE)
                return [tests[0], *(f"else {test}" for test in tests[1:]), hanging("else", last)]
            case ast.Switch(operand, cases, default):
                heads = (words(*(f"case {self.single(value)}" for value in case.values), "return") for case in cases)
                listed = [self._then(head, case.result) for head, case in zip(heads, cases, strict=True)]
                return [f"switch ({self.expression(operand)})", *listed, self._then("default return", default)]
            case ast.Typeswitch(operand, type_cases, last_case):
                return [f"typeswitch ({self.expression(operand)})", *map(self._type_case, (*type_cases, last_case))]
            case ast.TryCatch(body, catches):
                handlers = (f"catch {' | '.join(map(types.name, c.errors))} {self.enclosed(c.result)}" for c in catches)
                return [f"try {self.enclosed(body)}", *handlers]
        return []

    def _type_case(self, case: ast.TypeCase) -> str:
        variable = case.variable and f"${types.name(case.variable)}"
        matched = " | ".join(map(types.sequence_type, case.types))
        head = words("case", variable, variable and "as", matched) if matched else words("default", variable)
        return self._then(f"{head} return", case.result)

    def clause(self, clause: ast.Clause) -> str:
        match clause:
            case ast.ForClause(variable, source, at, allowing_empty):
                head = words("for", types.variable(variable), allowing_empty and "allowing empty", _named("at", at))
                return self._then(f"{head} in", source)
            case ast.LetClause(variable, value):
                return self._then(f"let {types.variable(variable)} :=", value)
            case ast.WhereClause(condition):
                return self._then("where", condition)
            case ast.CountClause(name):
                return _named("count", name)
            case ast.GroupByClause(grouping_keys):
                return hanging("group by", lines(map(self._grouping_key, grouping_keys), ","))
            case ast.OrderByClause(keys, stable):
                return hanging(words(stable and "stable", "order by"), lines(map(self._order_key, keys), ","))
        assert isinstance(clause, ast.WindowClause)
        head = f"for {'sliding' if clause.sliding else 'tumbling'} window {types.variable(clause.variable)} in"
        end = [self._window_condition(words(clause.only_end and "only", "end"), clause.end)] if clause.end else []
        return lines([self._then(head, clause.source), self._window_condition("start", clause.start), *end])

    def _window_condition(self, keyword: str, condition: ast.WindowCondition) -> str:
        names = (("", condition.item), ("at", condition.at), ("previous", condition.previous), ("next", condition.next))
        return self._then(words(keyword, *(_named(*named) for named in names), "when"), condition.when)

    def _grouping_key(self, key: ast.GroupingKey) -> str:
        return words(types.variable(key.variable), key.value and f":= {self.single(key.value)}", _collation(key))

    def _order_key(self, key: ast.OrderKey) -> str:
        order = words(key.descending and "descending", key.empty and f"empty {key.empty}")
        return words(self.single(key.value), order, _collation(key))

    def _update(self, node: ast.Expr) -> list[str]:
        match node:
            case ast.EnqueueExpr(message, target, properties):
                queue = target.name if isinstance(target, ast.Ref) else f"{{{self.expression(target)}}}"
                if isinstance(target, ast.Ref) and not is_ncname(queue):
                    queue = f"{{{quoted(queue)}}}"
                labels = (f"with {each.name} value {self.expression(each.value, _OPERATION)}" for each in properties)
                return [self._then("enqueue message", message), f"into {queue}", *labels]
            case ast.DeleteExpr(messages):
                return [self._then("delete message", messages)]
            case ast.CreateQueueExpr(name, queue_class):
                return [f"create queue {{{self.expression(name)}}} class {queue_class.name}"]
            case ast.DestroyQueueExpr(name):
                return [f"destroy queue {{{self.expression(name)}}}"]
        return []


def _step(axis: str, test: ast.NameTest | ast.KindTest) -> str:
    if isinstance(test, ast.NameTest):
        return {"child": "", "attribute": "@"}.get(axis, f"{axis}::") + types.name(test)
    if (axis, test.kind) == ("parent", "node"):
        return ".."
    is_default_axis = axis == "child" and test.kind not in ("attribute", "schema-attribute", "namespace-node")
    return ("" if is_default_axis else f"{axis}::") + types.item_type(test)


def _named(keyword: str, variable: ast.Name | None) -> str:
    return words(keyword, f"${types.name(variable)}") if variable else ""


def _collation(key: ast.GroupingKey | ast.OrderKey) -> str:
    return "" if key.collation is None else f"collation {quoted(key.collation)}"
