"""Prints how compiled rules read the history and how views are maintained, and warns of scans."""

from collections.abc import Iterator

from dqlang.compiler.history import nodes
from dqlang.compiler.history.reads import Reading, SourceRead
from dqlang.errors import Diagnostics, codes
from topology.model.compiled import CompiledApplication


def readings(compiled: CompiledApplication) -> Iterator[str]:
    """Yields the lines of `demaq check --explain`."""
    for rule, reads in compiled.code.reads.items():
        tables = sorted(compiled.application.rules[rule].tables_read)
        yield f"rule {rule} reads{'' if reads or tables else ' only its message'}"
        for read in reads:
            yield f"  {read.position}: {_source(read)}: {', '.join(sorted(set(map(_described, read.accesses))))}"
        yield from (f"  the rows of {name}" for name in tables)
    for name, places in compiled.code.lookups:
        columns = compiled.application.tables[name].columns
        yield f"qs:rows looks up {name} by an index on ({', '.join(columns[place].name for place in places)})"
    for stratum in compiled.code.strata:
        yield from stratum.plan


def warn_of_scans(compiled: CompiledApplication, diagnostics: Diagnostics) -> None:
    """Reports each read whose cost grows with a history that nothing bounds.

    A read may stand in a function, so the warning can be allowed there for all rules, or before one rule.
    """
    for rule, reads in compiled.code.reads.items():
        if diagnostics.is_allowed(codes.UNBOUNDED_SCAN, compiled.application.rules[rule].declaration.position):
            continue
        for read in reads:
            if read.name not in compiled.code.requires and any(map(_grows, read.accesses)):
                problem = f"the rule {rule} scans {_source(read)}, so its cost grows with the history"
                diagnostics.warning(codes.UNBOUNDED_SCAN, problem, read.position)


def _grows(access: Reading) -> bool:
    """A projection is kept only for a short history, which a slice may be and a queue is not."""
    if isinstance(access, nodes.Project):
        return access.source.is_queue
    return isinstance(access, nodes.Scan | nodes.DynamicScan)


def _source(read: SourceRead) -> str:
    name = read.name or "(computed)"
    return f"the queue {name}" if read.is_queue else f"a slice of {name}"


def _described(access: Reading) -> str:
    match access:
        case nodes.Project():
            return "a projection of every message"
        case nodes.Occurrences():
            return "a running count" if access.steps else "its size"
        case nodes.Aggregate():
            return f"a running {access.function.local}"
        case nodes.EdgeLookup():
            return f"its {access.edge.name.lower()} {'match' if access.part else 'message'}"
        case nodes.IndexLookup():
            return "an index"
    return "every message"
