"""An output topic, for an embedded application. In a deployment, the workers write it."""

import asyncio

from confluent_kafka import KafkaException

from demaq.gateways.concurrency.threads import in_thread
from demaq.gateways.core.sink import Delivery, Rejected, RetriableError, Sink
from dqlang.errors import InvalidMessage
from topology.formats.messages import Message
from topology.kafka.connection import Cluster, ClusterError
from topology.kafka.writing import FAULTS_OF_THE_RECORD, Sender
from topology.model.limits import Limits
from topology.payloads.records import RecordFormat
from workers.kafka.plain_records import to_record


class KafkaSink(Sink):
    """Writes each message to the queue's topic, in order and at least once."""

    def __init__(self, topic: str, format: RecordFormat, cluster: Cluster, limits: Limits) -> None:
        self._topic = topic
        self._format = format
        self._sender = Sender(cluster, limits)
        self._in_order = asyncio.Lock()

    async def attempt(self, delivery: Delivery) -> None:
        try:
            async with self._in_order:
                await in_thread(self._send, delivery.message)
        except InvalidMessage as invalid:
            raise Rejected(invalid.description) from None
        except ClusterError as error:
            if isinstance(error.__cause__, KafkaException) and error.__cause__.args[0].code() in FAULTS_OF_THE_RECORD:
                raise Rejected(f"the topic {self._topic} refuses the message: {error}") from None
            raise RetriableError(str(error), is_outage=True) from None

    def _send(self, message: Message) -> None:
        self._sender.send([to_record(message, self._topic, 0, self._format)])
