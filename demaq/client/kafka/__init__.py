"""The client of a deployment on Kafka. It needs no worker, since it reads everything from the topics."""
