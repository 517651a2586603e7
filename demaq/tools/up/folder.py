"""The data folder of `demaq up`, by which other commands find its plan and its Kafka."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

UP_PLAN = "plan"
"""The subfolder that holds the plan."""
UP_KAFKA = "kafka"
"""The subfolder of the broker."""
_UP_BOOTSTRAP = "bootstrap"
"""The file that holds the address of the broker. `up` holds a lock on it for as long as it runs."""


@contextmanager
def announcing_up(data: Path, bootstrap: str) -> Iterator[None]:
    with (data / _UP_BOOTSTRAP).open("w") as file:
        print(bootstrap, end="", file=file, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def bootstrap_of_up(data: Path) -> str | None:
    """The address of the Kafka that `demaq up` runs on the folder, if it does."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError), (data / _UP_BOOTSTRAP).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None
