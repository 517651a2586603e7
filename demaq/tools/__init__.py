"""Tools for development: a local broker, scenarios and load tests."""
