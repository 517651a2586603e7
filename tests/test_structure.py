"""Holds the source to the conventions in docs/architecture.md. import-linter checks the layers."""

import ast
import re
import sys
import tomllib
from collections import defaultdict
from importlib.metadata import packages_distributions

import pytest

from tests.support.requirements import ROOT

PACKAGES = ("demaq", "dqlang", "planner", "topology", "workers")
MAX_LOOSE_FILES = 6
NO_SUBJECT = {
    *("It", "Its", "They", "Their", "This", "That", "These", "Those", "What", "Where", "Which", "Whether", "When"),
    *("How", "Who", "Why", "For", "Of", "From", "In", "On", "At", "To", "With", "Without", "By", "As", "After"),
}
SAME_ON_PURPOSE = {
    "Message": ["demaq/api.py", "topology/formats/messages.py"],  # The public view of the stored message.
}


def public_classes(package):
    for file in sorted((ROOT / package).rglob("*.py")):
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                yield file.relative_to(ROOT).as_posix(), node


@pytest.mark.parametrize("package", PACKAGES)
def test_few_files_lie_beside_folders(package):
    parents = {init.parent.parent for init in (ROOT / package).rglob("*/__init__.py")}
    loose = {folder.relative_to(ROOT).as_posix(): len(list(folder.glob("*.py"))) for folder in parents}
    assert package in loose
    assert {folder: count for folder, count in loose.items() if count > MAX_LOOSE_FILES} == {}


@pytest.mark.parametrize("package", PACKAGES)
def test_a_public_class_has_a_docstring_that_starts_with_its_subject(package):
    first_words = {
        f"{file}: {node.name}": (ast.get_docstring(node) or "").partition(" ")[0].rstrip(",:")
        for file, node in public_classes(package)
    }
    assert [name for name, word in first_words.items() if not word or word in NO_SUBJECT] == []


def test_a_public_class_name_names_one_thing():
    files = defaultdict(list)
    for package in PACKAGES:
        for file, node in public_classes(package):
            files[node.name].append(file)
    assert {name: found for name, found in files.items() if len(found) > 1} == SAME_ON_PURPOSE


def test_every_imported_library_is_declared():
    imported = set()
    for package in PACKAGES:
        for file in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    imported.add(node.module.partition(".")[0])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (listed for extra, listed in project["optional-dependencies"].items() if extra != "dev")
    requirements = [*project["dependencies"], *(requirement for listed in extras for requirement in listed)]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
    provided = {
        module
        for module, distributions in packages_distributions().items()
        if declared & {name.lower().replace("_", "-") for name in distributions}
    }
    assert imported - sys.stdlib_module_names - provided == set(PACKAGES)
