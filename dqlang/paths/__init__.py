"""Holds the paths of a program against the schemas of its messages, and finds the steps that can match nothing."""
