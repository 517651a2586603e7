"""Compiles function calls, declared functions and global variables."""
