"""The load test: generates the messages of a workload, sends them, and measures throughput and latency."""
