"""The parts that all interfaces share: ingress, outbox dispatch, status and telemetry."""
