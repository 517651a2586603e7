"""Plain tables. A cell is text, never markup, and is never cut short or wrapped."""

import io
import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

from demaq.cli.output.terminal import without_controls

_BREAKS = re.compile("[\t\n\u2028\u2029]")
"""The characters besides the other controls that would take a cell out of its column."""


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The lines of the table, or none if it has no rows. A heading that starts with `>` aligns its column right."""
    columns = (Column(name.lstrip(">"), justify="right" if name.startswith(">") else "left") for name in headings)
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        # Rich would drop some control characters, so they are replaced before it sees them.
        grid.add_row(*(_BREAKS.sub("\ufffd", without_controls(str(cell))) for cell in row))
    if not grid.rows:
        return ""
    out = io.StringIO()
    Console(file=out, width=sys.maxsize, height=1, markup=False, emoji=False, highlight=False, color_system=None).print(
        grid
    )
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())
