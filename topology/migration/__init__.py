"""Carries what the tasks of one layout hold over to the tasks of another, embedded or on Kafka.

The caller fills a `Snapshot` from the old tasks, gets consent to the losses of its `Migration`, and writes that out.
"""
