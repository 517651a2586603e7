"""Makes a Kafka cluster match a plan."""
