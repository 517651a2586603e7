"""The `file` interface: watched folders and written files."""
