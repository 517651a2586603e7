"""The `feed` interface: each new entry of an RSS or Atom feed becomes a message."""
