"""The `smtp` interface: a mail server and a mail client."""
