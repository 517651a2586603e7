"""The values that fill a template's placeholders."""

import itertools
import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Protocol


class RandomSource:
    """The random numbers and the serial numbers of one stream of messages."""

    def __init__(self, seed: str, run: str) -> None:
        self.random = Random(seed)
        self.serials = (f"{run}-{number}" for number in itertools.count(1))


class ValueGenerator(Protocol):
    """A generator of the texts for one placeholder."""

    def draw(self, randomness: RandomSource) -> str:
        """Text that is ready to stand in an element or an attribute."""


class UniqueValues:
    """A generator that gives no value twice in a run."""

    def draw(self, randomness: RandomSource) -> str:
        return next(randomness.serials)


class Domain:
    """A generator of `size` values. It draws the k-th with a probability proportional to k ** -skew (Zipf's law)."""

    def __init__(self, size: int, text_at: Callable[[int], str], skew: float) -> None:
        self.size = size
        self._text_at = text_at
        self._skew = skew
        self._lowest = self._area(1.5) - 1
        self._span = self._area(size + 0.5) - self._lowest

    def __iter__(self) -> Iterator[str]:
        return map(self._text_at, range(self.size))

    def draw(self, randomness: RandomSource) -> str:
        if not self._skew:
            return self._text_at(int(randomness.random.random() * self.size))
        return self._text_at(self._rank(randomness.random) - 1)

    def _rank(self, random: Random) -> int:
        """Rejection-inversion (Hörmann and Derflinger): exact, and needs no table however large the domain is."""
        while True:
            area = self._lowest + random.random() * self._span
            rank = min(max(round(self._bound(area)), 1), self.size)
            if area >= self._area(rank + 0.5) - math.pow(rank, -self._skew):
                return rank

    def _area(self, bound: float) -> float:
        """The integral of x ** -skew from 1 to `bound`."""
        power = 1 - self._skew
        return math.expm1(power * math.log(bound)) / power if power else math.log(bound)

    def _bound(self, area: float) -> float:
        """The inverse of `_area`."""
        power = 1 - self._skew
        return math.exp(math.log1p(power * area) / power if power else area)
