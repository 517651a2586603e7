"""The parts of `make bench-views`. Each prints one table."""
