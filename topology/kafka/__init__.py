"""A deployment in a Kafka cluster, for the planner that lays it out and for the processes that run or read it.

Clients:     `connection`, `offsets`, `reading`, `writing`, `library_log`
Contents:    `deployment`, `decoding`, `inputs`, `outboxes`
Observation: `progress`, `integrity`, `record_limit`
Maintenance: `rolling`, `trimming`
"""
