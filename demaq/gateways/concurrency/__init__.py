"""Blocking calls, group commits and memory budgets on the gateways' event loop."""
