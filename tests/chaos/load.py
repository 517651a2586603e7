"""The ledger's outside world: senders on Kafka and HTTP, and the partner that takes receipts."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka import Producer

_HTTP_SENDERS = 2
_HTTP_SHARE = 0.05
_TICK_SECONDS = 0.05
_TIMEOUT_SECONDS = 240


class Partner(ThreadingHTTPServer):
    """The partner is an HTTP server that notes each receipt with its idempotency key."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}/receipts"
        self.receipts = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A killed gateway breaks its connections."""


class _Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) == length:
            self.server.receipts.append((self.headers["Idempotency-Key"], body))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class Load:
    """Sends about `rate` transfers a second while it is entered. On leaving, all are acknowledged."""

    def __init__(self, deployed, traffic, random, port, rate):
        self._traffic = traffic
        self._random = random
        self._port = port
        self._rate = rate
        self._producer = Producer(
            {"bootstrap.servers": deployed.bootstrap, "enable.idempotence": True, "log_level": 0, "linger.ms": 20}
        )
        counts = deployed.cluster.partition_counts()
        topics = {queue: f"{deployed.name}.{queue}.in" for queue in ("transfers", "batches")}
        self._lanes = {queue: [(topic, n) for n in range(counts[topic])] for queue, topic in topics.items()}
        self._failures = []
        self._stopping = threading.Event()

    def __enter__(self):
        self._stopping.clear()
        self._pool = ThreadPoolExecutor(1 + _HTTP_SENDERS)
        self._senders = [self._pool.submit(loop) for loop in (self._produce, *[self._post] * _HTTP_SENDERS)]
        return self

    def __exit__(self, error, *_):
        self._stopping.set()
        self._pool.shutdown(wait=not error)
        if not error:
            for sender in self._senders:
                sender.result()
            assert self._producer.flush(_TIMEOUT_SECONDS) == 0 and not self._failures, self._failures

    def poison(self):
        self.write(self._random.choice(self._lanes["transfers"]), self._traffic.poison())

    def write(self, lane, value):
        self._producer.produce(lane[0], value, partition=lane[1], on_delivery=self._delivered)

    def _delivered(self, error, _):
        if error:
            self._failures.append(error)

    def _produce(self):
        traffic, started, before = self._traffic, time.monotonic(), len(self._traffic.transfers)
        while not self._stopping.wait(_TICK_SECONDS):
            while len(traffic.transfers) - before < self._rate * (time.monotonic() - started):
                queue = "batches" if self._random.random() < 0.1 else "transfers"
                lane = self._random.choice(self._lanes[queue])
                self.write(lane, traffic.batch(lane) if queue == "batches" else traffic.transfer(lane).xml)
            self._producer.poll(0)

    def _post(self):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=20)) as connection:
            while not self._stopping.wait(_HTTP_SENDERS / (_HTTP_SHARE * self._rate)):
                transfer, deadline = self._traffic.transfer(), time.monotonic() + _TIMEOUT_SECONDS
                while not _is_accepted(connection, transfer):
                    assert time.monotonic() < deadline, f"the gateway does not take {transfer}"
                    time.sleep(0.1)
                self._traffic.acknowledge(transfer)


def _is_accepted(connection, transfer):
    """A request that got no answer may have been enqueued all the same. Its key makes repeating it safe."""
    with suppress(OSError, http.client.HTTPException):
        headers = {"Idempotency-Key": transfer.id, "Content-Type": "application/xml"}
        connection.request("POST", "/queues/transfers", transfer.xml, headers)
        response = connection.getresponse()
        answer = response.read()
        assert response.status in (202, 429) or response.status >= 500, (response.status, answer)
        return response.status == 202
    connection.close()
    return False
