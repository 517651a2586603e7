"""The part of the planner's reports that is about relations, views and services."""

from collections.abc import Iterator

from dqlang.errors import counted
from dqlang.semantics.tables import Table
from dqlang.tables.schema import TableKind
from planner.output.text import page, paragraph, percent, table
from planner.packaging.services import loopback_services
from planner.planning import Planned
from topology.formats.profile import HomeUsage
from topology.model.home import HOME
from topology.plans.topics import Topics


def home_section(planned: Planned) -> str:
    """Says where the home task is, what it holds and what that costs. It is empty if there is none."""
    if planned.plan.home is None:
        return ""
    application, usage = planned.application, planned.profile.home or HomeUsage()
    tables = application.tables.values()
    views = sum(found.kind is TableKind.VIEW for found in tables)
    text = (
        f"The home task is {planned.plan.home}, with {percent(planned.layout.work[HOME], planned.baseline)} of the "
        f"load. It holds {counted(len(tables) - views, 'relation')} and {counted(views, 'view')}. Its "
        f"{usage.count:,.0f} steps write {usage.rows:,.0f} records ({usage.bytes:,.0f} bytes) to "
        f"{Topics(planned.plan.application).rows}."
    )
    if readers := [rule.name for rule in application.rules.values() if rule.tables_read]:
        text += f" The rules that call qs:rows run there: {', '.join(readers)}."
    if queues := next(fragment.queues for fragment in planned.layout.fragments if fragment.is_home):
        text += f" Its load includes the queues that must be there: {', '.join(queues)}."

    def row(found: Table) -> list[str]:
        load = percent(usage.views[found.name].seconds, planned.baseline) if found.name in usage.views else ""
        kind = "view" if found.kind is TableKind.VIEW else "relation"
        origin = found.source or ", ".join(found.inputs) or "(clients)"
        return [found.name, kind, origin, ", ".join(_users(planned, found.name)), load]

    headings = ["Table", "Kind", "From", "Read by", ">Load"]
    width = len(headings) if usage.views else -1
    return page([paragraph(text), table(headings[:width], (row(found)[:width] for found in tables))]).rstrip()


def unreachable_services(planned: Planned) -> Iterator[str]:
    for name in loopback_services(planned.application):
        yield (
            f"The service {name} has no token, so only a gateway that listens on loopback serves it. "
            'For a container or the Helm chart, give it a token, or say `public "yes"`.'
        )


def _users(planned: Planned, name: str) -> Iterator[str]:
    application = planned.application
    yield from (f"rule {rule.name}" for rule in application.rules.values() if name in rule.tables_read)
    yield from (f"queue {queue}" for queue, watched in application.changes_queues.items() if watched == name)
    for service in application.services.values():
        if any(served.table.name == name for served in service.declaration.tables):
            yield f"service {service.name}"
