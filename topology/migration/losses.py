"""Counts what a change would remove or strand, and refuses it without the user's consent."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from dqlang.errors import Error


class WouldLoseMessages(Error):
    """A change was refused, and has changed nothing."""


class Loss(NamedTuple):
    """A loss counts the things of one kind and one owner that a change would remove or strand."""

    name: str
    """The queue, the class or the relation, as `--drop` takes it."""
    what: str
    """A noun, with `{}` in the place of its plural ending."""
    number: int
    reason: str = ""
    slicing: str = ""
    """The slicing that cuts the messages. `--drop` takes its name too."""
    may_drain: bool = False
    """Whether the old application can avert the loss by finishing its work."""
    takes_migration: bool = False
    """Whether it lies in a task's rows, and nothing but a migration would discard it."""

    def __str__(self) -> str:
        counted = f"{self.number:,} {self.what.format('' if self.number == 1 else 's')} of {self.name}"
        return f"{counted} ({self.reason})" if self.reason else counted


def losses_of(what: str, numbers: Mapping[str, int], reason: str = "", **kind: bool) -> list[Loss]:
    return [Loss(name, what, number, reason, "", **kind) for name, number in numbers.items() if number]


def require_consent(losses: Iterable[Loss], drop: Collection[str], likely_renames: Mapping[str, str] = {}) -> None:
    """Raises `WouldLoseMessages` unless `drop` has the name of each loss. It suggests the `likely_renames`."""
    if refused := [loss for loss in losses if loss.name not in drop and not (loss.slicing and loss.slicing in drop)]:
        names = sorted({loss.name for loss in refused})
        flags = " ".join(f"--drop {name}" for name in names)
        renames = " and ".join(f"`{likely_renames[name]} ...`" for name in names if name in likely_renames)
        advice = f". If this is a rename, say {renames}, which keeps everything" if renames else ""
        raise WouldLoseMessages(
            f"the change would discard {', '.join(map(str, refused))}; undo it, let the old application finish its "
            f"work, or agree with {flags} (in Python, drop={names}){advice}"
        )
