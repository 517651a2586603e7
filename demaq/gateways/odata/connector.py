"""Sets up the services, and the reads and writes that they share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from functools import lru_cache

from aiohttp import web
from prometheus_client import REGISTRY

from demaq.gateways.context import GatewayContext
from demaq.gateways.core.telemetry import log
from demaq.gateways.odata.endpoint import ServiceEndpoint, is_local
from demaq.gateways.odata.protocol.model import EntityModel, ListedTable
from demaq.gateways.odata.reading.links import LinkTargets
from demaq.gateways.odata.reading.reads import TableReads
from demaq.gateways.odata.reading.snapshots import SnapshotSource
from demaq.gateways.odata.resources import ServiceResources
from demaq.gateways.odata.telemetry import RequestCounts, ServiceMetrics
from demaq.gateways.odata.writes import TableWrites
from topology.interfaces.options.endpoints import ServiceOptions
from topology.model.application import Application, Service

_EXPIRY_SECONDS = 5
_KEPT_CALLERS = 1024


def connect(context: GatewayContext) -> None:
    if (server := context.web) is None:
        return
    client = context.client
    served: list[tuple[Service, ServiceOptions]] = []
    for service, options in context.services():
        if is_local(options) and not server.listener.is_loopback:
            advice = 'to serve it there, give it `callers` or a `token`, or say `public "yes"`'
            log.warning("%s is not served on %s, which is not loopback; %s", service.name, context.config.host, advice)
        else:
            served.append((service, options))
    if not served:
        return

    snapshots = SnapshotSource(
        client, sorted({name for service, _ in served for name in (*service.reads, *service.writes)})
    )
    reads = TableReads(snapshots, client.now, client.application.limits.erase_seconds)
    writes = TableWrites(context.ingress, server.replies, reads)
    counts: dict[str, RequestCounts] = {}
    for service, options in served:
        resources = _resources(service, client.application, reads, writes)
        endpoint = ServiceEndpoint(service, resources, options, context.ingress, server)
        endpoint.add_routes(server.app.router)
        counts[service.name] = endpoint.counts
    metrics = ServiceMetrics(counts, lambda: snapshots.lag, reads.targets.__len__)

    async def opened(_: web.Application) -> AsyncIterator[None]:
        """Begins before the port opens, and ends after the last request."""
        async with AsyncExitStack() as stack:
            await snapshots.open()
            stack.push_async_callback(snapshots.close)
            stack.callback(reads.close)
            stack.callback(writes.close)
            stack.callback(asyncio.create_task(_expire_links(reads.targets)).cancel)
            REGISTRY.register(metrics)
            stack.callback(REGISTRY.unregister, metrics)
            yield

    server.app.cleanup_ctx.append(opened)


def _resources(
    service: Service, application: Application, reads: TableReads, writes: TableWrites
) -> Callable[[str | None], ServiceResources]:
    """Gives the resources as each caller sees them. A table may stand behind both `read` and `write`."""
    owners = {served.table.name: served.owner.name if served.owner else None for served in service.declaration.tables}
    tables = [
        ListedTable(name, application.tables[name].columns, name in service.writes, owner)
        for name, owner in owners.items()
    ]
    return lru_cache(_KEPT_CALLERS)(
        lambda caller: ServiceResources(EntityModel(service.name, tables, caller), reads, writes)
    )


async def _expire_links(targets: LinkTargets) -> None:
    while True:
        await asyncio.sleep(_EXPIRY_SECONDS)
        targets.expire()
