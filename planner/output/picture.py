"""The plan as a picture in the manner of the paper's Figure 1: flow solid, history access dashed, groups boxed."""

import html
from collections import Counter

import graphviz

from dqlang.ast import QueueKind
from dqlang.errors import Error, counted
from dqlang.printer import print_expression
from dqlang.tables.schema import TableKind
from planner.output.report import placed_by
from planner.output.text import percent
from planner.planning import Planned
from topology.formats.plan import Group
from topology.messages.failures import printable
from topology.model.application import Application, Queue
from topology.model.graph import OUTSIDE, accesses, flows
from topology.model.home import HOME, source_queues

_FONT = {"fontname": "Helvetica,Arial,sans-serif"}
_ACCESS = {"style": "dashed", "color": "#c62828"}
_MAX_ARROWS_OUT = 4
"""An outgoing queue with more sources gets no arrows, which would hide the rest. Each source names it instead."""
_FILLS = {"incoming": "#d6e9fb", "outgoing": "#d9f0d3", "echo": "#fdeec0", "basic": "white"}
_TABLE_SHAPES = {TableKind.CLIENT: "cylinder", TableKind.HISTORY: "cylinder", TableKind.VIEW: "hexagon"}
_ROWS = {"color": "#6a1b9a"}
_MAX_KEY_CHARACTERS = 36
_MAX_SPLINED_QUEUES = 150
"""Graphviz's layered layout takes minutes for a dense graph much beyond this."""


def as_svg(planned: Planned) -> str:
    try:
        return str(drawing(planned).pipe(format="svg", encoding="utf-8", quiet=True))
    except graphviz.ExecutableNotFound:
        raise Error(
            "the picture needs the program `dot`; install Graphviz (`apt install graphviz`, `brew install graphviz`)"
        ) from None
    except graphviz.CalledProcessError as error:
        raise Error(f"Graphviz could not draw the plan: {error}") from None


def drawing(planned: Planned) -> graphviz.Digraph:
    application = planned.application
    moves = dict.fromkeys((source, target) for source, target, _ in flows(application) if source not in (OUTSIDE, HOME))
    moves |= {(name, queue.attachments): None for name, queue in application.queues.items() if queue.attachments}
    mirrored = (
        (name, read)
        for rule in application.rules.values()
        for name in rule.queues
        for read in sorted(rule.mirrors_read)
    )
    reads = dict.fromkeys(
        (source, target) for source, target in (*accesses(application), *mirrored) if source != target
    )
    linked = {name for pair in (*moves, *reads) for name in pair} | source_queues(application)
    linked |= application.scheduled_queues
    linked.update(name for rule in application.rules.values() if rule.tables_read for name in rule.queues)
    arrows = Counter(target for _, target in moves if application.queues[target].kind is QueueKind.OUTGOING)
    named = [move for move in moves if arrows[move[1]] > _MAX_ARROWS_OUT]
    # Numbers for names: Graphviz gives some characters of a node's name a meaning.
    nodes = {
        name: f"q{number}"
        for number, name in enumerate(application.queues)
        if name in linked or not application.queues[name].is_built_in
    }
    graph = graphviz.Digraph(
        "plan",
        graph_attr={**_FONT, "label": _caption(planned), "labelloc": "t", "newrank": "true"}
        | {"nodesep": "0.25", "ranksep": "0.3"},
        node_attr={**_FONT, "shape": "box", "style": "rounded,filled", "fontsize": "12", "margin": "0.1,0.04"},
        edge_attr={"color": "#37474f", "arrowsize": "0.7"},
        engine="dot" if len(nodes) + len(application.tables) <= _MAX_SPLINED_QUEUES else "osage",
    )
    for number, group in enumerate(planned.plan.groups):
        graph.subgraph(_box(planned, group, f"cluster_{number}", nodes, named))
    for source, target in moves:
        if arrows[target] <= _MAX_ARROWS_OUT:
            graph.edge(nodes[source], nodes[target])
    for source, target in reads:
        if (target, source) not in reads:
            graph.edge(nodes[source], nodes[target], **_ACCESS)
        elif source < target:
            graph.edge(nodes[source], nodes[target], dir="both", **_ACCESS)
    _link_schedules(graph, application, nodes)
    _link_tables(graph, application, nodes)
    return graph


def _link_schedules(graph: graphviz.Digraph, application: Application, queues: dict[str, str]) -> None:
    for number, schedule in enumerate(application.schedules.values()):
        node, cron = f"c{number}", _text(print_expression(schedule.cron))
        label = f'<schedule {_text(schedule.name)}<br/><font point-size="10" color="#455a64">{cron}</font>>'
        graph.node(node, label, shape="ellipse", style="filled", fillcolor=_FILLS["echo"])
        graph.edge(node, queues[schedule.queue.name])


def _table_nodes(application: Application) -> dict[str, str]:
    return {name: f"t{number}" for number, name in enumerate(application.tables)}


def _link_tables(graph: graphviz.Digraph, application: Application, queues: dict[str, str]) -> None:
    """Draws the way of the rows: from queues and services to tables, and on to views, queues and services."""
    tables = _table_nodes(application)
    for table in application.tables.values():
        for queue in sorted(table.queues) if table.source else ():
            graph.edge(queues[queue], tables[table.name], **_ROWS)
        for name in table.inputs:
            graph.edge(tables[name], tables[table.name], **_ROWS)
    for queue, name in application.changes_queues.items():
        graph.edge(tables[name], queues[queue], **_ROWS)
    rules = application.rules.values()
    for queue, name in sorted({(queue, name) for rule in rules for queue in rule.queues for name in rule.tables_read}):
        graph.edge(queues[queue], tables[name], **_ACCESS)
    for number, service in enumerate(application.services.values()):
        node = f"s{number}"
        graph.node(node, f"<service {_text(service.name)}>", shape="component", style="filled", fillcolor="white")
        for name in dict.fromkeys(served.table.name for served in service.declaration.tables):
            graph.edge(tables[name], node, dir="both" if name in service.writes else "forward", **_ROWS)


def _home_box(planned: Planned, partition: int) -> graphviz.Digraph:
    label = f"<<b>home task</b><br/>partition {partition}, load {percent(planned.layout.work[HOME], planned.baseline)}>"
    box = graphviz.Digraph("cluster_home", graph_attr={"label": label, "fillcolor": "#f3e9f7", **_ROWS})
    for name, node in _table_nodes(planned.application).items():
        shape = _TABLE_SHAPES[planned.application.tables[name].kind]
        box.node(node, f"<{_text(name)}>", shape=shape, style="filled", fillcolor="white", tooltip=name)
    return box


def _box(
    planned: Planned, group: Group, name: str, nodes: dict[str, str], named: list[tuple[str, str]]
) -> graphviz.Digraph:
    load = percent(max(planned.layout.loads[group.name]), planned.baseline)
    size = f"{counted(group.workers, 'worker')}, {counted(group.partitions, 'partition')}"
    label = f"<<b>{group.name}</b><br/>{size}, load {load}>"
    box = graphviz.Digraph(
        name, graph_attr={"label": label, "style": "filled", "fillcolor": "#f4f5f7", "color": "#78909c"}
    )
    for queue in (planned.application.queues[name] for name in group.queues if name in nodes):
        answers = [target for source, target in named if source == queue.name]
        box.node(
            nodes[queue.name], _label(planned, queue, group, answers), fillcolor=_FILLS[queue.kind], tooltip=queue.name
        )
    if (home := planned.plan.home) and home.group == group.name:
        box.subgraph(_home_box(planned, home.partition))
    return box


def _label(planned: Planned, queue: Queue, group: Group, answers: list[str]) -> str:
    lines = ["dynamic queues" if queue.is_dynamic else queue.name]
    if group.partitions > 1:
        key = placed_by(planned, queue.name).removeprefix("the ")
        key = key if len(key) <= _MAX_KEY_CHARACTERS else key[: _MAX_KEY_CHARACTERS - 1] + "…"
        lines.append(f'<font point-size="10" color="#455a64">{_text(key)}</font>')
    lines += (f'<font point-size="10" color="#2e7d32">→ {name}</font>' for name in answers)
    return f"<{'<br/>'.join(lines)}>"


def _caption(planned: Planned) -> str:
    speedup = f"{'estimated' if planned.is_estimated else 'predicted'} speed-up {planned.speedup:.2f}"
    tables = f'<br/><font color="{_ROWS["color"]}">purple: rows</font>; cylinder: relation; hexagon: view'
    return (
        f'<<font point-size="18"><b>{_text(planned.plan.application)}</b>: {speedup}</font>'
        f'<br/>solid: message flow; <font color="{_ACCESS["color"]}">dashed: history access</font>; '
        f"blue: incoming; green: outgoing; yellow: timer{tables if planned.plan.home else ''}<br/> >"
    )


def _text(text: str) -> str:
    """Graphviz reads both markup and backslash escapes in a label."""
    return html.escape(printable(text)).replace("\\", "\\\\")
