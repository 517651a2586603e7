"""The traits that a built-in function declares. All static analyses know a function by these alone."""

import enum
from typing import Literal, NamedTuple


class Dependency(enum.Flag):
    """A dependency is an input of an expression other than its operands, its local variables and its focus."""

    NONE = 0
    BODY = enum.auto()
    """The trigger's body. The next four are the trigger's too, or those of the message that holds a given node."""
    ID = enum.auto()
    PROPERTIES = enum.auto()
    KEYS = enum.auto()
    """A message's slice keys, which are computed from its body and properties."""
    TIMESTAMP = enum.auto()
    """The time at which a message was enqueued."""
    HISTORY = enum.auto()
    """The stored messages of a queue or a slice."""
    SUFFIX = enum.auto()
    """The newest messages of a slice, which a `require` condition judges."""
    TABLES = enum.auto()
    """The rows of a relation or a view. It comes with `HISTORY`, since histories may lie under them."""
    CLOCK = enum.auto()
    RANDOM = enum.auto()
    NODE_IDENTITY = enum.auto()
    """The identity of a node, which differs between equal constructed nodes."""
    FUNCTION_LOOKUP = enum.auto()
    """A function whose name is computed, and which may therefore be any."""
    BASE_URI = enum.auto()
    PREFIXES = enum.auto()
    """The namespace declarations in scope, against which a prefix in a string is resolved."""
    DECIMAL_FORMATS = enum.auto()
    FILES = enum.auto()
    """A rule set or a stylesheet, which is found from the source file that names it."""

    MESSAGE = BODY | ID | PROPERTIES
    """All that a message has before its queue has admitted it."""
    EVALUATION = (
        MESSAGE | KEYS | TIMESTAMP | HISTORY | SUFFIX | TABLES | CLOCK | RANDOM | NODE_IDENTITY | FUNCTION_LOOKUP
    )
    """All that may differ between two evaluations of one expression."""
    PROLOG = BASE_URI | PREFIXES | DECIMAL_FORMATS | FILES
    """All that may differ between two files of one program."""
    UNREPEATABLE = RANDOM | NODE_IDENTITY
    """All that may differ between two rules that see the same trigger and the same history."""


class FocusUse(enum.Flag):
    """The parts of the focus that an expression or a function uses."""

    NONE = 0
    ITEM = enum.auto()
    ROOT = enum.auto()
    """The tree that holds the context item, which is all that a leading `/` needs."""
    POSITION = enum.auto()
    SIZE = enum.auto()

    ALL = ITEM | ROOT | POSITION | SIZE


class NameArgument(NamedTuple):
    """Says which argument of a function names a queue or a slicing."""

    kind: Literal["queue", "slicing"]
    place: int | None
    """Counted from 0. `None` if there is no such argument, and the function means the slicing that its rule is for."""
    key_place: int | None = None
    """The place of the argument that is the key of a slice."""


OWN_SLICING = NameArgument("slicing", None)


class Demand(enum.IntEnum):
    """A demand says how much of a sequence of nodes its consumer can observe. Each includes those before it."""

    TRUTH = enum.auto()
    """The effective boolean value."""
    COUNT = enum.auto()
    TEXT = enum.auto()
    """The string value of each node."""
    COPY = enum.auto()
    """Each node's name and content, but not its identity or its place in a tree."""
    NODES = enum.auto()


class Passes(enum.Enum):
    """Says how much of a function's first argument shows in its result, beyond what the signature tells."""

    NOTHING = enum.auto()
    ITEMS = enum.auto()
    """Each item of the result is one of the argument's, as with `fn:reverse`."""
    VALUES = enum.auto()
    """Each item of the result is an atomized item of the argument, as with `fn:data`."""
    NUMBER_TYPE = enum.auto()
    """Numbers give a number of their own type, as with `fn:abs`."""
    QUOTIENT_TYPE = enum.auto()
    """As `NUMBER_TYPE`, but integers may give a decimal, as with `fn:avg`."""
