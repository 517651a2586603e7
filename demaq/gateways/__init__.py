"""Connects queues to remote systems. Each interface has a folder of its name, whose `connector` sets it up."""
