"""Measures Demaq's own costs: its latency, its growth with the history, its idle load and its planning time."""
