"""The calling side of `fn:transform`: its options, and the values that go in and out."""
