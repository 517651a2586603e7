"""A look-up through the OData service, against an aiohttp handler that does nothing."""

import json
import random
import re
import socket
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import quote

import demaq
from benchmarks.contenders import deployed_worker
from benchmarks.processes import cpu_seconds
from benchmarks.testbed import Testbed, print_table
from benchmarks.views import empty_server
from benchmarks.views.engines.with_demaq import change_arguments, plain_row
from benchmarks.views.method import Sizes, require_equal
from benchmarks.views.workloads import APPS, Auction
from demaq.tools.broker import free_port, is_listening
from demaq.tools.children import Child
from dqlang.errors import Error
from tests.support.commands import command_line
from tests.support.waiting import eventually

_EMPTY = "an empty aiohttp handler"
_TOKEN = "for-the-benchmark-alone"
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Server(NamedTuple):
    """A server is a process that answers on a port, and the extra header with which it is asked."""

    title: str
    process: Child
    port: int
    header: str = ""


class Exchange(NamedTuple):
    """An exchange holds the response to one request, and the time that it took."""

    microseconds: float
    response: bytes


def measure_lookups(testbed: Testbed, sizes: Sizes) -> None:
    """The servers take turns in rounds. Each request asks for the winners of a random item."""
    rows, requests = sizes.scaled(100_000), max(2, sizes.scaled(500))
    auction, chance = Auction.of_rows(rows), random.Random(1)
    times: dict[str, list[float]] = defaultdict(list)
    cpu: dict[str, float] = defaultdict(float)
    with ExitStack() as stack:
        servers = list(_start(auction, testbed, stack))
        winners = defaultdict(list)
        for row in auction.views()["Winners"]:
            winners[row[1]].append(row)
        for server in servers:
            eventually(lambda server=server: _is_ready(server))
        for is_counted in sizes.counted(warm_up=2, rounds=10):
            for server in servers:
                items = chance.choices(auction.item_ids, k=requests)
                cpu_before = cpu_seconds(server.process)
                exchanges = _look_up(server, items)
                if is_counted:
                    cpu[server.title] += cpu_seconds(server.process) - cpu_before
                    times[server.title] += (exchange.microseconds for exchange in exchanges)
                if server.title != _EMPTY:
                    _check(server, dict(zip(items, exchanges, strict=True)), winners)
    print(f"\nLook-ups over HTTP in an auction of {rows:,} items and bids, one at a time:")
    print_table(("server", "median, µs", "ratio", "p99, µs", "µs of the server's CPU"), _table(times, cpu))


def _start(auction: Auction, testbed: Testbed, stack: ExitStack) -> Iterator[Server]:
    def child(*command: str) -> Child:
        process = Child(command)
        stack.callback(process.kill)
        return process

    app_file, data = APPS / "auction-service.dq", testbed.folder / "lookups"
    deployed, _ = stack.enter_context(deployed_worker(app_file, testbed, token=_TOKEN))
    with demaq.open(app_file, data, {"token": _TOKEN}) as embedded:
        for arguments in map(change_arguments, auction.initial_batches()):
            deployed.app.change(**arguments)
            embedded.change(**arguments)
    deployed.app.drain()
    yield Server(_EMPTY, child(sys.executable, empty_server.__file__, str(port := free_port())), port)
    run = command_line("demaq", "run", app_file, "--data", data, f"--set=token={_TOKEN}", "--port", port := free_port())
    yield Server("embedded", child(*run), port)
    gateway = deployed.start("gateway", "--port", port := free_port())
    yield Server("on Kafka, fresh", gateway, port)
    yield Server("on Kafka, Prefer: stale", gateway, port, "Prefer: stale\r\n")


def _is_ready(server: Server) -> bool:
    if not server.process.is_running:
        raise Error(f"the server ({server.title}) has ended")
    return is_listening(server.port) and _look_up(server, ["none"])[0].response.startswith(b"HTTP/1.1 200")


def _look_up(server: Server, items: Sequence[str]) -> list[Exchange]:
    """Uses a bare socket, because Python's HTTP clients take longer than the empty handler does."""
    headers = f"Host: 127.0.0.1:{server.port}\r\nAuthorization: Bearer {_TOKEN}\r\n{server.header}"
    filters = [quote(f"item eq '{item}'") for item in items]
    requests = [f"GET /odata/auction/Winners?$filter={filter} HTTP/1.1\r\n{headers}\r\n".encode() for filter in filters]
    exchanges = []
    with closing(socket.create_connection(("127.0.0.1", server.port), timeout=60)) as connection:
        for request in requests:
            started = time.perf_counter()
            connection.sendall(request)
            response = _receive(connection)
            exchanges.append(Exchange(1e6 * (time.perf_counter() - started), response))
    return exchanges


def _receive(connection: socket.socket) -> bytes:
    response = b""
    while chunk := connection.recv(1 << 16):
        response += chunk
        head, separator, body = response.partition(b"\r\n\r\n")
        if separator and len(body) >= int(_CONTENT_LENGTH.search(head)[1]):
            return response
    raise Error("the server has closed the connection")


def _check(server: Server, exchanges: Mapping[str, Exchange], winners: Mapping[str, list[tuple]]) -> None:
    for item, (_, response) in exchanges.items():
        head, _, body = response.partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise Error(f"the look-up ({server.title}) was answered with {response!r}")
        entities = json.loads(body, parse_float=Decimal)["value"]
        found = [plain_row({column: entity[column] for column in ("user", "item", "amount")}) for entity in entities]
        require_equal(f"the answer ({server.title}) for item {item}", found, winners.get(item, ()))


def _table(times: Mapping[str, list[float]], cpu: Mapping[str, float]) -> Iterator[list[str]]:
    for title, microseconds in times.items():
        median = statistics.median(microseconds)
        yield [
            title,
            f"{median:,.0f}",
            f"{median / statistics.median(times[_EMPTY]):.2f}",
            f"{statistics.quantiles(microseconds, n=100, method='inclusive')[-1]:,.0f}",
            f"{1e6 * cpu[title] / len(microseconds):,.0f}",
        ]
