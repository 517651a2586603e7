"""The options of `kafka` queues."""

from topology.interfaces import option_types as types
from topology.interfaces.options.formats import FormatOptions


class TopicOptions(FormatOptions):
    """The options of a `kafka` queue. The default topic depends on the application; see `Topics.inputs`."""

    topic: types.TopicName = None
