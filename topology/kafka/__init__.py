"""How a deployment looks in a Kafka cluster, for the planner that lays it out and the workers that run it."""
