"""Sets up the `feed` queues."""

from importlib.util import find_spec

from demaq.gateways.context import GatewayContext
from demaq.gateways.feed.fetching import FeedFetcher
from dqlang.errors import XQueryError, codes
from topology.interfaces.registry import FEED_IN


def connect(context: GatewayContext) -> None:
    for queue, options in context.queues(FEED_IN):
        if find_spec("feedparser") is None:
            problem = f"the feed {queue.name} needs feedparser; install it with: pip install 'demaq[feed]'"
            raise XQueryError(codes.BAD_SETTING, problem, queue.declaration.position)
        from demaq.gateways.feed.watcher import FeedWatcher  # It imports the extra.

        fetcher = FeedFetcher(queue, options, context.config.base)
        context.watchers.append(FeedWatcher(queue.name, fetcher, options.every, context.ingress))
