"""Measures how the bookshop scales over workers on real Kafka, and whether the planner predicts it."""
