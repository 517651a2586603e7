"""Estimates a profile for an application that has none."""

from collections import defaultdict

from topology.formats.profile import Edge, Profile, QueueUsage, Usage
from topology.formats.versions import FORMAT_VERSION
from topology.model.application import Application, Rule
from topology.model.graph import MessageFlow, flows

_MESSAGES = 1000
_MESSAGE_BYTES = 500
_ADMISSION_SECONDS = 20e-6
_RULE_SECONDS = 150e-6
_READ_SECONDS = 100e-6

ASSUMPTIONS = (
    f"every queue that is fed gets as many messages as any other, of {_MESSAGE_BYTES} bytes and with even keys, "
    f"and a rule takes {_RULE_SECONDS * 1e6:.0f} µs and {_READ_SECONDS * 1e6:.0f} µs more for each queue that it reads"
)


def estimate(application: Application) -> Profile:
    profile = Profile(FORMAT_VERSION, application.name)
    for name, feeding in _feeding_flows(application).items():
        share = _MESSAGES / len(feeding)
        profile.edges += [Edge(*flow, share, share * _MESSAGE_BYTES) for flow in feeding]
        usage = profile.queues[name] = QueueUsage(_MESSAGES, _MESSAGES * _ADMISSION_SECONDS, _MESSAGES * _MESSAGE_BYTES)
        for rule in application.queues[name].rules:
            runs, seconds = profile.rules.setdefault(rule.name, Usage()), _MESSAGES * _seconds(rule)
            runs.count += _MESSAGES
            runs.seconds += seconds
            usage.seconds += seconds
    return profile


def _feeding_flows(application: Application) -> dict[str, list[MessageFlow]]:
    feeding = defaultdict(list)
    for flow in flows(application):
        feeding[flow.target].append(flow)
    return feeding


def _seconds(rule: Rule) -> float:
    return _RULE_SECONDS + _READ_SECONDS * len(rule.queues_read)
