"""Describes how two sets of named definitions differ."""

from collections.abc import Iterator, Mapping


def difference_lines(kind: str, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    """Yields a line for each definition that goes, comes or changes."""
    yield from (f"remove {kind} {name}" for name in old if name not in new)
    for name, definition in new.items():
        if name not in old:
            yield f"add {kind} {name}: {definition}"
        elif old[name] != definition:
            yield f"change {kind} {name}: {old[name]} -> {definition}"
