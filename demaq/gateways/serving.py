"""Runs an embedded application: its rules in the calling thread, and its gateways beside them."""

import threading
from time import monotonic

from demaq.client.embedded.client import EmbeddedClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.core.telemetry import log
from topology.model.application import Application

_IDLE_WAIT = 0.25
_GATEWAY_WAIT = 0.02
"""The wait for work while only the gateways keep the process from ending."""


def serve(
    client: EmbeddedClient,
    config: GatewayConfig,
    is_ready: threading.Event,
    stopping: threading.Event,
    *,
    until_idle: bool,
) -> None:
    """Sets `is_ready` when all ports are open, and returns once `stopping` is set."""
    if not until_idle:
        _warn_of_unconnected_queues(client.application, config)
    if needs_gateways(client.application, config):
        _serve_with_gateways(client, config, is_ready, stopping, until_idle)
        return
    is_ready.set()
    while not stopping.is_set():
        if not client.step():
            if until_idle:
                return
            client.wait_for_work(_IDLE_WAIT)


def _serve_with_gateways(
    client: EmbeddedClient,
    config: GatewayConfig,
    is_ready: threading.Event,
    stopping: threading.Event,
    until_idle: bool,
) -> None:
    from demaq.gateways.service import Gateways  # Slow to import.

    with Gateways(client, config, on_failure=stopping.set) as gateways:
        is_ready.set()
        worked_at = monotonic()
        while not stopping.is_set():
            may_end = until_idle and gateways.is_idle_since(worked_at)  # Before the step, which sees what they sent.
            if client.step():
                worked_at = monotonic()
            elif may_end:
                for queue in gateways.undelivered_queues():
                    log.warning("%s has undelivered messages; a later run with the same --data tries them again", queue)
                break
            else:
                client.wait_for_work(_GATEWAY_WAIT if until_idle else _IDLE_WAIT)
        gateways.stop()
        while gateways.is_running():  # Callers may still be waiting for their replies.
            if not client.step():
                client.wait_for_work(_GATEWAY_WAIT)


def needs_gateways(application: Application, config: GatewayConfig) -> bool:
    """Whether gateways would take messages from remote systems, or deliver any to them."""
    queues = application.queues.values()
    return bool(config.port or config.cluster) or any(queue.interface.needs_gateway for queue in queues)


def _warn_of_unconnected_queues(application: Application, config: GatewayConfig) -> None:
    """A queue that names no interface is meant to work without either flag, so it gets no warning."""
    for queue in (queue for queue in application.queues.values() if queue.interface.name):
        if queue.interface.has_topic and not config.cluster:
            log.warning("%s is not connected to Kafka, since there is no --bootstrap", queue.name)
        elif queue.interface.takes_posts and not config.port:
            log.warning("%s is not served, since there is no --port", queue.name)
    for service in () if config.port else application.services:
        log.warning("%s is not served, since there is no --port", service)
