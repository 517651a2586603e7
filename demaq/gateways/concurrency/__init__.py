"""Sockets and blocking calls on the gateways' event loop."""
