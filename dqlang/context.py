"""The static and the dynamic context, as far as functions see them (XQuery 3.1, 2.1)."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar, overload

from lxml import etree

from dqlang import host
from dqlang.errors import XQueryError
from dqlang.files.loaded import LoadedFiles
from dqlang.limits import out_of_time
from dqlang.limits.time_limit import CpuBudget
from dqlang.tables.schema import Column
from dqlang.xdm import documents
from dqlang.xdm.atomic import ATOMIC_TYPES, EXACT_NUMERIC, QName, SimpleType
from dqlang.xdm.casting import NumberParser, parse_double, parse_exact
from dqlang.xdm.collations import CODEPOINT, CODEPOINT_URI, Collation, collation
from dqlang.xdm.items import Function, Item
from dqlang.xdm.nodes import Document, Node, tree_root
from dqlang.xdm.sequence_types import FunctionType, ValueType
from dqlang.xdm.shapes import Content
from dqlang.xdm.trees import label_message

UntypedNumbers = Literal["decimal", "double"]
"""The type in which untyped text that is written as a decimal computes. The standard's is xs:double."""
TableColumns = Mapping[str, tuple[Column, ...]]
"""The columns of each relation and view."""
_Value = TypeVar("_Value")


class Focus(NamedTuple):
    """The focus at run time: the context item, its position and the context size."""

    item: Item
    position: int
    size: int


FunctionFinder = Callable[["Evaluation", "StaticContext", Focus | None, QName, int], Function | None]


@dataclass(frozen=True, slots=True)
class StaticContext:
    """The static context holds the settings that apply at the place of a function call."""

    namespaces: Mapping[str, str] = field(default_factory=dict)
    """By prefix; the default element namespace stands under the empty prefix."""
    base_uri: str | None = None
    default_collation: str = CODEPOINT_URI
    decimal_formats: Mapping[tuple[str, str] | None, Mapping[str, str]] = field(default_factory=dict)
    """The properties that each format declares, by namespace and local name; the unnamed format under `None`."""
    find_function: FunctionFinder | None = None
    """The built-in, constructor or declared function of a name and arity, for `fn:function-lookup`."""
    untyped_numbers: UntypedNumbers = "double"
    tables: TableColumns = field(default_factory=dict)
    files: LoadedFiles = field(default_factory=LoadedFiles)

    @property
    def parse_number(self) -> NumberParser:
        """Makes a number of an untyped value."""
        return parse_exact if self.untyped_numbers == "decimal" else parse_double

    def cast_target(self, type: SimpleType) -> SimpleType:
        """The type as values are cast to it here."""
        return EXACT_NUMERIC if self.untyped_numbers == "decimal" and type is ATOMIC_TYPES["numeric"] else type

    def conversion_target(self, type: ValueType) -> ValueType:
        """The type as arguments and results are converted to it here."""
        match type.item:
            case SimpleType() as atomic:
                return ValueType(self.cast_target(atomic), type.occurrence)
            case FunctionType(tuple(parameters), ValueType() as result):
                signature = FunctionType(tuple(map(self.conversion_target, parameters)), self.conversion_target(result))
                return ValueType(signature, type.occurrence)
        return type

    def collation(self, uri: str | None = None) -> Collation:
        """The collation that a function's argument names, or else the default one."""
        if uri is None:
            uri = self.default_collation
        return CODEPOINT if uri == CODEPOINT_URI else collation(uri, self.base_uri)


class Evaluation:
    """An evaluation holds what the rules of one trigger share: the snapshot, the clock, and the parsed messages."""

    budget = CpuBudget(math.inf)
    """The time of the running rule, or of the one that ran last."""
    output_bytes = 0
    """What the updates of the trigger's rules count so far."""
    depth = 0
    identified_nodes = 0
    """How often `fn:generate-id` has been called for a node that is part of no message."""
    slicing: str | None = None
    """The target of the running rule, if that is a slicing."""
    variables: dict[object, object] | None = None
    """The global variables and the loop invariants that the running rule has evaluated."""
    json: Sequence[Item] | None = None
    """What `qs:json()` gives, once a rule has asked for it."""
    tables: host.HostTables | None = None
    """What `qs:rows` reads. The engine sets it for the rules that need it."""
    suffix: Sequence[host.HostMessage] | None = None
    """What `qs:history` gives, while a `require` condition runs."""
    suffix_states: dict[object, tuple[int, object]]
    """For a summary of `qs:history`, how many messages it has taken in, and its state."""
    _roots: dict[int, etree._Element] | None = None
    """By seqno. Like the other attributes, it is not made until it is needed."""
    _holders: dict[etree._Element | None, host.HostMessage]

    def __init__(
        self,
        message: host.HostMessage | None,
        history: host.HostHistory | None,
        now: int,
        content: Content | None = None,
    ) -> None:
        self.message = message
        self.history = history
        self.now = now
        """In microseconds since 1970."""
        self.content = content
        """The trigger, if it has been read."""

    def check_time(self) -> None:
        if self.budget.is_spent:
            raise out_of_time()

    def trigger(self) -> host.HostMessage:
        if self.message is None:
            raise XQueryError("XPDY0002", "there is no message here: the expression is not part of a rule")
        return self.message

    def root(self) -> etree._Element:
        """The trigger's root element."""
        content = self.content
        if isinstance(content, etree._Element):
            return content
        if content is not None:
            content.shape.reader.note_waste()
        root = self.content = documents.parse(self.trigger().body)
        return root

    def document(self) -> Document:
        """The trigger's document node."""
        return Document(self.root())

    def root_of(self, message: host.HostMessage) -> etree._Element:
        """The root element of any message, parsed on first use."""
        if self._roots is None:
            # Alone, the trigger needs no place in history order, and most rules read no other message.
            self._roots, self._holders = {}, {}
            if self.message is not None:
                self._roots[self.message.seqno] = self._placed(self.message, self.root())
        root = self._roots.get(message.seqno)
        if root is None:
            self.check_time()
            root = self._roots[message.seqno] = self._placed(message, documents.parse(message.body))
        return root

    def _placed(self, message: host.HostMessage, root: etree._Element) -> etree._Element:
        label_message(root, message.seqno)
        self._holders[root] = message
        return root

    def known_root(self, message: host.HostMessage) -> etree._Element | None:
        return self._roots.get(message.seqno) if self._roots else None

    def roots(self, messages: Sequence[host.HostMessage]) -> Sequence[etree._Element]:
        return Parsed(self.root_of, messages)

    def documents(self, messages: Sequence[host.HostMessage]) -> Sequence[Document]:
        return Parsed(lambda message: Document(self.root_of(message)), messages)

    def message_of(self, node: Node) -> host.HostMessage | None:
        """The message that holds a node."""
        root = tree_root(node)
        if root is not None and root is self.content:
            return self.message
        return self._holders.get(root) if self._roots else None


class Parsed(Sequence[_Value]):
    """A lazy sequence of messages as nodes. Only those that are looked at are fetched and parsed."""

    __slots__ = ("_messages", "_parse", "_part")

    def __init__(
        self,
        parse: Callable[[host.HostMessage], _Value],
        messages: Sequence[host.HostMessage],
        part: range | None = None,
    ) -> None:
        self._parse = parse
        self._messages = messages
        self._part = part

    def _indexes(self) -> range:
        return range(len(self._messages)) if self._part is None else self._part

    def __len__(self) -> int:
        return len(self._messages if self._part is None else self._part)

    @overload
    def __getitem__(self, index: int) -> _Value: ...
    @overload
    def __getitem__(self, index: slice) -> "Parsed[_Value]": ...
    def __getitem__(self, index: int | slice) -> "_Value | Parsed[_Value]":
        if isinstance(index, slice):
            return Parsed(self._parse, self._messages, self._indexes()[index])
        return self._parse(self._messages[index if self._part is None else self._part[index]])

    def __iter__(self) -> Iterator[_Value]:
        return map(self._parse, self._fetch())

    def _fetch(self) -> Iterable[host.HostMessage]:
        """Iterates where it can, since reaching one message in the middle of a history may take a scan."""
        part = self._part
        if part is None:
            return self._messages
        if len(part) <= 1 or part.step < 0:
            return map(self._messages.__getitem__, part)
        return itertools.islice(self._messages, part.start, part.stop, part.step)
