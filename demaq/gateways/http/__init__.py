"""The `http` interface: an endpoint for each incoming queue, and a client for each outgoing one."""
