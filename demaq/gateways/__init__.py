"""Gateways: a module for each interface and direction, joined to an application by a client."""
