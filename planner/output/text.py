"""Plain tables and paragraphs. Names are text, never markup, and are never cut short."""

import io
import shutil
import textwrap
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

from dqlang.errors import counted
from planner.allocation.estimate import ASSUMPTIONS, HOME_ASSUMPTIONS
from planner.planning import Planned
from planner.rewrites.sites import Rewrite

_MIN_WIDTH = 100


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that starts with `>` is that of a column of numbers."""
    columns = (
        Column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
        for heading in headings
    )
    found = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        found.add_row(*row)
    out = io.StringIO()
    Console(file=out, width=_width(), markup=False, emoji=False, highlight=False, color_system=None).print(found)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def paragraph(text: str, indent: str = "") -> str:
    hanging = indent + "  " if indent else ""
    return textwrap.fill(
        text, _width(), initial_indent=indent, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )


def page(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def percent(part: float, whole: float) -> str:
    share = part / whole if whole else 0
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def headline(planned: Planned) -> str:
    workers = sum(group.workers for group in planned.plan.groups)
    unused = f" ({planned.hosts} were allowed, but more would not help)" if workers < planned.hosts else ""
    if planned.is_estimated:
        assumed = f"{ASSUMPTIONS}. {HOME_ASSUMPTIONS}" if planned.plan.home else ASSUMPTIONS
        basis = f"No profile was given, so the loads are an estimate: {assumed}. Record one with `demaq run --profile`."
    else:
        basis = (
            f"The loads come from a profile of {sum(u.count for u in planned.profile.queues.values()):,.0f} messages."
        )
    summary = (
        f"{planned.plan.application} on {counted(workers, 'worker')}{unused}: predicted speed-up {planned.speedup:.2f}"
    )
    return f"{summary}\n{paragraph(basis)}"


def applied_rewrites(planned: Planned) -> str:
    if not (sites := planned.form.applied):
        return ""
    names = paragraph(f"Rewrites applied: {', '.join(site.name for site in sites)}")
    return f"{names}\n\n{relaxations(site.rewrite for site in sites)}"


def relaxations(rewrites: Iterable[Rewrite]) -> str:
    lines = (paragraph(f"{rewrite.name}: {rewrite.relaxes}", "  ") for rewrite in dict.fromkeys(rewrites))
    return "\n".join(["What they relax:", *lines])


def _width() -> int:
    return max(_MIN_WIDTH, shutil.get_terminal_size((120, 0)).columns)
