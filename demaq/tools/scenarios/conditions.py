"""The XQuery condition in `<expect test="…">`."""

from collections.abc import Iterator, Sequence

from lxml import etree
from msgspec.structs import replace

from demaq.tools.xml_format import SourceElement
from dqlang import ast, query, syntax
from dqlang.context import Evaluation
from dqlang.errors import Error, XQueryError, alternatives
from dqlang.xdm.items import effective_boolean_value
from dqlang.xdm.nodes import Document
from topology.formats.messages import Message

_VARIABLE = "messages"
_DOCUMENTS = f"${_VARIABLE} holds document nodes, as qs:queue does"


class Condition:
    """A condition is a query over `$messages`, with the prefixes of its element and the arithmetic of rules."""

    def __init__(self, source: SourceElement) -> None:
        """Raises the static errors."""
        self.text = " ".join(source.attribute("test").split())
        self._namespaces = {prefix: uri for prefix, uri in source.element.nsmap.items() if prefix}
        try:
            self._query = syntax.parse_query(source.attribute("test"), str(source.path), self._namespaces)
            self._compiled([])
        except XQueryError as error:
            raise source.error(_described(error)) from None
        if any(step.axis == "attribute" for step in self._first_steps()):
            raise source.error(f"{_DOCUMENTS}, and they have no attributes; name the root, as in $messages/*/@id")

    def holds(self, messages: Sequence[Message], now: int) -> bool:
        """The effective boolean value for these messages, at the time `now`."""
        evaluation = Evaluation(None, None, now)
        # Seqnos give the document order, and those of several tasks may be equal.
        documents = evaluation.documents([replace(message, seqno=n) for n, message in enumerate(messages, 1)])
        try:
            return effective_boolean_value(self._compiled(documents)(evaluation))
        except XQueryError as error:
            if error.code == "XPDY0002":
                error.description = f"there is no context item, trigger or history; start from ${_VARIABLE}"
            raise Error(_described(error)) from None

    def notes(self, roots: Sequence[etree._Element]) -> list[str]:
        """A note for a false condition, if it seems to skip the root elements or to lack their namespace."""
        names = {(name.namespace or "", name.localname) for name in map(etree.QName, roots)}
        for step in self._first_steps():
            test = step.test
            if not names or not isinstance(test, ast.NameTest) or step.axis not in ("child", "self"):
                continue
            is_root = any(test.uri in (None, uri) and test.local in (None, local) for uri, local in names)
            if step.axis == "self" or not is_root:
                paths = [f"${_VARIABLE}/{self._spelt(*name)}" for name in sorted(names)]
                return [f"note: {_DOCUMENTS}; these are reached by {alternatives(paths)}"]
        return []

    def _compiled(self, documents: Sequence[Document]) -> query.CompiledQuery:
        return query.compiled(self._query, None, {_VARIABLE: list(documents)}, numbers="decimal")

    def _first_steps(self) -> Iterator[ast.Step]:
        """The steps that start right at `$messages`."""
        for node in ast.walk(self._query):
            match node:
                case ast.Path(base, step) | ast.SimpleMap(base, step) | ast.Filter(base, step) if _is_messages(base):
                    while isinstance(step, ast.Path | ast.Comparison):
                        step = step.left
                    if isinstance(step, ast.Step):
                        yield step

    def _spelt(self, uri: str, local: str) -> str:
        prefixed = (f"{prefix}:{local}" for prefix, bound in self._namespaces.items() if bound == uri)
        return next(prefixed, f"Q{{{uri}}}{local}" if uri else local)


def _is_messages(expression: ast.Expr) -> bool:
    while isinstance(expression, ast.Filter):
        expression = expression.base
    return isinstance(expression, ast.VariableRef) and expression.name == ast.Name("", _VARIABLE)


def _described(error: XQueryError) -> str:
    """The error with its excerpt. Its position counts within the attribute, and so is left out."""
    return "in the test: " + error.messages[0].removeprefix(f"{error.position}: ")
