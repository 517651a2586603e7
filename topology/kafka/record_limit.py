"""Lowers an application's limits where its topics take smaller records than it would write."""

import dataclasses
from typing import Any

import msgspec

from topology.kafka.connection import Cluster
from topology.kafka.deployment import Deployment
from topology.model.application import Application
from topology.model.limits import Limits

RECORD_LIMIT = "max.message.bytes"
SEALED_BYTES = 96
"""The limit by which a migration seals a topic."""


class CappedLimits(Limits, frozen=True, kw_only=True):
    """Capped limits fit records of `cap` bytes. An error message takes up to seven eighths; the rest is for keys."""

    cap: int

    @property
    def max_error_bytes(self) -> int:
        return min(super().max_error_bytes, self.cap * 7 // 8)

    @property
    def max_record_bytes(self) -> int:
        return self.cap


def capped(limits: Limits, cap: int) -> Limits:
    """A message takes up to five eighths of a record of `cap` bytes, so that it fits into its error in base64."""
    if cap >= limits.max_record_bytes:
        return limits
    lowered: dict[str, Any] = {"max_message_bytes": min(limits.max_message_bytes, cap * 5 // 8), "cap": cap}
    return CappedLimits(**msgspec.structs.asdict(limits) | lowered)


def within_record_limit(application: Application, cluster: Cluster, deployment: Deployment) -> Application:
    """The application with limits that every topic of the deployment can hold."""
    topics = cluster.describe(deployment.durable_topics())
    found = (int(settings[RECORD_LIMIT]) for settings in cluster.topic_settings(topics).values())
    cap = min((limit for limit in found if limit != SEALED_BYTES), default=application.limits.max_record_bytes)
    limits = capped(application.limits, cap)
    return application if limits is application.limits else dataclasses.replace(application, limits=limits)
