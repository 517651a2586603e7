"""Kafka clients that know nothing of Demaq, as a partner's would."""

import socket
import struct
import time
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


def produce_by_hand(bootstrap, topic, value, header_name):
    """Writes one small record to partition 0 of a lone broker. Unlike the client, it takes any bytes as a name."""

    def sized(data):
        assert len(data) < 64, "a longer length takes several bytes"
        return bytes([2 * len(data)]) + data

    record = sized(b"\0\0\0\1" + sized(value) + b"\2" + sized(header_name) + sized(b""))  # It has no key.
    now = time.time_ns() // 1_000_000
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    batch = struct.pack(">qiibI", 0, 9 + len(checked), -1, 2, _crc32c(checked)) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 0, -1, -1, -1, 30_000, 1, len(topic)) + topic.encode()  # Produce v3
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = bootstrap.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as responses:
        connection.sendall(struct.pack(">i", len(request)) + request)
        response = responses.read(int.from_bytes(responses.read(4)))
    assert struct.unpack_from(">h", response, 18 + len(topic)) == (0,), "the broker has refused the record"


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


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
