"""A message is validated, routed and copied here, or turned into an error message."""
