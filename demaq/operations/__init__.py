"""What the person on call asks of an application, embedded or on Kafka."""
