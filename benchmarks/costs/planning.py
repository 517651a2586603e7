"""Measures how long the planner takes for large applications."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.testbed import print_table
from planner.planning import plan_application

_ROUNDS = 3
_HOSTS = 8
_ENDS = "create queue q0 kind incoming mode persistent; create queue out kind outgoing mode persistent;"
_PARTS = {
    "queues": """
        create queue q{next} kind basic mode transient;
        create rule r{n} for q{n} enqueue message . into q{next};
    """,
    "sliced queues": """
        create queue q{next} kind basic mode persistent;
        create slicing s{n} queue q{n} value /a/@k;
        create rule r{n} for s{n} enqueue message <a k="{{qs:slicekey()}}" n="{{count(qs:slice())}}"/> into q{next};
    """,
    "rules": "create rule r{n} for q0 enqueue message /a[@n = {n}] into out;",
}


def repeated(part: str, count: int) -> str:
    """An application with that many of a part. The queues form a chain, and the rules are all for one queue."""
    return "\n".join([_ENDS, *(_PARTS[part].format(n=n, next=n + 1) for n in range(count))])


def measure_planning(count: int) -> None:
    rows = []
    with TemporaryDirectory(prefix="demaq-bench-") as folder:
        app_file = Path(folder, "app.dq")
        for part in _PARTS:
            app_file.write_text(repeated(part, count))
            seconds = statistics.median(_seconds_to_plan(app_file) for _ in range(_ROUNDS))
            rows.append((f"{count:,} {part}", f"{seconds:.1f}"))
    print_table(("application", "seconds"), rows)


def _seconds_to_plan(app_file: Path) -> float:
    began = time.perf_counter()
    plan_application(app_file, hosts=_HOSTS)
    return time.perf_counter() - began
