"""`make bench-schematron`."""

import copy
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from lxml import etree

from benchmarks.schematron.ours import WithDemaq
from benchmarks.schematron.peer import WithSchxslt, unpacked_schxslt
from benchmarks.testbed import print_table
from benchmarks.views.method import require_equal
from demaq.cli.command_line import new_command, run_command
from tests.support.requirements import SHARED

_RULES = SHARED / "schematron/en16931-ubl/EN16931-UBL-validation.sch"
_SAMPLES = SHARED / "samples/xrechnung"
_LINES = (500, 5000, 50_000)
_ROUND_SECONDS = 1.0
_WORKLOAD_SECONDS = 60
"""A workload gets no further round once it has taken this long."""

command = new_command("Schematron beside SchXslt on Saxon-HE.")


@command.command()
def measure(rounds: Annotated[int, typer.Option(min=1)] = 5, max_lines: int = max(_LINES)) -> None:
    """Validates the XRechnung samples and ever longer invoices by EN 16931, and times cold and warm starts."""
    samples = [file.read_bytes() for file in sorted(_SAMPLES.glob("*.xml"))]
    workloads = {f"{len(samples)} XRechnung samples": samples}
    workloads |= {f"{lines:,} lines": [_with_lines(samples[0], lines)] for lines in _LINES if lines <= max_lines}
    with TemporaryDirectory() as name:
        folder = Path(name)
        files = _RULES, unpacked_schxslt(folder), folder / "rules.xsl"
        starts = [(start, *(_start(who, folder, files) for who in ("demaq", "schxslt"))) for start in ("cold", "warm")]
        validators = WithDemaq(_RULES), WithSchxslt(files[-1])
    rows = [(label, *_compared(validators, documents, rounds)) for label, documents in workloads.items()]
    print_table(("CPU ms a document", "findings", "Demaq", "SchXslt", "SchXslt ÷ Demaq", "range"), rows)
    print_table(("CPU seconds to start", "Demaq", "SchXslt"), starts)


def _with_lines(invoice: bytes, count: int) -> bytes:
    """Repeats an invoice's lines under new ids. Its totals are then wrong, which gives findings."""
    root = etree.fromstring(invoice)
    lines = root.findall("{*}InvoiceLine")
    root.extend(map(copy.deepcopy, islice(cycle(lines), count - len(lines))))
    for number, id in enumerate(root.iterfind("{*}InvoiceLine/{*}ID"), 1):
        id.text = str(number)
    return etree.tostring(root, encoding="utf-8")


def _start(validator: str, cache: Path, files: Sequence[Path]) -> str:
    program = [sys.executable, "-m", "benchmarks.schematron.starts", validator, *files]
    return f"{float(subprocess.check_output(program, env={**os.environ, 'XDG_CACHE_HOME': str(cache)})):.2f}"


def _compared(validators: tuple[WithDemaq, WithSchxslt], documents: Sequence[bytes], rounds: int) -> list[str]:
    """The validators alternate. Comparing their findings warms them up."""
    deadline, findings = time.monotonic() + _WORKLOAD_SECONDS, 0
    for document in documents:
        found, expected = (validator.findings(document) for validator in validators)
        require_equal("Demaq's report", found, expected)
        findings += len(found)
    times: list[list[float]] = []
    while len(times) < rounds and (not times or time.monotonic() < deadline):
        times.append([_milliseconds(validator, documents) for validator in validators])
    ratios = [theirs / ours for ours, theirs in times]
    medians = (f"{statistics.median(each):,.2f}" for each in zip(*times, strict=True))
    return [str(findings), *medians, f"{statistics.median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"]


def _milliseconds(validator: WithDemaq | WithSchxslt, documents: Sequence[bytes]) -> float:
    """The CPU time of the whole process for one document."""
    started, count = time.process_time(), 0
    while (spent := time.process_time() - started) < _ROUND_SECONDS:
        for document in documents:
            validator.validate(document)
        count += len(documents)
    return spent / count * 1000


run_command(command)
