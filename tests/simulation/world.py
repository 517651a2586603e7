"""One seed: a workload on a layout under some kinds of fault, then calm until all is done, then the checker."""

from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

from tests.ledger.checker import Violation
from tests.simulation.books.workload import Bookkeeping
from tests.simulation.clients import Clients
from tests.simulation.disk import Rows
from tests.simulation.kafka import Kafka
from tests.simulation.ledger import Ledger
from tests.simulation.machines import Killed, Machine, Run
from tests.simulation.market.workload import Market
from topology.formats.deployment import TombstoneLife
from topology.kafka.connection import ClusterError
from topology.units import SECOND
from workers.engine.views import coordinator, sources
from workers.kafka.topic_metadata import TopicMetadata

_MACHINES = 3
_SKEW_SECONDS = 2
_CALM_STEPS = 20_000
_MAX_NESTING = 2


class World:
    """A world plays one seed. Its workload has `layouts`, `layout`, `sends`, `send`, `tick`, `follow_up`, `check`."""

    def __init__(self, seed, trace=False, workload=None):
        random = self.random = Random(seed)
        workload = workload or (Ledger, Market, Bookkeeping)[seed % 3]
        self.now = 1_800_000_000 * SECOND
        self.layout = random.choice(workload.layouts)
        self.deployment, self.context = workload.layout(self.layout)
        """A machine runs the context that is here when it starts."""
        self.topics = self.deployment.topics
        self.faults = Counter()
        """How often each has struck."""
        self._trace = trace
        self._addresses = list(self.context.plan.addresses())
        incoming, outgoing = self.topics.inputs(self.context.compiled), self.topics.outputs(self.context.compiled)
        counts = {topic: random.randint(1, 5) for topic in (*incoming.values(), *outgoing.values())}
        self.metadata = TopicMetadata(counts, dict.fromkeys(outgoing.values(), 1_000_000))
        groups = [group.name for group in self.context.plan.groups]
        histories = [queue for group in groups for queue in self.context.accessed_histories(group)]
        changelog = {*map(self.topics.state, groups), *map(self.topics.history, histories), self.topics.rows}
        self.kafka = Kafka(lambda: self.now, counts, changelog)
        self.workload = workload(Clients(self))
        self._unsent = workload.sends
        self._marks_crashes = random.random() < 0.3
        self._chunk = random.choice((2, 5, 2000)) if self.context.plan.home else 0
        """Small chunks spread a fill over transactions, and a step over records."""
        self._machines = []
        self._runs = []
        # Each seed leaves some kinds of fault out, since one kind can hide what another would show.
        events = (self._kill, self._rebalance, self._freeze, self._time_out, self._compact, self._shut_down_for_days)
        self._events = [event for event in events if random.random() < 0.6]
        self._rates = [random.choice((0, 0.005, 0.03)) for _ in range(3)]
        self.has_outages = self._shut_down_for_days in self._events

    def play(self):
        """Raises `Violation`."""
        with (
            TemporaryDirectory(prefix="demaq-") as self._folders,
            patch.object(coordinator, "FILL_ROWS", self._chunk),
            patch.object(sources, "PORTION_SIZE", 5 * self._chunk),
        ):
            try:
                for number in range(_MACHINES):
                    skew = self.random.randint(0, _SKEW_SECONDS * SECOND)
                    self._machines.append(Machine(self, f"m{number}", Rows(), skew, self._new_folder()))
                self._storm()
                while self.workload.follow_up():
                    self._storm()
            finally:
                for machine in self._machines:
                    machine.die()
        self.workload.check(_SKEW_SECONDS)

    def note(self, *what):
        if self._trace:
            print(f"{self.now / SECOND % 10**8:12.3f}", *what)

    def interleave(self, _step):
        """Sometimes lets the rest of the world go on while a client waits."""
        if self._nesting < _MAX_NESTING and self.random.random() < 0.08:
            self._nesting += 1
            for _ in range(self.random.randint(1, 12)):
                self._tick()
            self._nesting -= 1

    def interrupt(self, machine, step):
        """Plays what may happen while a task waits for Kafka or for its disk."""
        self.interleave(step)
        if not machine.is_dead and self.random.random() < self._crash_rate:
            self._kill(machine, f"crash {step}")
        if machine.is_dead:
            raise Killed
        if "store" not in step and self.random.random() < self._error_rate:
            self._strike(f"error {step}", machine.name)
            raise ClusterError(f"no answer {step}")

    def _storm(self):
        """Sends what is left to send under faults, and then lets all drain."""
        self._crash_rate, self._error_rate, self._event_rate = self._rates
        self._nesting = 0
        while self._unsent:
            self._tick()
        for _ in range(self.random.randrange(200)):
            self._tick()
        self._calm_down()

    def _new_folder(self):
        return Path(mkdtemp(dir=self._folders)) if self._marks_crashes else None

    def _tick(self):
        self.now += self.random.randrange(SECOND // 5)
        chance = self.random.random()
        if chance < self._event_rate and self._events:
            self.random.choice(self._events)()
        elif chance < 0.15 and self._unsent:
            self._unsent -= 1
            self.workload.send()
        elif chance < 0.3 or not self._runs:
            self._housekeeping()
        else:
            self._advance(self.random.choice(self._runs))
        self.workload.tick()

    def _advance(self, run):
        if run.is_in_step or run.machine.frozen_until > self.now:
            return
        run.is_in_step = True
        try:
            next(run.steps)
        except (Killed, StopIteration):
            self._runs = [other for other in self._runs if other is not run]
        run.is_in_step = False

    def _housekeeping(self):
        """Does the background work of Kafka and of the workers' main threads."""
        owned = {run.address for run in self._runs if not run.is_revoked}
        for address in self._addresses:
            if address not in owned and self.random.random() < 0.5:
                self._assign(address)
        for transaction in self.kafka.transactions.values():
            if transaction.is_committed and transaction.unmarked:
                transaction.mark_next()
        machine = self.random.choice(self._machines)
        if machine.context is not self.context and self.random.random() < 0.3:
            self._kill(machine, "rolling restart")
        elif self.random.random() < 0.2:
            machine.backup = Rows(machine.rows)
        for run in self._runs:
            inbox = (self.topics.inbox(run.address.group), run.address.partition)
            if run.machine is machine and inbox in run.committed:
                self.kafka.logs[inbox].trim(run.committed[inbox])

    def _assign(self, address):
        taken = [run.machine for run in self._runs if run.address == address]
        if free := [machine for machine in self._machines if machine not in taken]:
            self._runs.append(Run(self, self.random.choice(free), address))

    def _strike(self, fault, *details):
        self.faults[fault] += 1
        self.note("FAULT", fault, *details)

    def _kill(self, machine=None, fault="crash between steps"):
        machine = machine or self.random.choice(self._machines)
        self._strike(fault, machine.name)
        machine.die()
        self._runs = [run for run in self._runs if run.machine is not machine]
        rows, folder, fate = machine.rows, machine.folder, self.random.random()
        if fate < 0.2:
            self._strike("lost disk")
            rows, folder = Rows(), self._new_folder()
        elif fate < 0.4 and machine.backup is not None:
            self._strike("stale disk")
            rows = machine.backup
        self._machines[self._machines.index(machine)] = Machine(self, machine.name, rows, machine.skew, folder)

    def _rebalance(self):
        address = self.random.choice(self._addresses)
        self._strike("rebalance", address)
        for run in self._runs:
            run.is_revoked |= run.address == address

    def _freeze(self):
        """Its tasks go to others. It wakes up as their zombie, and fights for them until the next rebalance."""
        machine = self.random.choice(self._machines)
        self._strike("zombie", machine.name)
        machine.frozen_until = self.now + self.random.randrange(10 * SECOND)
        for run in [run for run in self._runs if run.machine is machine]:
            self._assign(run.address)

    def _time_out(self):
        for id, transaction in list(self.kafka.transactions.items()):
            if transaction.is_committed is None:
                self._strike("transaction timeout", id)
                self.kafka.hand_over(id, None)

    def _compact(self):
        self._strike("compaction")
        for (topic, _), log in self.kafka.logs.items():
            if topic in self.kafka.compacted:
                log.compact(self.now)

    def _shut_down_for_days(self):
        """Long enough for compaction to forget the tombstones."""
        for machine in list(self._machines):
            self._kill(machine, "outage")
        self._compact()
        self.now += (TombstoneLife().seconds + 1) * SECOND
        self._compact()

    def _calm_down(self):
        """One run of each task goes on, and nobody tells it whether it has been fenced."""
        self.note("no more faults")
        self._crash_rate = self._error_rate = self._event_rate = 0
        self._nesting = _MAX_NESTING
        for machine in [machine for machine in self._machines if machine.context is not self.context]:
            self._kill(machine, "rolling restart")
        self.random.shuffle(self._runs)
        self._runs = list({run.address: run for run in self._runs}.values())
        for _ in range(_CALM_STEPS):
            self.now += SECOND
            self._housekeeping()
            for run in self._runs:
                self._advance(run)
            if self._is_drained():
                return
        raise Violation("progress", f"not drained {_CALM_STEPS} steps after the last fault")

    def _is_drained(self):
        logs = self.kafka.logs
        return (
            len([run for run in self._runs if run.idle_at and not run.is_revoked]) == len(self._addresses)
            and all(at == logs[partition].end for run in self._runs for partition, at in (run.idle_at or {}).items())
            and not any(log.open for log in logs.values())
        )
