"""The aiohttp application that services and the `http` and `soap` queues share, with its limits and its replies."""
