"""The ledger on a real cluster, with what faults need to strike it and to see it recover."""

import re
import time
from collections import defaultdict

from tests.chaos.books import BooksLoad
from tests.chaos.fleet import Fleet
from tests.chaos.load import Load
from tests.ledger.checker import Outcome
from tests.ledger.traffic import Traffic
from tests.support.waiting import eventually
from topology.formats.codec import Codec
from topology.kafka.connection import ClusterError
from topology.kafka.deployment import require_deployment
from topology.kafka.progress import NotDrained
from topology.kafka.reading import Reader
from topology.units import wall_clock

_ACCOUNTS = 2000
_HOLDS = (*[0] * 28, 1, 3)
_TIMEOUT_SECONDS = 240


class Installation:
    """An installation is the deployed ledger with its processes and its load."""

    def __init__(self, deployed, brokers, partner, random, rate):
        self.deployed = deployed
        self.cluster = deployed.cluster
        self.brokers = brokers
        self.random = random
        self.topics = require_deployment(self.cluster, deployed.plan).topics
        self.accounts = deployed.plan.group(deployed.plan.placements["balances"].group)
        """The group that holds the money, and that most faults strike."""
        self.traffic = Traffic(random, _ACCOUNTS, _HOLDS)
        self.takeovers = defaultdict(list)
        """In seconds, by cause."""
        self.fleet = Fleet(deployed)
        for group in (self.accounts, *deployed.plan.groups):
            self.fleet.add_worker(group.name)
        self.load = Load(deployed, self.traffic, random, self.fleet.port, rate)
        self.books = BooksLoad(deployed, random, self.fleet.port)
        self.partner = partner

    @property
    def workers(self):
        """The running ones of the accounts."""
        return [worker for worker in self.fleet.workers[self.accounts.name] if worker.is_wanted]

    def home_worker(self, besides=None):
        """The worker that runs the home task, once one does."""
        home = self.deployed.plan.home
        workers = [worker for worker in self.fleet.workers[home.group] if worker.is_wanted and worker is not besides]
        return self.until(lambda: next((worker for worker in workers if str(home) in _tasks_of(worker)), None))

    def until(self, probe):
        """Waits for a true result. Kafka may be out of reach meanwhile."""

        def attempt():
            self.fleet.supervise()
            try:
                return probe()
            except ClusterError:
                return None

        return eventually(attempt, _TIMEOUT_SECONDS)

    def await_recovery(self):
        """Returns when each task of the accounts has committed a message that it admitted after this call."""
        since = wall_clock()
        ends = {(self.topics.state(self.accounts.name), number): 0 for number in range(self.accounts.partitions)}

        def has_recovered():
            for partition, end in self.cluster.stable_ends(ends).items():
                record = reader.last(partition, end) if end > ends[partition] else None
                ends[partition] = end
                if record and record.key == b"p" and Codec().progress(record.value).seqno > since:
                    del ends[partition]
            return not ends

        with Reader(self.cluster, "chaos") as reader:
            self.until(has_recovered)

    def await_balance(self):
        """Returns when each worker of the accounts runs some of their tasks, and all tasks work."""
        self.until(lambda: all(map(_tasks_of, self.workers)))
        self.await_recovery()

    def time_takeover(self, cause, strike):
        started = time.monotonic()
        strike()
        self.await_recovery()
        self.takeovers[cause].append(time.monotonic() - started)

    def drain(self):
        """Also waits for the timers."""

        def is_done():
            self.deployed.app.drain(_TIMEOUT_SECONDS)
            with Reader(self.cluster, "chaos") as reader:
                states = [(self.topics.state(group), number) for group, number in self.deployed.plan.addresses()]
                records = [reader.last(state, end) for state, end in self.cluster.ends(states).items()]
            return not any(Codec().progress(record.value).timers for record in records if record)

        self._work_off_backlog()
        self.until(is_done)
        self.deployed.app.drain(_TIMEOUT_SECONDS)

    def time_restore(self):
        """Gives the records and the seconds that one worker without a disk takes for all tasks of the accounts."""
        workers = self.workers
        for worker in workers:
            worker.stop()
        first = workers[0]
        first.wipe()
        first.start()
        self.until(lambda: len(_restores(first)) >= self.accounts.partitions)
        return sum(records for records, _ in _restores(first)), max(seconds for _, seconds in _restores(first))

    def outcome(self):
        app = self.deployed.app
        return Outcome(
            journal=self.deployed.outputs("journal"),
            balances=[message.body for message in app.messages("balances")],
            advices=[message.body for message in app.messages("advices")],
            error_ids=[message.id for message in app.messages("errors")],
            receipts=self.partner.receipts,
        )

    def _work_off_backlog(self):
        """The load does not wait for the workers, so a slow machine has a long backlog. Only a standstill fails."""
        after = self.until(self._results)
        while True:
            try:
                return self.until(lambda: self.deployed.app.drain(_TIMEOUT_SECONDS) or True)
            except NotDrained:
                before, after = after, self.until(self._results)
                if after == before:
                    raise
                print(f"Still draining, at {after[1]:,} receipts.", flush=True)

    def _results(self):
        """Where the journal ends, and how many different receipts the partner has."""
        journal = f"{self.deployed.name}.journal.out"
        partitions = [(journal, number) for number in range(self.cluster.partition_counts()[journal])]
        return self.cluster.stable_ends(partitions), len(set(self.partner.receipts))


def _tasks_of(worker):
    latest = dict(re.findall(r"task (\S+) has (restored|stopped)", worker.output))
    return [task for task, event in latest.items() if event == "restored"]


def _restores(worker):
    found = re.findall(r"has restored (\d+) records in ([\d.]+) s", worker.output)
    return [(int(records), float(seconds)) for records, seconds in found]
