"""The report of `planner plan`, as tables or as JSON."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from planner.output.home import home_section, unreachable_services
from planner.output.text import applied_rewrites, headline, page, paragraph, percent, table
from planner.planning import Planned
from topology.analysis.locality import describe
from topology.formats.json_files import json_text
from topology.formats.plan import Group
from topology.model.graph import OUTSIDE
from topology.model.home import HOME
from topology.plans.topics import Topics

_SHOWN_FLOWS = 10
_ROLES = {OUTSIDE: "(intake)", HOME: "(home)"}


def as_text(planned: Planned) -> str:
    return page(
        [
            headline(planned),
            _groups(planned),
            _queues(planned),
            home_section(planned),
            _cut(planned),
            applied_rewrites(planned),
            *map(paragraph, _notes(planned)),
        ]
    )


def as_json(planned: Planned) -> str:
    """The fields of `plan.json`, and the prediction."""
    layout = planned.layout
    prediction = {
        "estimated": planned.is_estimated,
        "rewrites": [site.name for site in planned.form.applied],
        "speedup": round(planned.speedup, 3),
        "single_worker_seconds": round(planned.baseline, 6),
        "worker_seconds": {group: [round(load, 6) for load in loads] for group, loads in layout.loads.items()},
        "hops": round(sum(edge.count * share for edge, share in layout.hops)),
        "hop_bytes": round(sum(edge.bytes * share for edge, share in layout.hops)),
    }
    if home := planned.plan.home and planned.profile.home:
        prediction["home"] = {"seconds": round(layout.work[HOME], 6), "steps": round(home.count)}
        prediction["rows_topic"] = {"records": round(home.rows), "bytes": round(home.bytes)}
    return json_text(msgspec.to_builtins(planned.plan) | {"prediction": prediction})


def placed_by(planned: Planned, queue: str) -> str:
    placement, key = planned.plan.placements[queue], planned.layout.fragmentation.key(queue)
    if placement.spread == "fixed":
        return f"partition {placement.partition}"
    return describe(key) if key else "evenly"


def _groups(planned: Planned) -> str:
    topics = Topics(planned.plan.application)

    def row(group: Group) -> list[str]:
        loads = " ".join(percent(load, planned.baseline) for load in planned.layout.loads[group.name])
        groups = {"intake": planned.plan.intake, "home": planned.plan.home and planned.plan.home.group}
        roles = ", ".join(role for role, name in groups.items() if name == group.name)
        name = f"{group.name} ({roles})" if roles else group.name
        return [
            name,
            str(group.workers),
            str(group.partitions),
            str(len(group.queues)),
            loads,
            topics.inbox(group.name),
        ]

    headings = ["Group", ">Replicas", ">Partitions", ">Queues", "Load of each worker", "Inbox topic"]
    return table(headings, map(row, planned.plan.groups))


def _queues(planned: Planned) -> str:
    topics, queues, used = Topics(planned.plan.application), planned.application.queues, planned.profile.queues
    order = {group.name: place for place, group in enumerate(planned.plan.groups)}
    rows = []
    placed, work, last_group = planned.layout.placement_of, planned.layout.work, None
    fragments = (fragment for fragment in planned.layout.fragments if fragment.queues)
    for fragment in sorted(fragments, key=lambda found: (order[placed(found).group], -work[found.name])):
        group = placed(fragment).group
        heading = ["" if group == last_group else group, percent(work[fragment.name], planned.baseline)]
        last_group = group
        for name in fragment.queues:
            count = "" if planned.is_estimated else f"{used[name].count if name in used else 0:,.0f}"
            history = topics.history(name) if queues[name].keeps_history else "-"
            rows.append([*heading, name, placed_by(planned, name), history, count])
            heading = ["", ""]
    headings = ["Group", ">Fragment's load", "Queue", "Placed by", "History topic", ">Messages"]
    width = len(headings) - planned.is_estimated
    return table(headings[:width], (row[:width] for row in rows))


def _cut(planned: Planned) -> str:
    messages, size = defaultdict[tuple[str, str], float](float), defaultdict[tuple[str, str], float](float)
    for edge, share in planned.layout.hops:
        if share > 1e-9:
            messages[edge.source, edge.target] += edge.count * share
            size[edge.source, edge.target] += edge.bytes * share
    if not messages:
        return "Cut traffic: none. No message takes a hop through Kafka."
    hops, total = sum(messages.values()), sum(usage.count for usage in planned.profile.queues.values())
    total += sum(edge.count for edge, _ in planned.layout.hops if edge.target == HOME)
    heaviest = sorted(messages, key=lambda flow: -messages[flow])[:_SHOWN_FLOWS]
    rows = (
        [*(_ROLES.get(end, end) for end in flow), f"{messages[flow]:,.0f}", f"{size[flow]:,.0f}"] for flow in heaviest
    )
    what = "messages and steps" if planned.plan.home else "messages"
    summary = (
        f"Cut traffic: {hops:,.0f} of {total:,.0f} {what} ({percent(hops, total)}, {sum(size.values()):,.0f} bytes) "
        "take a hop through Kafka. The largest flows:"
    )
    return f"{summary}\n\n{table(['From', 'To', '>Messages', '>Bytes'], rows)}"


def _notes(planned: Planned) -> Iterator[str]:
    placements, used = planned.plan.placements, planned.profile.queues
    if even := [name for name, placement in placements.items() if placement.spread == "even"]:
        yield (
            f"Spread evenly, and so with no order between outside messages: {', '.join(even)}. "
            "To keep such a queue in order by a key, give it a slicing, or give its input records that key."
        )
    unseen = [name for name in placements if name not in used and not planned.application.queues[name].is_built_in]
    if unseen and not planned.is_estimated:
        yield f"The profile has no message for these queues, so they count as idle: {', '.join(unseen)}."
    if planned.hosts > 1 and any(fragment.queues and not fragment.is_local for fragment in planned.layout.fragments):
        yield "Some fragments cannot be partitioned. `planner explain` says why, and what would help."
    yield from unreachable_services(planned)
