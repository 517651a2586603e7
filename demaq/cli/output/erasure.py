"""Prints the result of an erasure for people."""

from collections.abc import Mapping

from demaq.cli.output.tables import table
from demaq.erasure.report import Erasure, ErasureEntry, Reason

_REASONS: Mapping[Reason, str] = {
    "in-slice": "in the slice",
    "error": "errors about erased messages",
    "derived": "stem from the slice",
    "derived-in-other-slice": "stem from the slice, but belong to another key",
    "could-return": "stem from the slice, hold its key, and could bring it back",
    "kept": "kept by --keep",
    "origin": "messages of the slice came from them",
    "undecided": "may stem from the slice, or from another of the same batch",
    "unprocessed": "hold the key, and may add to the slice; erase again when they have been processed",
    "holds-key": "hold the key, but are not known to stem from the slice",
    "notice": "tell of the erasure; they go when they have been processed and delivered",
    "client-rows": "hold the key; remove them with `demaq change`",
    "failed-view": "a failed view keeps its old rows until `demaq retry --view`",
    "output-topic": "written to its output topic",
    "delivery": "delivered by a gateway",
    "reply": "sent as replies",
}
_SPARED_REASONS: Mapping[Reason, str] = {
    **_REASONS,
    "derived": "stem from the slice; --derived removes them",
    "could-return": "stem from the slice, and their rules may add to it; --derived removes them",
}


def erasure_text(erasure: Erasure) -> str:
    left = [(entry.name, _count(entry), _REASONS[entry.reason]) for entry in erasure.left]
    parts = [
        _entries("WOULD REMOVE" if erasure.dry_run else "REMOVED", erasure.removed, _REASONS) or "nothing to remove",
        _entries("WOULD SPARE" if erasure.dry_run else "SPARED", erasure.spared, _SPARED_REASONS),
        table(("ALREADY LEFT DEMAQ", ">COUNT", "HOW"), left),
    ]
    if erasure.gone_by is None:
        parts.append("this was a dry run, which has changed nothing")
    elif erasure.removed:
        parts.append(f"the removed bytes are gone from Demaq's files by {erasure.gone_by:%Y-%m-%dT%H:%M:%SZ}")
    return "\n\n".join(filter(None, parts))


def _entries(heading: str, entries: list[ErasureEntry], reasons: Mapping[Reason, str]) -> str:
    rows = [(entry.name, entry.place, _count(entry), reasons[entry.reason]) for entry in entries]
    return table((heading, "PLACE", ">COUNT", "WHY"), rows)


def _count(entry: ErasureEntry) -> str:
    return "unknown" if entry.count is None else f"{entry.count:,}"
