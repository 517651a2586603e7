"""Connects queues to the outside. Each interface has a folder of its name, whose `connector` sets it up."""
