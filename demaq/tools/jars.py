"""Finds Java, and fetches jars with Maven."""

import hashlib
import logging
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dqlang.errors import Error
from dqlang.files.cache import cache_folder

_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

_log = logging.getLogger("demaq.broker")


def java_program(name: str = "java") -> str | None:
    home = os.environ.get("JAVA_HOME")
    return shutil.which(name, path=Path(home, "bin") if home else None)


def jar_folder(pom: Path) -> Path:
    """The folder for the dependencies of a Maven project. It exists only once it is complete."""
    return cache_folder() / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"


def fetch_jars(pom: Path) -> Path:
    folder = jar_folder(pom)
    if folder.is_dir():
        return folder
    _log.warning("fetching jars with Maven into %s; this happens once", folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as project:
        shutil.copy(pom, Path(project, "pom.xml"))
        command = ["mvn", "--batch-mode", "--quiet", _COPY_DEPENDENCIES, "-DoutputDirectory=jars"]
        maven = subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if maven.returncode:
            raise Error(f"Maven could not fetch the jars that {pom.name} lists:\n{maven.stdout}{maven.stderr}".strip())
        with suppress(OSError):  # Another process has fetched them meanwhile.
            Path(project, "jars").rename(folder)
    return folder
