"""Generates the ledger's input, and remembers what was sent when."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

LEDGER = Path(__file__).with_name("ledger.dq")
OPENING_BALANCE = 1000

_POISONS = (
    b"<transfer account='unclosed'>",
    b"\xff\xfe\x00not xml",
    b"",
    None,
    b"<transfer id='poison' account='nobody' peer='a0' amount='much' hold='0'/>",
    b"<a>" * 300 + b"</a>" * 300,
)


@dataclass
class Transfer:
    id: str
    account: str
    peer: str
    amount: int
    hold: int
    """In seconds."""
    lane: object
    """Transfers of one lane, such as a partition of an input topic, keep their order. `None` is no lane."""
    sent: int
    acknowledged: float = math.inf
    """When it was known to be enqueued. Like `sent`, this counts events, not seconds."""

    @property
    def xml(self):
        attributes = f'id="{self.id}" account="{self.account}" peer="{self.peer}" amount="{self.amount}"'
        return f'<transfer {attributes} hold="{self.hold}"/>'.encode()


class Traffic:
    def __init__(self, random, accounts, holds):
        """`holds` are the delays to choose from."""
        self.transfers = {}
        self.poisons = 0
        self._random = random
        self._accounts = [f"a{number}" for number in range(accounts)]
        self._holds = holds
        self._events = itertools.count()

    def transfer(self, lane=None, account=None):
        """One that is about to be sent."""
        choose, event = self._random.choice, next(self._events)
        account, amount = account or choose(self._accounts), self._random.randint(1, OPENING_BALANCE // 2)
        transfer = Transfer(f"t{event}", account, choose(self._accounts), amount, choose(self._holds), lane, event)
        self.transfers[transfer.id] = transfer
        return transfer

    def batch(self, lane):
        """Transfers from one account. They wait in their task together, and only going ahead keeps a balance right."""
        account = self._random.choice(self._accounts)
        transfers = [self.transfer(lane, account) for _ in range(self._random.randint(2, 5))]
        return b'<batch account="%b">%b</batch>' % (account.encode(), b"".join(each.xml for each in transfers))

    def poison(self):
        """A value for the topic of `transfers` that must end as one error."""
        self.poisons += 1
        return self._random.choice(_POISONS)

    def acknowledge(self, transfer):
        transfer.acknowledged = next(self._events)
