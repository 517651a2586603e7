"""Tells people how compiled rules read the history."""

from collections.abc import Iterator

from dqlang.compiler.scope import Read
from dqlang.errors import Position
from topology.model.compiled import CompiledApplication


def readings(compiled: CompiledApplication) -> Iterator[str]:
    for rule, reads in compiled.code.reads.items():
        lines = dict.fromkeys(f"  {read.position}: {_source(read)}: {_ways(read)}" for read in reads if read.ways)
        yield f"rule {rule} reads{'' if lines else ' only its message'}"
        yield from lines


def scans(compiled: CompiledApplication) -> Iterator[tuple[Position | None, str]]:
    """A warning for each read whose cost grows with a history that nothing bounds."""
    found = {
        (read.position, f"the rule {rule} scans {_source(read)}, so its cost grows with the history")
        for rule, reads in compiled.code.reads.items()
        for read in reads
        if read.ways & {Read.SCAN, Read.PROJECTION} and read.name not in compiled.code.requires
        if read.is_queue or Read.SCAN in read.ways
    }
    return iter(sorted(found, key=lambda warning: (str(warning[0]), warning[1])))


def _source(read: Read) -> str:
    return f"the queue {read.name}" if read.is_queue else f"a slice of {read.name}"


def _ways(read: Read) -> str:
    return ", ".join(sorted(read.ways))
