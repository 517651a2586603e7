"""The aiohttp application that the `http` and `soap` queues share, with its limits and its replies."""
