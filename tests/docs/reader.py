"""Follows a page: saves its files, makes its changes, runs its commands and compares what they print."""

import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from demaq.tools.broker import free_port
from demaq.tools.children import Child
from tests.support.waiting import eventually

ID = r"\b[0-9a-f]{12}(?:[0-9a-f]{20})?\b"
TIME = r"\d{4}-\d\d-\d\d[T ][\d:.,]+Z?"
ONLY_READS = re.compile(r"cat |demaq (history|status|trace)|curl [^@]*\?\$format=csv")
"""These are repeated until the workers and the deliveries have caught up."""


class Reader:
    """Someone at several terminals, whose ids, times and ports are not those on the page."""

    def __init__(self, folder, stack):
        self._folder = folder
        self._stack = stack
        self._terminals = {}
        self._own = {port: str(free_port()) for port in ("8025", "8080", "8090", "9092")}
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DEMAQ_BOOTSTRAP": f"127.0.0.1:{self._own['9092']}",
        }

    def follow(self, block):
        if block.language == "diff":
            self._change(self._folder / block.title, block.text.splitlines(keepends=True))
        elif block.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
                if block.title:
                    self._keep_running(block.title, self._localized(command), shown)
                else:
                    self._run(self._localized(command), shown)
        elif block.title:
            (self._folder / block.title).write_text(block.text)

    def _change(self, file, lines):
        old, new = ("".join(line[1:] for line in lines if line[0] != mark) for mark in "+-")
        assert file.read_text().count(old) == 1, old
        file.write_text(file.read_text().replace(old, new))

    def _run(self, command, shown):
        deadline = time.monotonic() + (90 if ONLY_READS.match(command) else 0)
        while True:
            options = {"cwd": self._folder, "env": self._environment, "stderr": subprocess.STDOUT, "text": True}
            done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, timeout=120, **options)
            if done.returncode == 0 and self._matches(shown, done.stdout):
                return
            assert time.monotonic() < deadline, f"$ {command}\n{done.stdout}\nbut the page shows:\n{shown}"

    def _keep_running(self, terminal, command, shown):
        if terminal in self._terminals:
            self._terminals[terminal].stop()
        log = self._folder / f"{terminal}.log"
        with log.open("wb") as output:
            line = ["/bin/sh", "-c", f"cd {shlex.quote(str(self._folder))} && exec {command}"]
            child = self._terminals[terminal] = Child(line, output, self._environment)
        self._stack.callback(child.stop)
        eventually(lambda: self._matches(f"...\n{shown}...\n", log.read_text()) or not child.is_running)
        assert child.is_running, log.read_text()

    def _matches(self, shown, printed):
        """`...` stands for any text. The page's ids then stand for those printed."""
        pattern, ids = "", []
        for number, part in enumerate(re.split(f"({ID}|{TIME}|\\.\\.\\.\n?| +)", shown)):
            if number % 2 == 0:
                pattern += re.escape(self._localized(part))
            elif re.fullmatch(ID, part):
                pattern += f"({ID})"
                ids.append(part[:12])
            else:
                pattern += " +" if part.isspace() else ".*?" if part.startswith("...") else TIME
        found = re.fullmatch(pattern.rstrip("\\\n") + r"\s*", printed, re.DOTALL)
        return found and all(
            self._own.setdefault(a, b[:12]) == b[:12] for a, b in zip(ids, found.groups(), strict=True)
        )

    def _localized(self, text):
        return re.sub("|".join(rf"\b{word}\b" for word in self._own), lambda found: self._own[found[0]], text)
