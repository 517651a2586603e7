"""The client through which the API, the commands and the gateways reach an application."""
