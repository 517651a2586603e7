"""How long callers wait for their replies while a large job runs, embedded and on Kafka."""

import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from benchmarks.testbed import Testbed, print_table
from demaq.tools.broker import free_port, is_listening
from demaq.tools.children import Child
from dqlang.errors import Error
from tests.support.commands import command_line
from tests.support.deployments import Deployed
from tests.support.waiting import eventually

_APP_FILE = Path(__file__).with_name("fairness.dq")
_WARM_UP = 20


def measure_fairness(testbed: Testbed, entries: int) -> None:
    """One caller posts invoices back to back, from the statement's acknowledgement until its last entry shows."""
    rows = []
    for name, serving in (("embedded", _embedded), ("Kafka", _on_kafka)):
        port = free_port()
        with serving(testbed, port), closing(HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
            eventually(partial(is_listening, port))
            rows.append((name, *_measure(connection, entries)))
    print_table((f"{entries:,} entries", "job, s", "replies", "median wait, s", "longest wait, s"), rows)


def _measure(connection: HTTPConnection, entries: int) -> tuple[str, ...]:
    def request(method: str, path: str, body: bytes | None = None) -> bytes:
        connection.request(method, path, body)
        response = connection.getresponse()
        if response.status >= 300:
            raise Error(f"{path} was answered with {response.read()!r}")
        return response.read()

    numbers = count()

    def wait_for_receipt() -> float:
        started = time.perf_counter()
        request("POST", "/queues/invoices", b'<invoice account="i%d" amount="1"/>' % next(numbers))
        return time.perf_counter() - started

    for _ in range(_WARM_UP):
        wait_for_receipt()
    lines = b"".join(b'<line account="s%d" amount="1"/>' % number for number in range(entries))
    request("POST", "/queues/statements", b"<statement>%s</statement>" % lines)
    started, waits = time.perf_counter(), [wait_for_receipt()]
    while int(request("GET", "/odata/books/Entries/$count")) < _WARM_UP + len(waits) + entries:
        waits.append(wait_for_receipt())
    job = time.perf_counter() - started
    return f"{job:.1f}", str(len(waits)), f"{statistics.median(waits):.2f}", f"{max(waits):.2f}"


@contextmanager
def _embedded(testbed: Testbed, port: int) -> Iterator[None]:
    child = Child(command_line("demaq", "run", _APP_FILE, "--data", testbed.folder / "embedded", "--port", port))
    try:
        yield
    finally:
        child.kill()


@contextmanager
def _on_kafka(testbed: Testbed, port: int) -> Iterator[None]:
    with Deployed(_APP_FILE.read_text(), testbed.folder / "fairness", testbed.cluster.bootstrap, hosts=1) as deployed:
        deployed.start_workers()
        deployed.start("gateway", "--port", port)
        yield
