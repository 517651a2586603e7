"""The profile that a rewritten application would have under the workload that its original was profiled with."""

import copy

from topology.formats.profile import Edge, Profile, QueueUsage, Usage

KEYS_IN_A_LOOP = 5
"""How many slices a lookup in a loop is taken to need at least. A profile does not count them."""
_ADMISSION_SECONDS = 40e-6
_GENERATED_RULE_SECONDS = 120e-6


class Forecast:
    """A forecast is a copy of a profile, which a rewrite adjusts to the queues and rules that it adds and moves."""

    def __init__(self, profile: Profile) -> None:
        self.profile = copy.copy(profile)
        self.profile.queues = {name: copy.copy(usage) for name, usage in profile.queues.items()}
        self.profile.rules, self.profile.edges = dict(profile.rules), list(profile.edges)

    def usage(self, queue: str) -> QueueUsage:
        return self.profile.queues.setdefault(queue, QueueUsage())

    def size(self, queue: str) -> float:
        """The size of an average message, in bytes."""
        usage = self.usage(queue)
        return usage.bytes / usage.count if usage.count else 0

    def runs(self, rule: str) -> float:
        return self.profile.rules.get(rule, Usage()).count

    def flow(self, source: str, target: str, rule: str, count: float, size: float) -> None:
        """Adds messages that enter a generated queue."""
        usage = self.usage(target)
        usage.count += count
        usage.seconds += count * _ADMISSION_SECONDS
        usage.bytes += count * size
        self.profile.edges.append(Edge(source, target, rule, count, count * size))

    def generated_rule(self, rule: str, queue: str, count: float) -> None:
        seconds = count * _GENERATED_RULE_SECONDS
        self.profile.rules[rule] = Usage(self.runs(rule) + count, (self.runs(rule) + count) * _GENERATED_RULE_SECONDS)
        self.usage(queue).seconds += seconds

    def move(self, rule: str, source: str, target: str, share: float = 1) -> None:
        """Takes the work and the outputs of a rule to another queue. `share` of its runs are for `source`."""
        seconds = min(self.profile.rules.get(rule, Usage()).seconds * share, self.usage(source).seconds)
        self.usage(source).seconds -= seconds
        self.usage(target).seconds += seconds
        self.profile.edges = [
            Edge(target, edge.target, rule, edge.count, edge.bytes)
            if (edge.source, edge.rule) == (source, rule)
            else edge
            for edge in self.profile.edges
        ]

    def share(self, queue: str, among: tuple[str, ...]) -> float:
        total = sum(self.usage(name).count for name in among)
        return self.usage(queue).count / total if total else 0

    def copy(self, original: str, duplicate: str, *, reports_back: bool = False) -> None:
        """Adds a copy of a queue. With `reports_back`, each message tells its original when it leaves its slice."""
        usage = self.usage(original)
        self.flow(original, duplicate, "", usage.count, self.size(original))
        self.usage(duplicate).keys = usage.keys
        if reports_back:
            self.profile.edges.append(Edge(duplicate, original, "", usage.count, usage.bytes))
