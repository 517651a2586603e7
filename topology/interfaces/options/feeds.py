"""The options of `feed` queues."""

from topology.interfaces import option_types as types
from topology.interfaces.options.clients import ClientOptions


class FeedOptions(ClientOptions):
    """The options of an incoming `feed` queue."""

    every: types.Seconds = 300
    """The pause between two polls."""
