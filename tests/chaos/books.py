"""The books' outside world: one sender of messages and batches, and readers over OData and `demaq.connect`."""

import http.client
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

from lxml import etree

import demaq
from demaq.client.kafka.client import KafkaClient
from demaq.client.tables.reader import TablesBehind
from demaq.client.tables.versions import parse_version
from tests.ledger.audit import FEEDS, TABLES, Audit
from tests.ledger.books import EDITIONS, Books, Known
from tests.ledger.checker import Violation
from topology.formats.messages import new_id
from topology.kafka.connection import ClusterError
from topology.kafka.reading import Reader
from topology.plans.folder import PlanFolder
from workers.tables.snapshot import TableNotReady

_ACCOUNTS = 8
_SEND_SECONDS = 0.1
_READ_SECONDS = 0.3
_READS_OF_A_REPLICA = 40
"""Then `demaq.connect` starts over, with an empty replica."""
_PATIENCE_SECONDS = 5
_TIMEOUT_SECONDS = 240


class BooksLoad:
    """Sends and reads while it is entered, and audits each read. On leaving, it raises the first `Violation`."""

    def __init__(self, deployed, random, port):
        self.reads = Counter()
        """By reader and kind."""
        self._deployed = deployed
        self._random = random
        self._port = port
        self._books = Books(random, _ACCOUNTS)
        self._audit = Audit(self._books)
        self._stopping = threading.Event()

    def __enter__(self):
        self._stopping.clear()
        loops = (self._send, self._read_connected, partial(self._keep_reading, "OData", self._over_odata))
        self._pool = ThreadPoolExecutor(len(loops))
        self._loops = [self._pool.submit(loop) for loop in loops]
        return self

    def __exit__(self, error, *_):
        self._stopping.set()
        self._pool.shutdown(wait=not error)
        for loop in () if error else self._loops:
            loop.result()

    def check(self, until):
        """Call it after a drain. `until` waits for a true result."""
        deployed, app, audit = self._deployed, self._deployed.app, self._audit
        notices = deployed.outputs("notices")
        for reader, read in (("connect", partial(self._connected, app)), ("OData", self._over_odata)):
            version, tables = until(partial(read, stale=False))
            audit.check_read(reader, version, tables, self._books.known(notices))
            audit.check_end(tables, EDITIONS[0], notices, _bodies(app, "limits"))
        audit.check_one_order()
        audit.check_answers(deployed.outputs("answers"))
        for queue in FEEDS:
            audit.check_changes(queue, _bodies(app, queue), tables)
        held = sorted(
            (each.get("account"), int(each.get("amount"))) for each in map(etree.XML, _bodies(app, "balances"))
        )
        if [tuple(row.values()) for row in app.rows("Balances")] != held:
            raise Violation("exactly once", "the relation Balances differs from the history that it follows")

    def _send(self):
        deployed, books = self._deployed, self._books
        with KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster, deployed.variables) as client:
            while not self._stopping.wait(_SEND_SECONDS):
                if self._random.random() < 0.3:
                    number, batch = books.batch(client.application, new_id())
                    books.versions[number] = _repeated(client.change, batch)
                else:
                    checked = client.validator.receive(*books.message(), client.now(), id=new_id())
                    _repeated(client.submit, [checked.idempotent(True)])

    def _read_connected(self):
        deployed = self._deployed
        while not self._stopping.is_set():
            with (
                suppress(ClusterError),
                demaq.connect(deployed.plan_folder, deployed.bootstrap, deployed.variables) as app,
            ):
                self._keep_reading("connect", partial(self._connected, app), _READS_OF_A_REPLICA)

    def _keep_reading(self, reader, read, limit=None):
        """A fresh read must show all the notices that the reader has seen before it."""
        cluster, notices, attempts = self._deployed.cluster, [], 0
        with Reader(cluster, "chaos") as outputs:
            partitions = _repeated(cluster.partitions, [f"{self._deployed.name}.notices.out"])
            _repeated(outputs.assign, dict.fromkeys(partitions, 0))
            while attempts != limit and not self._stopping.wait(_READ_SECONDS):
                attempts, stale = attempts + 1, self._random.random() < 0.5
                notices += [record.value for record in outputs.poll(0)]
                known = Known() if stale else self._books.known(notices)
                if seen := read(stale=stale):
                    self._audit.check_read(reader, *seen, known)
                    self.reads[f"{'stale' if stale else 'fresh'} by {reader}"] += 1

    def _connected(self, app, stale):
        """The version and the tables, or `None` if they cannot be read at the moment."""
        with suppress(TablesBehind, TableNotReady), app.snapshot(stale=stale, timeout=_PATIENCE_SECONDS) as seen:
            return self._sighted(seen.version, map(seen.rows, TABLES))
        return None

    def _over_odata(self, stale):
        """Like `_connected`. The reads of one `$batch` are of one version."""
        body = json.dumps({"requests": [{"id": name, "method": "GET", "url": name} for name in TABLES]})
        headers = {"Content-Type": "application/json"} | ({"Prefer": "stale"} if stale else {})
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=_PATIENCE_SECONDS)) as connection:
            try:
                connection.request("POST", "/odata/books/$batch", body, headers)
                response = connection.getresponse()
                answer = response.read()
            except (OSError, http.client.HTTPException):
                return None
        parts = json.loads(answer)["responses"] if response.status == 200 else []
        statuses = {response.status, *(part["status"] for part in parts)}
        assert statuses <= {200, 503}, answer
        if 503 in statuses:
            return None
        [version] = {part["headers"]["demaq-version"] for part in parts}
        assert not any("@odata.nextLink" in part["body"] for part in parts)
        return self._sighted(version, (part["body"]["value"] for part in parts))

    def _sighted(self, version, tables):
        rows = ({tuple(value for column, value in row.items() if column != "rowId") for row in rows} for rows in tables)
        return parse_version(version, self._deployed.name), dict(zip(TABLES, rows, strict=True))


def _repeated(call, argument):
    """A call that has failed may have taken effect. An id makes repeating it safe."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        try:
            return call(argument)
        except ClusterError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _bodies(app, queue):
    return [message.body for message in app.messages(queue)]
