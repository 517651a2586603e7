"""Payments, keyed by account. One in twenty repeats an earlier one."""

from collections import Counter

from benchmarks.workloads.base import Case, Workload, money

_REPEAT_EVERY = 20


class Totals(Workload):
    """The totals workload drops repeated payments, and keeps a running total for each account."""

    name = "totals"
    input = "payments"
    outputs = ("totals", "duplicates")

    def __init__(self, accounts: int = 10_000) -> None:
        super().__init__()
        self._accounts = accounts
        self._counts: Counter[str] = Counter()
        self._cents: Counter[str] = Counter()

    def _case(self, number: int) -> Case:
        """A payment's content follows from its id, so repeating one needs no memory of it."""
        repeats = number % _REPEAT_EVERY == _REPEAT_EVERY - 1
        id = self._random.randrange(0, number, _REPEAT_EVERY) if repeats else number
        scrambled = id * 2_654_435_761 % 4_294_967_291
        account, cents = f"A{scrambled % self._accounts}", 1 + scrambled % 99_991
        body = (
            f"<payment><id>P{id}</id><account>{account}</account><amount>{money(cents)}</amount>"
            f"<currency>EUR</currency><date>2026-03-{id % 28 + 1:02}</date><text>Invoice {id}</text></payment>"
        ).encode()
        if repeats:
            return Case(account.encode(), body, "duplicates", f'<duplicate key="{account}/P{id}"/>'.encode())
        self._counts[account] += 1
        self._cents[account] += cents
        total = money(self._cents[account]).rstrip("0").rstrip(".")
        output = f'<total account="{account}" payments="{self._counts[account]}">{total}</total>'
        return Case(account.encode(), body, "totals", output.encode())
