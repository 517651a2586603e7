"""Reads the CPU time and the memory of a process and its descendants from /proc."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from demaq.tools.children import Child

_SESSION, _TIMES = 3, slice(11, 15)
"""Fields of /proc/PID/stat, counted from behind the command's name. The times include children that have ended."""


def cpu_seconds(child: Child) -> float:
    return sum(int(ticks) for _, fields in _session(child) for ticks in fields[_TIMES]) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(child: Child) -> float:
    """The sum of the highest resident sizes."""
    lines = (line for folder, _ in _session(child) for line in (folder / "status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def _session(child: Child) -> Iterator[tuple[Path, list[str]]]:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = (folder / "stat").read_text().rpartition(")")[2].split()
            if int(fields[_SESSION]) == child.process.pid:
                yield folder, fields
