"""The base class of the market's parts, and the checks that they share."""

import itertools
from collections import defaultdict

from lxml import etree

from tests.ledger.checker import Violation


class Part:
    """Sends messages to one application, and checks the result once all is drained."""

    errors = 0
    """The number of messages that it expects in `errors`. `check` sets it."""

    def __init__(self, clients):
        self.clients = clients
        self.random = clients.random
        self.sent = defaultdict(list)
        """The ids, by the name of the element."""
        self._numbers = itertools.count()

    def follow_up(self):
        """Is called whenever all is drained, and tells whether it has sent more."""
        return False

    def element(self, name, content="", **attributes):
        """A message with a new id."""
        self.sent[name].append(id := f"{name}{next(self._numbers)}")
        written = "".join(f' {key}="{value}"' for key, value in {"id": id, **attributes}.items())
        return f"<{name}{written}>{content}</{name}>".encode()

    def pick(self, prefix, count):
        return f"{prefix}{self.random.randrange(count)}"

    def log(self, queue):
        return [etree.fromstring(body) for body in self.clients.outputs(queue)]

    def held(self, queue):
        """The ids in a history, oldest first."""
        return ids(etree.fromstring(message.body) for message in self.clients.history(queue))


def expect(guarantee, what, found, expected):
    if found != expected:
        raise Violation(guarantee, f"{what}: expected {expected}, but found {found}")


def expect_each_once(log, entries, sent):
    expect("exactly once", f"the entries of {log}", sorted(ids(entries)), sorted(sent))


def expect_last(count, entries, key):
    """Each entry must have seen the last `count` of those with its `key`. Gives the ids that the slices end with."""
    kept = []
    for members in grouped(entries, key).values():
        for number, entry in enumerate(members, 1):
            expect("snapshot", f"what {entry.get('id')} saw", entry.get("saw").split(), ids(members[:number][-count:]))
        kept += ids(members[-count:])
    return kept


def ids(entries):
    return [entry.get("id") for entry in entries]


def grouped(entries, key):
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.get(key)].append(entry)
    return groups
