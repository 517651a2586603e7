"""Runs the commands of a released commit, which it takes out of git, with this environment's dependencies."""

import subprocess
import sys
import tarfile
from io import BytesIO

from tests.support.requirements import ROOT, require_program, unavailable

_PACKAGES = ("demaq", "dqlang", "planner", "topology", "workers")
_LAUNCHER = f"""
import importlib, pathlib, sys
_, tree, *sys.argv = sys.argv
sys.path.insert(0, tree)
main = importlib.import_module(sys.argv[0] + ".cli").main
for name in {_PACKAGES}:
    assert pathlib.Path(importlib.import_module(name).__file__).is_relative_to(tree), name + " is not the release's"
main()
"""


class Release:
    def __init__(self, commit, folder):
        archive = subprocess.run(
            [require_program("git"), "-C", ROOT, "archive", commit, *_PACKAGES], capture_output=True
        )
        if archive.returncode:
            unavailable(f"this checkout lacks the commit {commit}: {archive.stderr.decode().strip()}")
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        self._tree = folder

    def command_line(self, program, *arguments):
        """The process fails with a traceback if it would import one of this checkout's packages."""
        return [sys.executable, "-c", _LAUNCHER, str(self._tree), program, *map(str, arguments)]
