"""The sizes of a run, and the check that all parts share."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dqlang.errors import Error


class Sizes(NamedTuple):
    """Sizes scale a run: its numbers of rows and of changes, and the rounds that do not count and that do."""

    scale: float
    warm_up: int | None
    rounds: int | None
    batch: int
    """The changes in a client's batch, where a part does not vary that."""

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def counted(self, warm_up: int, rounds: int) -> list[bool]:
        """Tells for each round whether it counts. The arguments are the part's defaults."""
        return [False] * (warm_up if self.warm_up is None else self.warm_up) + [True] * (self.rounds or rounds)


def require_equal(subject: str, found: Iterable[tuple], expected: Iterable[tuple]) -> None:
    """Compares rows as multisets, so that a repeated row is a difference too."""
    found, expected = Counter(found), Counter(expected)
    if found != expected:
        missing, unexpected = expected - found, found - expected
        raise Error(
            f"{subject} lacks {missing.total()} rows and has {unexpected.total()} too many, "
            f"such as {next(iter(missing or unexpected))}"
        )
