"""The expressions of `$filter` and `$orderby`. They become typed closures, and never source code."""
