"""The common set-up of the Quix Streams applications. Their arguments are: brokers, name, data folder."""

import sys

from quixstreams import Application

bootstrap, name, data = sys.argv[1:]
app = Application(
    broker_address=bootstrap,
    consumer_group=name,
    state_dir=data,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=0.1,
    consumer_poll_timeout=0.02,
    consumer_extra_config={"fetch.queue.backoff.ms": 5},
    producer_extra_config={"retry.backoff.ms": 10},
    loglevel="WARNING",
)


def source(queue):
    return app.dataframe(app.topic(f"{name}.{queue}.in", value_deserializer="bytes"))


def sink(queue):
    return app.topic(f"{name}.{queue}.out", value_serializer="bytes")
