"""A workload: an application, seeded messages for it, and the outputs that they must give."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple


class Case(NamedTuple):
    """A case is one input, and the one output that it must lead to."""

    key: bytes | None
    body: bytes
    queue: str
    output: bytes


class Workload(ABC):
    """A workload generates seeded cases. New instances with the same arguments give the same ones."""

    name: ClassVar[str]
    input: ClassVar[str]
    outputs: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        self._random = random.Random(1)
        self._count = 0

    @property
    def app_file(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.dq")

    def reference_data(self) -> dict[str, Iterator[bytes]]:
        """The messages that must be processed before the first input, by queue."""
        return {}

    def cases(self, count: int) -> list[Case]:
        """Generates the next `count` cases."""
        first, self._count = self._count, self._count + count
        return [self._case(number) for number in range(first, self._count)]

    @abstractmethod
    def _case(self, number: int) -> Case: ...


def money(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02}"
