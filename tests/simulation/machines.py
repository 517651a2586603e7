"""Workers without threads. What a `TaskThread` does in a loop, a `Run` does one step at a time."""

import math
from functools import partial

from tests.simulation.disk import Disk
from tests.simulation.kafka import Client
from topology.kafka.connection import ClusterError
from workers.engine.crashes import CrashMarks
from workers.kafka.active_task import ActiveTask
from workers.kafka.changelogged_task import restore
from workers.kafka.worker_context import WorkerContext


class Killed(BaseException):
    """Unwinds the code of a process that is no more."""


class Machine:
    """One life of a worker process, which may run tasks of every group."""

    def __init__(self, world, name, rows, skew, folder):
        """`folder` holds its crash marks. Without one it keeps none, and runs at full speed after a crash."""
        self.name = name
        self.folder = folder
        self._marks = folder and CrashMarks(folder)
        self.rows = rows
        self.skew = skew
        self.context = world.context
        self.backup = None
        self.is_dead = False
        self.frozen_until = 0
        self.step = partial(world.interrupt, self)
        disk, context = Disk(rows, self.step), world.context
        size = world.random.choice((0, 300, 1500, 10**6))
        bounds = {"transaction_seconds": math.inf, "transaction_bytes": size, "restore_bytes": 10 * size}
        self.workers = {
            group.name: WorkerContext(
                world.deployment,
                group.name,
                context,
                context,
                disk,
                clock=lambda: world.now + skew,
                crash_marks=self._marks,
                **bounds,
            )
            for group in context.plan.groups
        }

    def die(self):
        self.is_dead = True
        if self._marks:
            self._marks.abandon()


class Run:
    """One task on one machine. Like a task thread, it starts over after any error from Kafka."""

    def __init__(self, world, machine, address):
        self.machine = machine
        self.address = address
        self.is_revoked = False
        self.is_in_step = False
        self.committed = {}
        self.idle_at = None
        """The offsets at which its last step found nothing to do."""
        self._world = world
        self.steps = self._live()

    def _live(self):
        while not self.is_revoked:
            try:
                yield from self._restore_and_run()
            except ClusterError as error:
                self._world.note(f"{self.address} on {self.machine.name} starts over: {error}")
                self.idle_at = None
                yield

    def _restore_and_run(self):
        world = self._world
        id = world.deployment.topics.transactional_id(self.address)
        client = Client(world.kafka, id, world.random, self.machine.step)
        worker = self.machine.workers[self.address.group]
        restored = yield from restore(worker, self.address, world.metadata, client, client)
        task = ActiveTask(worker, restored, world.metadata, client, client)
        while not self.is_revoked:
            self.idle_at = None
            if task.work(0):
                task.commit()
                self.committed = task.positions()
                world.note(f"{self.address} on {self.machine.name} commits", self.committed)
            elif not (task.progress.timers or task.progress.next_tick or task.progress.is_filling):
                self.idle_at = task.exhausted_at()
            yield
