"""Upgrades a deployment of the last release to this code, on a real broker, while the load goes on."""

import subprocess
import uuid
from collections import defaultdict
from contextlib import ExitStack
from itertools import accumulate
from random import Random

import pytest
from lxml import etree

import demaq
from demaq.tools.broker import free_port
from demaq.tools.children import Child
from tests.chaos.fleet import Process
from tests.chaos.load import Load, Partner
from tests.ledger.checker import Entry, Outcome, check
from tests.ledger.traffic import LEDGER, Traffic
from tests.support import plain_clients
from tests.support.commands import command_line
from tests.support.releases import Release
from tests.support.waiting import eventually
from topology.formats.versions import FORMAT_VERSION
from topology.kafka.connection import Cluster
from topology.kafka.deployment import find_deployment
from topology.kafka.progress import ProgressMonitor
from topology.kafka.reading import Reader
from topology.units import wall_clock

RELEASE = "d004651"
STATEMENTS = """
create queue income kind basic mode persistent;
create queue totals kind outgoing mode transient;
create class statement mode persistent;
create slicing earned queue income value /*/@account;

create rule note for credits enqueue message /money into income;

create rule total for income (
  enqueue message <total id="{/money/@id}" account="{/money/@account}"
                         sum="{sum(qs:slice(/*/@account, 'earned')/money/xs:integer(@amount))}"/>
    into totals with key value string(/money/@account),
  create queue {"statement-" || /money/@account} class statement,
  enqueue message /money into {"statement-" || /money/@account}
);
"""
"""Adds a running total and a dynamic queue for each account to the ledger."""
KEYED_CLEARING = "create slicing cleared queue holds value /*/@account queue clearings value /*/@account;"
"""Without it the two planners place these queues differently, and the new plan is a migration."""
HOLDS = (0, 0, 0, 0, 0, 0, 1, 8)
"""In seconds. The long timers are set by one release and fired by the other."""
TIMEOUT_SECONDS = 240


class Installation:
    """The ledger on the broker, with commands of either release. A release is given as its `command_line`."""

    def __init__(self, source, folder, bootstrap, partner, resources):
        self.name = f"ledger-{uuid.uuid4().hex[:8]}"
        self.bootstrap = bootstrap
        self.cluster = Cluster(bootstrap)
        self.port = free_port()
        self.variables = {"partner": partner.url}
        self.processes = []
        self._folder = folder
        self._resources = resources
        self._source = folder / f"{self.name}.dq"
        self._source.write_text(source)
        settings = folder / "short-session.properties"
        settings.write_text("session.timeout.ms=3000\nheartbeat.interval.ms=200\n")
        self._options = ("--bootstrap", bootstrap, "--kafka-config", settings, "--set", f"partner={partner.url}")

    def deploy(self, release, plan):
        self.plan_folder = self._folder / plan
        planning = ("plan", self._source, "--hosts", 1, "--partitions-per-host", 4, "--out", self.plan_folder)
        for arguments in (planning, ("apply", self.plan_folder, *self._options)):
            done = subprocess.run(release("planner", *arguments), capture_output=True, text=True, timeout=240)
            assert done.returncode == 0, done.stdout + done.stderr
            print(done.stdout)
        self.deployment = find_deployment(self.cluster, self.name)

    def start_worker(self, release, disk):
        (group,) = self.deployment.plan.groups
        return self._start(release, "worker", "--group", group.name, "--data", self._folder / disk)

    def start_gateway(self, release):
        return self._start(release, "gateway", "--port", self.port)

    def progress(self):
        with Reader(self.cluster, self.deployment.topics.reader_group) as reader:
            return list(ProgressMonitor(self.cluster, self.deployment, reader, ()).progress().values())

    def await_work(self):
        """Returns when every task has committed a message that it took after this call."""
        since = wall_clock()
        eventually(lambda: all(progress.seqno > since for progress in self.progress()), TIMEOUT_SECONDS)

    def _start(self, release, command, *arguments):
        line = release("demaq", command, self.plan_folder, *self._options, *arguments)
        process = Process(lambda output: Child(line, output), self._folder / f"{len(self.processes)}-{command}.log")
        self._resources.callback(process.kill)
        self.processes.append(process)
        return process


@pytest.fixture
def partner():
    with Partner() as server:
        yield server


@pytest.fixture
def ledger(bootstrap, tmp_path, partner, migrates):
    source = LEDGER.read_text() + STATEMENTS + ("" if migrates else KEYED_CLEARING)
    with ExitStack() as resources:
        yield (installation := Installation(source, tmp_path, bootstrap, partner, resources))
        for process in installation.processes:
            print(f"--- {process.log.name}\n{process.output[-3000:]}")


@pytest.mark.parametrize("migrates", [False, True], ids=["same-layout", "migration"])
def test_an_upgrade_in_mid_stream_loses_duplicates_and_reorders_nothing(ledger, partner, tmp_path, migrates):
    old, new = Release(RELEASE, tmp_path / "release").command_line, command_line
    traffic = Traffic(Random(1), accounts=40, holds=HOLDS)
    ledger.deploy(old, "old-plan")
    assert ledger.deployment.version == 1
    gateway, first, second = ledger.start_gateway(old), ledger.start_worker(old, "a"), ledger.start_worker(old, "b")

    def send_more(transfers):
        load.poison()
        goal = len(traffic.transfers) + transfers
        eventually(lambda: len(traffic.transfers) > goal)

    eventually(lambda: all("has restored" in worker.output for worker in (first, second)), TIMEOUT_SECONDS)
    load = Load(ledger, traffic, Random(2), ledger.port, rate=40)
    with load:
        send_more(150)
        ledger.await_work()
        eventually(lambda: partner.receipts)

        # A new worker takes the disk and the backlog of an old one that has crashed. The other old one works on.
        first.kill()
        send_more(50)
        assert any(progress.timers for progress in ledger.progress())
        first = ledger.start_worker(new, "a")
        eventually(lambda: not (second.child.is_running or gateway.child.is_running), TIMEOUT_SECONDS)
        assert all("error: found a record of format 02" in process.output for process in (second, gateway))

        # New processes alone, one of them without a disk, on the plan of the release.
        gateway, second = ledger.start_gateway(new), ledger.start_worker(new, "c")
        eventually(lambda: "has restored" in second.output, TIMEOUT_SECONDS)
        send_more(20)
        ledger.await_work()

        ledger.deploy(new, "new-plan")
        assert (ledger.deployment.version, bool(ledger.deployment.suffix)) == (FORMAT_VERSION, migrates)
        for process in (gateway, first, second):
            process.stop()
        send_more(20)
        ledger.start_gateway(new), ledger.start_worker(new, "a"), ledger.start_worker(new, "b")
        ledger.await_work()

    with demaq.connect(ledger.plan_folder, ledger.bootstrap, ledger.variables) as app:
        app.drain(TIMEOUT_SECONDS)
        eventually(lambda: not any(progress.timers for progress in ledger.progress()))
        app.drain(TIMEOUT_SECONDS)
        journal = outputs(ledger, "journal")
        balances, advices = ([message.body for message in app.messages(queue)] for queue in ("balances", "advices"))
        errors = [message.id for message in app.messages("errors")]
        check(traffic, Outcome(journal, balances, advices, errors, partner.receipts))
        check_statements(traffic, journal, outputs(ledger, "totals"), app)
    assert not [process.log.name for process in ledger.processes if "Traceback" in process.output]


def outputs(ledger, queue):
    return [record.value() for record in plain_clients.consume(ledger.bootstrap, f"{ledger.name}.{queue}.out")]


def check_statements(traffic, journal, totals, app):
    """Each account's totals and its dynamic queue follow its credits, one for one and in order."""
    credits, sums = defaultdict(list), defaultdict(list)
    for entry in sorted(map(Entry.parse, journal)):
        if entry.kind == "credit":
            credits[entry.account].append(entry.id)
    for total in map(etree.fromstring, totals):
        sums[total.get("account")].append((total.get("id"), int(total.get("sum"))))
    assert credits and sums.keys() == credits.keys()
    for account, ids in credits.items():
        assert sums[account] == list(zip(ids, accumulate(traffic.transfers[id].amount for id in ids), strict=True))
        assert [etree.fromstring(message.body).get("id") for message in app.messages(f"statement-{account}")] == ids
