"""Specifies, creates and configures the Kafka topics of an application."""
