"""Times one start in a new process: `python -m benchmarks.schematron.starts demaq|schxslt RULES SCHXSLT STYLESHEET`.

It prints the CPU seconds from where an application without rule sets would be ready. A start is warm if Demaq's cache,
or the translated stylesheet, is there.
"""

import sys
import time
from pathlib import Path

import dqlang.program  # noqa: F401
from dqlang import functions
from dqlang.files.finder import FileFinder


def _start_demaq(rules: Path, *_: Path) -> None:
    from dqlang.schematron.loading import load_rule_set

    load_rule_set(rules, FileFinder())


def _start_schxslt(rules: Path, schxslt: Path, stylesheet: Path) -> None:
    from benchmarks.schematron.peer import WithSchxslt, translate

    if not stylesheet.exists():
        translate(schxslt, rules, stylesheet)
    WithSchxslt(stylesheet)


if __name__ == "__main__":
    functions.names("")
    started = time.process_time()
    {"demaq": _start_demaq, "schxslt": _start_schxslt}[sys.argv[1]](*map(Path, sys.argv[2:]))
    print(time.process_time() - started)
