"""A Kafka cluster of three nodes on loopback, which survives the loss of any one."""

from contextlib import ExitStack, contextmanager

from demaq.tools.broker import Broker

_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


@contextmanager
def three_nodes(data, settings=None):
    """Gives the running `Broker`s, each of which can be killed and started again."""
    nodes = [Broker(data / f"node-{n}", settings={**_REPLICATED, "node.id": n, **(settings or {})}) for n in (1, 2, 3)]
    voters = ",".join(f"{node.settings['node.id']}@127.0.0.1:{node.controller_port}" for node in nodes)
    with ExitStack() as stack:
        for node in nodes:
            node.settings["controller.quorum.voters"] = voters
            stack.callback(node.kill)
            node.launch()
        for node in nodes:
            node.wait_until_ready()
        yield nodes


def bootstrap_of(nodes):
    return ",".join(node.bootstrap for node in nodes)
