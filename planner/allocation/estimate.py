"""Estimates a profile for an application that has none."""

from collections import defaultdict

from dqlang.tables.schema import TableKind
from topology.formats.profile import Edge, HomeUsage, Profile, QueueUsage, Usage
from topology.formats.versions import FORMAT_VERSION
from topology.model.application import Application, Rule
from topology.model.graph import MessageFlow, flows
from topology.model.home import HOME, client_relations, relations_from, source_queues, with_tables_above

_MESSAGES = 1000
_MESSAGE_BYTES = 500
_ADMISSION_SECONDS = 20e-6
_RULE_SECONDS = 150e-6
_READ_SECONDS = 100e-6
_CLAUSE_SECONDS = 30e-6
_CELL_BYTES = 16
_STEP_BYTES = 200
"""The size of a step on its way to the home, without its rows."""
_ROWS_CHANGED = {TableKind.CLIENT: 1, TableKind.HISTORY: 2, TableKind.VIEW: 1}
"""What a step is taken to change in each table that it reaches. A history relation also keeps its rows by message."""

ASSUMPTIONS = (
    f"every queue that is fed gets as many messages as any other, of {_MESSAGE_BYTES} bytes and with even keys, "
    f"and a rule takes {_RULE_SECONDS * 1e6:.0f} µs and {_READ_SECONDS * 1e6:.0f} µs more for each queue that it reads"
)
HOME_ASSUMPTIONS = (
    "Each relation that clients write gets that many batches of one row, "
    f"and a step takes {_CLAUSE_SECONDS * 1e6:.0f} µs for each clause of the views above it"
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
    if application.tables:
        profile.home = estimate_home(application, profile, batches=_MESSAGES)
    return profile


def estimate_home(application: Application, profile: Profile, batches: float) -> HomeUsage:
    """The load of the steps that the profile's messages make, and of so many batches for each client relation."""
    steps = [([name], batches) for name in client_relations(application)]
    steps += [(relations_from(application, [edge.source]), edge.count) for edge in step_edges(application, profile)]
    home = HomeUsage()
    for relations, count in steps:
        home.count += count
        for name in sorted(with_tables_above(application, relations)):
            table = application.tables[name]
            rows = count * _ROWS_CHANGED[table.kind]
            home.rows += rows
            home.bytes += rows * _row_bytes(application, name)
            home.seconds += count * len(table.clauses) * _CLAUSE_SECONDS
    return home


def step_edges(application: Application, profile: Profile) -> list[Edge]:
    """The steps that go to the home: one for each message of a queue that a relation follows."""
    edges = []
    for queue in sorted(source_queues(application) & profile.queues.keys()):
        size = _STEP_BYTES + sum(_row_bytes(application, name) for name in relations_from(application, [queue]))
        edges.append(Edge(queue, HOME, "", profile.queues[queue].count, profile.queues[queue].count * size))
    return edges


def _row_bytes(application: Application, table: str) -> int:
    return _CELL_BYTES * (1 + len(application.tables[table].columns))


def _feeding_flows(application: Application) -> dict[str, list[MessageFlow]]:
    feeding = defaultdict(list)
    for flow in flows(application):
        feeding[flow.target].append(flow)
    return feeding


def _seconds(rule: Rule) -> float:
    return _RULE_SECONDS + _READ_SECONDS * len(rule.queues_read)
