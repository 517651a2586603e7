"""Generates the input of books.dq, and remembers what was sent when."""

import itertools
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from demaq.client.tables.batches import BatchBuilder

BOOKS = Path(__file__).with_name("books.dq")
EDITIONS = ({"scale": 1, "large": 20}, {"scale": 1, "large": -10}, {"scale": 3, "large": 0})
"""The variables at the start, after an edit of a view, and after an edit of the relation under it too."""
_MOST_OPEN_MOVES = 100


class Known(NamedTuple):
    """What had been acknowledged or announced at some moment. A fresh read that begins later must show it."""

    batch: int = 0
    moved: frozenset = frozenset()
    voided: frozenset = frozenset()


class Books:
    """One thread sends. It sends each batch only when the one before has been acknowledged."""

    def __init__(self, random, accounts):
        self.legs = {}
        """The accounts and amounts of each move."""
        self.voids = set()
        self.questions = {}
        """The parent that each asks for, and the last batch that was acknowledged before."""
        self.owns = [{}]
        """After each batch: the rows of `Owns`, each with the last batch that has added it."""
        self.versions = {}
        """By the number of the acknowledged batch."""
        self._open = []
        self._random = random
        self._accounts = [f"a{number}" for number in range(accounts)]
        self._numbers = itertools.count()

    def message(self):
        """A queue, and a message that is about to be sent to it."""
        kind = self._random.choice((self._move, self._move, self._move, self._void, self._limit, self._question))
        return self._void() if len(self._open) > _MOST_OPEN_MOVES else kind()

    def batch(self, application, id):
        """A number, and a batch that is about to be sent. It adds its stamp, and changes who owns whom."""
        random, number = self._random, len(self.owns)
        observed = random.randrange(1, number) if number > 1 and random.random() < 0.4 else None
        removed = [{random.choice(("parent", "child")): self._account()} for _ in range(random.randrange(3))]
        added = [{"parent": self._account(), "child": self._account()} for _ in range(random.randrange(4))]
        self.owns.append(
            {
                (parent, child): added_by
                for (parent, child), added_by in self.owns[-1].items()
                if added_by > (observed or number) or not ({"parent": parent} in removed or {"child": child} in removed)
            }
            | {(row["parent"], row["child"]): number for row in added}
        )
        builder = BatchBuilder(application)
        builder.remove("Owns", removed)
        builder.add("Owns", added)
        builder.add("Stamps", [{"batch": number}])
        return number, builder.build(self.versions.get(observed), id)

    def known(self, notices):
        """`notices` are the outputs that have been seen."""
        parsed = [etree.fromstring(notice) for notice in notices]
        ids = (frozenset(notice.get("id") for notice in parsed if notice.tag == tag) for tag in ("moved", "voided"))
        return Known(len(self.versions), *ids)

    def _account(self):
        return self._random.choice(self._accounts)

    def _move(self):
        id, amount = f"m{next(self._numbers)}", self._random.randint(1, 50)
        account, peer = self._account(), self._account()
        self.legs[id] = {(account, -amount), (peer, amount)}
        self._open.append((id, account))
        legs = f'<leg account="{account}" amount="{-amount}"/><leg account="{peer}" amount="{amount}"/>'
        return "moves", f'<move id="{id}" account="{account}">{legs}</move>'.encode()

    def _void(self):
        """It may overtake its move, which then stays."""
        if not self._open:
            return self._move()
        id, account = self._open.pop(self._random.randrange(len(self._open)))
        self.voids.add(id)
        return "voids", f'<void id="{id}" account="{account}"/>'.encode()

    def _limit(self):
        return "limits", f'<limit account="{self._account()}" amount="{self._random.randint(-30, 30)}"/>'.encode()

    def _question(self):
        id, parent = f"q{next(self._numbers)}", self._account()
        self.questions[id] = (parent, len(self.versions))
        return "questions", f'<question id="{id}" parent="{parent}"/>'.encode()
