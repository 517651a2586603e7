"""Sets up the services, and the reads and writes that they share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from aiohttp import web
from prometheus_client import REGISTRY

from demaq.gateways.context import GatewayContext
from demaq.gateways.core.telemetry import log
from demaq.gateways.odata.endpoint import ServiceEndpoint, is_local
from demaq.gateways.odata.protocol.model import EntityModel
from demaq.gateways.odata.reading.links import LinkTargets
from demaq.gateways.odata.reading.reads import TableReads
from demaq.gateways.odata.reading.snapshots import SnapshotSource
from demaq.gateways.odata.resources import ServiceResources
from demaq.gateways.odata.telemetry import RequestCounts, ServiceMetrics
from demaq.gateways.odata.writes import TableWrites
from topology.interfaces.options.endpoints import ServiceOptions
from topology.model.application import Application, Service

_EXPIRY_SECONDS = 5


def connect(context: GatewayContext) -> None:
    if (server := context.web) is None:
        return
    client = context.client
    served: list[tuple[EntityModel, ServiceOptions]] = []
    for service, options in context.services():
        if is_local(options) and not server.listener.is_loopback:
            advice = 'to serve it there, give it a token, or say `public "yes"`'
            log.warning("%s is not served on %s, which is not loopback; %s", service.name, context.config.host, advice)
        else:
            served.append((_model(service, client.application), options))
    if not served:
        return

    snapshots = SnapshotSource(client, sorted({each.table for model, _ in served for each in model.sets}))
    reads = TableReads(snapshots, client.now, client.application.limits.erase_seconds)
    writes = TableWrites(context.ingress, server.replies, reads)
    counts: dict[str, RequestCounts] = {}
    for model, options in served:
        endpoint = ServiceEndpoint(ServiceResources(model, reads, writes), options, context.ingress, server)
        endpoint.add_routes(server.app.router)
        counts[model.service] = endpoint.counts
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


def _model(service: Service, application: Application) -> EntityModel:
    listed = ((served.table.name, served.is_writable) for served in service.declaration.tables)
    tables = ((name, application.tables[name].columns, is_writable) for name, is_writable in listed)
    return EntityModel(service.name, tables)


async def _expire_links(targets: LinkTargets) -> None:
    while True:
        await asyncio.sleep(_EXPIRY_SECONDS)
        targets.expire()
