"""An HTTP request's reply on Kafka, against one bare transactional round trip through the same broker."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from confluent_kafka import Producer

from benchmarks import workloads
from benchmarks.contenders import floor
from benchmarks.testbed import Testbed, print_table
from demaq.tools.broker import free_port, is_listening
from dqlang.errors import Error
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from topology.kafka.reading import Reader

_WARM_UP = 200
_PAUSE_SECONDS = 0.02
"""Lets the broker finish one transaction before the next request, as at low load."""

Exchange = Callable[[int], None]


def measure_latency(testbed: Testbed, requests: int) -> None:
    """The two kinds of request alternate, so that a drift in the machine's speed affects both alike."""
    with _bare(testbed) as bare, _over_http(testbed) as over_http:
        pairs = [(_timed(bare, number), _timed(over_http, number)) for number in range(_WARM_UP + requests)]
    theirs, ours = (statistics.quantiles(times, n=100) for times in zip(*pairs[_WARM_UP:], strict=True))
    print_table(
        (f"{requests:,} requests", "bare round trip, ms", "HTTP reply, ms", "ratio"),
        [
            (f"p{p}", f"{theirs[p - 1]:.1f}", f"{ours[p - 1]:.1f}", f"{ours[p - 1] / theirs[p - 1]:.2f}")
            for p in (50, 99)
        ],
    )


def _timed(exchange: Exchange, number: int) -> float:
    time.sleep(_PAUSE_SECONDS)
    started = time.perf_counter()
    exchange(number)
    return 1000 * (time.perf_counter() - started)


@contextmanager
def _bare(testbed: Testbed) -> Iterator[Exchange]:
    """Produce a record, have another process copy it in a transaction, and read the committed copy."""
    workload, cluster = workloads.Routing(), testbed.cluster
    with floor(workload, testbed) as copier, Reader(cluster, "driver", follows=True) as reader:
        reader.assign({(copier.topic(workload.outputs[0], "out"), 0): 0})
        producer = Producer({"bootstrap.servers": cluster.bootstrap, "linger.ms": 0, "socket.nagle.disable": True})

        def exchange(number: int) -> None:
            request = b'<request ref="%d"/>' % number
            producer.produce(copier.topic(workload.input, "in"), request)
            producer.poll(0)
            if [record.value for record in reader.poll(60)] != [request]:
                raise Error(f"the bare round trip has lost request {number}")

        yield exchange


@contextmanager
def _over_http(testbed: Testbed) -> Iterator[Exchange]:
    app_file, port = Path(workloads.__file__).with_name("replies.dq"), free_port()
    with (
        Deployed(app_file, testbed.folder / "latency", testbed.cluster.bootstrap) as deployed,
        closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection,
    ):
        deployed.start_workers()
        deployed.start("gateway", "--port", port)
        eventually(lambda: is_listening(port))

        def exchange(number: int) -> None:
            connection.request("POST", "/queues/requests", b'<request ref="%d"/>' % number)
            if b'<reply ref="%d"/>' % number not in (reply := connection.getresponse().read()):
                raise Error(f"request {number} was answered with {reply!r}")

        yield exchange
