"""The processes of a deployment, kept alive as an orchestrator would."""

import shutil
from functools import partial

from demaq.tools.broker import free_port


class Process:
    """A worker or a gateway, over all its lives."""

    def __init__(self, launch, log, data=None):
        self.log = log
        self.data = data
        self._launch = launch
        self.start()

    @property
    def pid(self):
        return self.child.process.pid

    @property
    def output(self):
        """Of its present life."""
        return self.log.read_bytes()[self._born_at :].decode(errors="replace")

    def start(self):
        with self.log.open("ab") as log:
            self._born_at = log.tell()
            self.child = self._launch(output=log)
        self.is_wanted = True

    def kill(self):
        self.is_wanted = False
        self.child.kill()

    def stop(self):
        self.is_wanted = False
        self.child.stop()

    def wipe(self):
        shutil.rmtree(self.data, ignore_errors=True)

    def pause(self):
        self.child.pause()

    def resume(self):
        self.child.resume()


class Fleet:
    """A fleet is the gateway and the workers of one deployment."""

    def __init__(self, deployed):
        self.workers = {group.name: [] for group in deployed.plan.groups}
        self.port = free_port()
        self.unplanned_exits = []
        self._deployed = deployed
        self.gateway = Process(partial(deployed.start, "gateway", "--port", self.port), deployed.folder / "gateway.log")

    @property
    def processes(self):
        return [self.gateway, *(worker for group in self.workers.values() for worker in group)]

    def add_worker(self, group):
        replica, deployed = len(self.workers[group]), self._deployed
        log, data = deployed.folder / f"{group}-{replica}.log", deployed.data_folder(group, replica)
        self.workers[group].append(Process(partial(deployed.start_worker, group, replica), log, data))

    def supervise(self):
        """Restarts what has ended by itself, as a process may that starts while a broker is down."""
        for process in self.processes:
            if process.is_wanted and not process.child.is_running:
                assert "Traceback" not in process.output, f"{process.log.name}:\n{process.output[-3000:]}"
                self.unplanned_exits.append(f"{process.log.stem}: {process.output.strip()[-300:]}")
                process.kill()
                process.start()
