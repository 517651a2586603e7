"""Runs tasks on Kafka.

A `worker` joins its consumer group and starts a `task_thread` for each partition that it is assigned. The thread
restores a `changelogged_task` with a `changelog_reader`, and then runs it as an `active_task`, which takes its input
from a `partition_group`. Only the worker, the thread and `clients` touch a Kafka client, so that the simulation can
run the rest.
"""
