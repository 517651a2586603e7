"""The requests to a child process and its responses, which travel through pipes as MessagePack."""

import enum
from typing import IO, Literal, TypeAlias

import msgspec
from msgspec import Struct

from dqlang.files.stylesheets import Sources

XSL = "http://www.w3.org/1999/XSL/Transform"
COMPILE_SECONDS = 60
"""The CPU time that a child may take to compile a stylesheet."""
MEMORY_BYTES = 2 * 1024**3
"""The memory that a child may take."""
MAX_MESSAGES = 100
"""How many `xsl:message`s of one transformation are passed on."""

NO_PROCESSOR = "FOXT0001"
BAD_OPTION = "FOXT0002"
FAILED = "FOXT0003"
FORBIDDEN = "FOXT0004"
TERMINATED = "XTMM9000"
EXHAUSTED = "DQLM0003"
UNREACHABLE = "a stylesheet writes no file, and reads only those that it names by a literal, relative path"

_SIZE_BYTES = 8


class Engine(enum.StrEnum):
    """An engine is an XSLT processor, by the name of its module in `dqlang.xslt.child`."""

    LIBXSLT = "libxslt"
    SAXON = "saxon"


class AtomicValue(Struct, tag=True):
    """An atomic value, by the local name of its type. The text of a QName is `{uri}prefix:local`."""

    type_name: str
    text: str


class EncodedText(Struct, tag=True):
    """A serialized result. The parent decodes it, since a confined child cannot import a codec."""

    data: bytes
    encoding: str


class NodeAddress(Struct, tag=True):
    """A node of one of the request's trees."""

    tree: int
    steps: list[tuple[str, int]]
    """The steps from the document node, each as a test in XPath 1.0 and a position among the nodes that pass it.

    No other node is counted together with text of white space, which `xsl:strip-space` may remove.
    """


class NodeCopy(Struct, tag=True):
    """A node of a result, as its markup. That of an attribute or a text node is its value."""

    kind: str
    text: str
    name: str = ""
    """That of an attribute, written as the text of a QName."""


class MapValue(Struct, tag=True):
    """A map."""

    entries: "list[tuple[AtomicValue, Values]]"


class ArrayValue(Struct, tag=True):
    """An array."""

    members: "list[Values]"


Value: TypeAlias = AtomicValue | EncodedText | NodeAddress | NodeCopy | MapValue | ArrayValue
Values: TypeAlias = list[Value]
NamedValues: TypeAlias = dict[str, Values]
"""By name, as lxml spells it."""


class Tree(Struct):
    """The markup of a document node. A fragment may have any children."""

    markup: str
    is_fragment: bool


class Invocation(Struct, kw_only=True):
    """An invocation holds the options of `fn:transform` that say what to run, on what, and how to deliver it."""

    trees: list[Tree]
    selection: Values | None
    context_item: Value | None
    initial_template: str | None
    initial_mode: str | None
    initial_function: str | None
    function_params: list[Values]
    stylesheet_params: NamedValues
    static_params: NamedValues
    template_params: NamedValues
    delivery_format: Literal["document", "serialized", "raw"]
    serialization_params: NamedValues
    base_output_uri: str | None


class ChildRequest(Struct):
    """A request has a stylesheet compiled and, with an invocation, run."""

    digest: str
    invocation: Invocation | None
    seconds: float
    """The CPU time that the invocation may take."""
    is_compiling_timed: bool = False
    """Whether compiling takes of that time too, as it must if the call has a say in what is compiled."""
    sources: Sources | None = None
    """A request with them only has the stylesheet set up. It follows the answer that the digest is unknown."""


class Failure(Struct):
    """An error of a stylesheet."""

    code: str
    description: str
    uri: str | None = None
    """The module at fault."""
    line: int | None = None
    namespace: str | None = None
    """That of the code, unless it is the W3C's."""


class ChildResponse(Struct):
    """A response holds the results of a request, or its failure."""

    needs_sources: bool = False
    principal: Values | None = None
    secondary: NamedValues = {}
    """By URI."""
    messages: list[str] = []
    failure: Failure | None = None
    seconds: float = 0
    """The CPU time that the invocation has taken."""
    is_last: bool = False
    """Whether the child has grown so large that a new one should take its place."""


def send(pipe: IO[bytes], content: ChildRequest | ChildResponse) -> None:
    data = msgspec.msgpack.encode(content)
    pipe.write(len(data).to_bytes(_SIZE_BYTES))
    pipe.write(data)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """The next request or response. Raises `EOFError` if the other process has ended."""
    head = pipe.read(_SIZE_BYTES)
    data = pipe.read(size := int.from_bytes(head))
    if len(head) < _SIZE_BYTES or len(data) < size:
        raise EOFError
    return data
