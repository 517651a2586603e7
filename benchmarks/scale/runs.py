"""Profiles the bookshop, and measures one plan of it."""

import itertools
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import KafkaException

from benchmarks.processes import cpu_seconds
from benchmarks.testbed import Testbed, delete_topics
from demaq.client.embedded.client import EmbeddedClient
from demaq.client.interface import ApplicationClient
from demaq.client.kafka.client import KafkaClient
from demaq.tools.children import Child
from demaq.tools.load.workload import read_workload
from dqlang.errors import Error
from planner.allocation import Strategy
from planner.planning import Planned, plan_application
from planner.rewrites import rewrite
from tests.support.deployments import Deployed
from topology.formats.json_files import json_text
from topology.kafka.connection import Cluster
from topology.messages.failures import describe_error
from topology.model.checking import load_application
from topology.plans.folder import PlanFolder
from topology.plans.topics import Topics
from workers.embedded.opening import open_embedded
from workers.metrics.profiling import Profiler

_WORKLOAD = Path(__file__).parents[2] / "examples" / "bookshop" / "workload.xml"
_RESTOCK_SECONDS = 1
"""The shortest that the bookshop allows. Each round waits it out, so that it has the deliveries that it ordered."""
_VARIABLES = {"restockDelay": f"PT{_RESTOCK_SECONDS}S"}
_TIMEOUT_SECONDS = 600
_BATCH = 5000

_Messages = Sequence[tuple[str, bytes]]


class Variant(NamedTuple):
    """A variant is one way to plan the bookshop."""

    workers: int
    strategy: Strategy
    is_rewritten: bool


_SINGLE = Variant(1, Strategy.REFINED, is_rewritten=False)


class Round(NamedTuple):
    """A round holds the CPU seconds that the same requests took on a single worker, and on each of several."""

    single: float
    workers: list[float]

    @property
    def speedup(self) -> float:
        return self.single / max(self.workers)


class Bookshop:
    """The bookshop gives every run the same messages: master data, a warm-up, and the measured rounds."""

    def __init__(self, testbed: Testbed, scale: float, warm_up: int, rounds: int, requests: int) -> None:
        workload = read_workload(_WORKLOAD, scale)
        mix = workload.mix(seed=1)
        self._setting = testbed
        self._app_file = workload.app_file
        self._master_data = list(workload.setup(seed=1))
        self._warm_up = list(itertools.islice(mix, warm_up))
        self._rounds = [list(itertools.islice(mix, requests)) for _ in range(rounds)]
        # The planner gets other requests of the same mix, as it would in use.
        self._sample = list(itertools.islice(workload.mix(seed=2), requests))
        self._profile_file = testbed.folder / "profile.json"
        self._record_profile()
        self._sites: dict[int, list[str]] = {}

    def planned(self, variant: Variant) -> Planned:
        return plan_application(self._app_file, profiles=[self._profile_file], **self._planning(variant))

    def measure(self, variant: Variant) -> list[Round]:
        """The plan alternates with a single worker, so that a drift in the machine's speed affects both alike."""
        with self._running(_SINGLE) as single, self._running(variant) as several:
            return [Round(sum(single(requests)), several(requests)) for requests in self._rounds]

    def sites(self, workers: int) -> list[str]:
        """The rewrites that `--rewrite all` chooses, whatever the strategy."""
        if workers not in self._sites:
            chosen = rewrite(load_application(self._app_file), self._profile, workers, ["all"])
            self._sites[workers] = [site.name for site in chosen.applied]
        return self._sites[workers]

    def _planning(self, variant: Variant) -> dict[str, Any]:
        rewrites = ",".join(self.sites(variant.workers)) if variant.is_rewritten else None
        return {"hosts": variant.workers, "strategy": variant.strategy, "rewrites": rewrites}

    def _record_profile(self) -> None:
        with EmbeddedClient(open_embedded(self._app_file, self._setting.folder / "profiled", _VARIABLES)) as app:
            _feed(app, self._master_data)
            _feed(app, self._warm_up)
            app.observe(profiler := Profiler(app.application, _VARIABLES))
            _feed(app, self._sample)
        self._profile = profiler.profile()
        profiler.write(self._profile_file)

    @contextmanager
    def _running(self, variant: Variant) -> Iterator[Callable[[_Messages], list[float]]]:
        """Gives a function that sends requests, and tells the CPU seconds that each worker has spent on them."""
        name = f"bookshop-{uuid.uuid4().hex[:8]}"
        with ExitStack() as stack:
            stack.callback(delete_topics, self._setting.cluster, name)
            deployed = stack.enter_context(self._deployed(name, variant))
            groups = deployed.plan.groups
            workers = [deployed.start_worker(group.name, n) for group in groups for n in range(group.workers)]
            client = KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster, _VARIABLES)
            stack.callback(client.close)
            _wait_until_assigned(deployed, workers)
            _feed(client, self._master_data)
            _feed(client, self._warm_up)
            yield partial(_spent_on, client, workers)
            self._check(client)

    def _deployed(self, name: str, variant: Variant) -> Deployed:
        profile_file = self._setting.folder / f"{name}.json"
        profile_file.write_text(json_text(msgspec.structs.replace(self._profile, application=name)))
        return Deployed(
            self._app_file,
            self._setting.folder / name,
            self._setting.cluster.bootstrap,
            _VARIABLES,
            name=name,
            profiles=[profile_file],
            **self._planning(variant),
        )

    def _check(self, client: ApplicationClient) -> None:
        if errors := client.messages("errors"):
            raise Error(f"the bookshop has {len(errors)} errors, such as {describe_error(errors[0])}")
        replies, requests = len(client.messages("replies")), len(self._warm_up) + sum(map(len, self._rounds))
        if replies != requests:
            raise Error(f"the bookshop has given {replies} replies to {requests} requests")


def _feed(client: ApplicationClient, messages: _Messages) -> None:
    checked = [client.validate(queue, body) for queue, body in messages]
    for start in range(0, len(checked), _BATCH):
        client.submit(checked[start : start + _BATCH])
    client.drain(_TIMEOUT_SECONDS)
    time.sleep(_RESTOCK_SECONDS)
    client.drain(_TIMEOUT_SECONDS)


def _spent_on(client: ApplicationClient, workers: Sequence[Child], requests: _Messages) -> list[float]:
    before = [cpu_seconds(worker) for worker in workers]
    _feed(client, requests)
    return [cpu_seconds(worker) - start for worker, start in zip(workers, before, strict=True)]


def _wait_until_assigned(deployed: Deployed, workers: Sequence[Child]) -> None:
    """Waits until each worker has its partitions, so that no task moves during the measurement."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    for group in deployed.plan.groups:
        name = Topics(deployed.plan.application).consumer_group(group.name)
        while _partitions_by_member(deployed.cluster, name) != [group.partitions // group.workers] * group.workers:
            if time.monotonic() > deadline or not all(worker.is_running for worker in workers):
                raise Error(f"the workers of {group.name} have not all taken up their partitions")
            time.sleep(0.3)


def _partitions_by_member(cluster: Cluster, group: str) -> list[int]:
    try:
        description = cluster.admin.describe_consumer_groups([group])[group].result()
    except KafkaException:  # A new broker is still loading its coordinator.
        return []
    return [len(member.assignment.topic_partitions) for member in description.members]
