"""The `soap` interface, on top of `http`."""
