"""Compiles the clauses of views to delta rules, which `dqlang.views` runs.

`bodies` brings a clause into the form of a join, `join_order` plans one order for each atom that can change, and
`delta_rules` writes the loops. They work on cells; `evaluations` writes the functions that need values.
"""
