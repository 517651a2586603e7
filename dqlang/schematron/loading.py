"""Loads a rule set: from this process's memory, else from the cache on disk, else by compiling it."""

import functools
import gc
import hashlib
import logging
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import dqlang
from dqlang.files.cache import PrivateCache
from dqlang.files.finder import FileFinder
from dqlang.files.loaded import RuleSet
from dqlang.limits import allow_deep_recursion
from dqlang.schematron.cache import pickling
from dqlang.schematron.cache.sources import FileContent, Observation, RecordingFinder, are_unchanged

CACHE_NAME = "rule-sets"
_MAX_IN_MEMORY = 16

_log = logging.getLogger("demaq.cache")


class _Entry(NamedTuple):
    sources: list[Observation]
    rule_set: RuleSet


_in_memory: dict[str, _Entry] = {}
"""The most recently used comes last."""
_lock = threading.Lock()


def load_rule_set(path: Path, finder: FileFinder) -> RuleSet:
    """The finder records the rule set's files, also if it need not be compiled. Raises `Error`."""
    allow_deep_recursion()
    key = _key(path, finder)
    with _lock, _without_collections():
        entry = _in_memory.pop(key, None)
        if not (entry and are_unchanged(entry.sources, finder)):
            entry = _from_disk(key, finder) or _compiled(key, path, finder)
        _in_memory[key] = entry
        if len(_in_memory) > _MAX_IN_MEMORY:
            del _in_memory[next(iter(_in_memory))]
    return entry.rule_set


@contextmanager
def _without_collections() -> Iterator[None]:
    """Nearly all objects of a compilation live to its end, and searching them for garbage takes a fifth of it."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def _key(path: Path, finder: FileFinder) -> str:
    """The path is part of the key, since errors name the files. The entry itself lists the further files."""
    parts = _code_digest(), sys.version, str(path), os.path.abspath(path), FileContent.of(path, finder).digest
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@functools.cache
def _code_digest() -> str:
    """Covers the source of the compiler and of all that compiled code calls."""
    digest = hashlib.sha256()
    for file in sorted(Path(dqlang.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _from_disk(key: str, finder: FileFinder) -> _Entry | None:
    if (content := PrivateCache(CACHE_NAME).get(key)) is None:
        return None
    try:
        entry = _Entry(*pickling.loads(content))
    except Exception as error:  # Such as a library that has been replaced since.
        _log.info("cannot load a compiled rule set from the cache: %r", error)
        return None
    return entry if are_unchanged(entry.sources, finder) else None


def _compiled(key: str, path: Path, finder: FileFinder) -> _Entry:
    from dqlang.schematron.compiling.rules import compile_schema  # A warm start does without these.
    from dqlang.schematron.reading import read_schema

    recorder = RecordingFinder(finder)
    rule_set = compile_schema(read_schema(path, recorder))
    entry = _Entry(list(recorder.observations), rule_set)
    try:
        PrivateCache(CACHE_NAME).put(key, pickling.dumps(tuple(entry)))
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        _log.info("cannot keep the compiled rule set %s, so the next start compiles again: %r", path, error)
    return entry
