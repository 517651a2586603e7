"""Translates `xsl:key` to a map for each document, which is built when `key()` first needs it."""

from collections.abc import Iterator, Sequence

from dqlang import ast
from dqlang.schematron.reading import xpath1
from dqlang.schematron.reading.expressions import ExpressionTranslator, Variables, with_current
from dqlang.schematron.reading.generated import call, filled, generated_name, sequence
from dqlang.schematron.reading.instructions import InstructionTranslator
from dqlang.schematron.reading.match_patterns import matching_nodes
from dqlang.schematron.reading.sources import RuleSetElement

_ENTRIES = "for $g:node in $g:root ! $nodes for $g:value in $g:node ! data($use) return [$g:value, $g:node]"
_INDEX = """map:merge(
  for $g:entry in $entries group by $g:value := $g:entry(1) return map:entry($g:value, ($g:entry ! .(2))/.))"""
_LOOKUP = """
  let $g:root := root($g:top)
  let $g:index := $index
  let $g:wanted := data($values)
  let $g:nodes := if (count($g:wanted) = 1) then map:get($g:index, $g:wanted) else ($g:wanted ! map:get($g:index, .))/.
  return if ($g:top is $g:root) then $g:nodes else $g:nodes[ancestor-or-self::node() intersect $g:top]"""


def key_declarations(
    name: ast.Name, definitions: Sequence[RuleSetElement], expressions: ExpressionTranslator, variables: Variables
) -> Iterator[ast.Declaration]:
    """The function `name($values, $top)`, and what it needs. A tree that a rule builds is indexed for each call."""
    at = definitions[0].position

    def variable(local: str) -> ast.Variable:
        return ast.Variable(generated_name(local), position=at)

    def compared(values: ast.Expr) -> ast.Expr:
        if not expressions.is_xpath1:
            return values
        return ast.SimpleMap(values, xpath1.as_string(ast.ContextItem(position=at), expressions.helpers), position=at)

    entries = []
    for key in definitions:
        nodes = matching_nodes(expressions.text(key.required("match"), key, variables, key.position))
        if "use" in key.attributes or not key.children:
            use = with_current(expressions.attribute(key, "use", variables))
        else:
            use = InstructionTranslator(expressions).content(key.content, variables, key.position)
        entries.append(filled(_ENTRIES, key.position, nodes=nodes, use=compared(use)))
    build = generated_name(f"{name.local}-index")
    yield ast.FunctionDecl(
        build, (variable("root"),), None, filled(_INDEX, at, entries=sequence(entries, at)), position=at
    )

    validated = generated_name(f"{name.local}-document")
    yield ast.VariableDecl(validated, None, ast.ContextItem(position=at), position=at)
    index: ast.Expr = call(build, filled("$g:root", at), at=at)
    for number, document in enumerate([*(one.name for one in expressions.documents.values()), validated]):
        root, stored = ast.VariableRef(document, position=at), generated_name(f"{name.local}-index-{number}")
        yield ast.VariableDecl(stored, None, call(build, root, at=at), position=at)
        choice = "if ($g:root is $root) then $stored else $other"
        index = filled(choice, at, root=root, stored=ast.VariableRef(stored, position=at), other=index)
    lookup = filled(_LOOKUP, at, index=index, values=compared(filled("$g:values", at)))
    yield ast.FunctionDecl(name, (variable("values"), variable("top")), None, lookup, position=at)
