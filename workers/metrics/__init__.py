"""Prometheus metrics and profiles. Labels take their values from the application and its plan, never from messages."""
