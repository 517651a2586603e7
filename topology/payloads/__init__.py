"""Converts between messages, which are always XML, and the payloads that travel: JSON, CSV, text and bytes."""
