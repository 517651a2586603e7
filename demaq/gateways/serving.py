"""Keeps an embedded application going: its rules in the calling thread, and its gateways beside them."""

import threading
from time import monotonic

from demaq.client.embedded.client import EmbeddedClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.core.telemetry import log
from topology.model.application import Application

_IDLE_WAIT = 0.25
_GATEWAY_WAIT = 0.02
"""While only the gateways keep it from ending."""


def serve(
    client: EmbeddedClient,
    site: GatewayConfig,
    is_ready: threading.Event,
    stopping: threading.Event,
    *,
    until_idle: bool,
) -> None:
    """Sets `is_ready` when all ports are open, and returns once `stopping` is set."""
    if not until_idle:
        _warn_of_unconnected_queues(client.application, site)
    if meets_outside(client.application, site):
        _serve_with_gateways(client, site, is_ready, stopping, until_idle)
        return
    is_ready.set()
    while not stopping.is_set():
        if not client.step():
            if until_idle:
                return
            client.wait_for_work(_IDLE_WAIT)


def _serve_with_gateways(
    client: EmbeddedClient, site: GatewayConfig, is_ready: threading.Event, stopping: threading.Event, until_idle: bool
) -> None:
    from demaq.gateways.service import Gateways  # Slow to import.

    with Gateways(client, site, on_failure=stopping.set) as gateways:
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


def meets_outside(application: Application, site: GatewayConfig) -> bool:
    """Whether gateways would take messages from the outside, or deliver any to it."""
    queues = application.queues.values()
    return bool(site.port or site.cluster) or any(q.has_outbox or q.interface.name in ("file", "smtp") for q in queues)


def _warn_of_unconnected_queues(application: Application, site: GatewayConfig) -> None:
    for queue in application.queues.values():
        if queue.interface.name == "kafka" and not site.cluster:
            log.warning("%s is not connected to Kafka, since there is no --bootstrap", queue.name)
        elif queue.kind == "incoming" and queue.interface.name in ("http", "soap") and not site.port:
            log.warning("%s is not served, since there is no --port", queue.name)
