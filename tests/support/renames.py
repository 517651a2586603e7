"""Renames queues and classes in the source of an application."""

import re


def renamed(source, names, *, keeps_clause=True):
    """Replaces each old name that stands as a word, except in paths and tags. `names` maps old names to new ones."""
    source = re.sub(rf"(?<![\w/<@$-])({'|'.join(names)})(?![\w=-])", lambda found: names[found[1]], source)
    return with_clauses(source, names) if keeps_clause else source


def with_clauses(source, names):
    """Declares each new name `formerly` its old one."""
    for old, new in names.items():
        source = re.sub(rf"create (queue|class) {new} ", rf"\g<0>formerly {old} ", source)
    return source
