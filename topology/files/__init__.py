"""Changes folders so that the change survives a crash."""
