"""Keeps views up to date: runs the delta rules that `dqlang.compiler.views` generates on the tables of a host."""
