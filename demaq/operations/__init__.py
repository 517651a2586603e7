"""The operations `send`, `tail`, `history`, `trace`, `retry` and `status`, on top of an `ApplicationClient`."""
