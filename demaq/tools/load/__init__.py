"""The load-test producer: workloads, the systems that they are sent to, and the measurement."""
