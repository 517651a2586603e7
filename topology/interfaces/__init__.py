"""The registry of gateway interfaces: their traits and typed options, and the checks of a queue against them."""
