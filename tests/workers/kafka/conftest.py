from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.waiting import eventually
from topology.plans.folder import PlanFolder
from workers.kafka import worker as worker_module
from workers.kafka.worker import Worker


@pytest.fixture
def working(monkeypatch):
    """Runs a deployment's worker on a thread, with eager housekeeping. What ends the worker is raised on leaving."""
    monkeypatch.setattr(worker_module, "_HOUSEKEEPING_SECONDS", 0.1)

    @contextmanager
    def work(deployed, replica=0, until_ready=True, **options):
        folder, data = PlanFolder(deployed.plan_folder), deployed.data_folder(replica=replica)
        worker = Worker(folder, deployed.plan.groups[0].name, data, deployed.cluster, **options)
        with ThreadPoolExecutor(1) as pool:
            life = pool.submit(worker.run)
            worker.has_ended = life.done
            try:
                eventually(lambda: worker.is_ready or life.done() or not until_ready)
                yield worker
            finally:
                worker.stop()
            life.result()

    return work
