"""A plan assigns queues to groups and messages to tasks, and names the topics."""
