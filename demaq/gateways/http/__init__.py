"""The `http` interface, and the web server that other interfaces add routes to."""
