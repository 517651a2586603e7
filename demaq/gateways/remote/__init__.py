"""The HTTP client that outgoing queues and feeds share, with logins, TLS and proxies."""
