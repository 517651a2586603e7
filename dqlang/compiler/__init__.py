"""Compiles XQuery to Python over lxml.

The input is a tree without static errors. `history` first rewrites it, so that nodes of its own say how the history is
read. `core.scope` then dispatches each expression to the module of its family, which appends typed statements from
`python` and returns a value or a flow from `values`. `module` loads the result.
"""
