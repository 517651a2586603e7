"""The CPU time that a worker spends besides running rules. A profile measures the rest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """Costs are CPU seconds for one message."""

    send: float = 12e-6
    """Encoding a hop and producing it to an inbox."""
    receive: float = 25e-6
    """Consuming it, decoding it and parsing it again."""
    intake: float = 35e-6
    """Consuming an input record, checking it and finding its task."""
    record: float = 12e-6
    """Producing a history record, an outgoing one, or a row for the rows topic."""
    mirror: float = 20e-6
    """Storing a broadcast message in one more task."""
    step: float = 30e-6
    """Applying a step to the relations in the home task, without the views."""
    byte: float = 4e-9
    """Added to each of the above for each byte of the message."""

    def of(self, step: float, count: float, size: float) -> float:
        """The cost of a step for `count` messages of `size` bytes in all."""
        return count * step + size * self.byte


COSTS = Costs()
