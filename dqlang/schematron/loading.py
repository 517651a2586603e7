"""Loads a rule set."""

from pathlib import Path

from dqlang.files.finder import FileFinder
from dqlang.files.loaded import RuleSet
from dqlang.schematron.compiling.rules import compile_schema
from dqlang.schematron.reading import read_schema


def load_rule_set(path: Path, finder: FileFinder) -> RuleSet:
    return compile_schema(read_schema(path, finder))
