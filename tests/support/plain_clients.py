"""Kafka clients that know nothing of Demaq, as a partner's would."""

from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition


def produce(bootstrap, topic, values, *, partition=0, key=None, headers=None):
    """Writes the values in order, and returns when all are acknowledged."""
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True, "message.max.bytes": 64 << 20})
    outcomes = []
    for count, value in enumerate(values, 1):
        producer.produce(topic, value, key, partition, lambda error, _: outcomes.append(error), headers=headers)
        if count % 10_000 == 0:
            producer.flush()
    producer.flush()
    for error in filter(None, outcomes):
        raise KafkaException(error)


def consume(bootstrap, topic):
    """The committed records that the topic holds now, each partition's in order."""
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": "plain",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 5,
    }
    records = []
    with closing(Consumer(settings)) as consumer:
        unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        assert unread, f"there is no topic {topic}"
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
        while unread:
            record = consumer.poll(60)
            assert record is not None, f"{topic} cannot be read to its end"
            if record.error() is None:
                records.append(record)
            elif record.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(record.partition())
    return records
