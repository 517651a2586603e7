"""The state and the conversions that all families of expressions share."""
