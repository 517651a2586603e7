"""Runs a container's own command and environment as a local process."""

import os
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path

from demaq.tools.broker import free_port
from demaq.tools.children import Child

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, data=None):
    """The status and the body, or status 0 if nothing listens."""
    request = urllib.request.Request(url, data, {"Content-Type": "application/xml"})
    try:
        with _DIRECT.open(request, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as response:
        return response.code, response.read()
    except OSError:
        return 0, b""


class Container:
    """`mounts` gives a local folder for each folder of the container. Its `ports` become free ones on loopback."""

    def __init__(self, command, environment, mounts, ports, log):
        self.ports = {port: free_port() for port in ports}
        self._mounts = mounts
        self._log = log
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        variables = {"PATH": path, **{name: self._local(value) for name, value in environment.items()}}
        with log.open("wb") as output:
            self.child = Child([self._local(word) for word in command], output, variables)

    def __repr__(self):
        return f"a container whose log says:\n{self.output}"

    @property
    def output(self):
        return self._log.read_text()

    def url(self, port, path):
        return f"http://127.0.0.1:{self.ports[port]}{path}"

    def answers(self, port, path):
        assert self.child.is_running, self
        return fetch(self.url(port, path))[0] == 200

    def finish(self):
        try:
            assert self.child.process.wait(200) == 0, self
        finally:
            self.child.kill()

    def _local(self, word):
        for inside, outside in self._mounts.items():
            if re.match(f"{re.escape(inside)}(/|$)", word):
                return f"{outside}{word.removeprefix(inside)}"
        return {"0.0.0.0": "127.0.0.1", **{str(port): str(own) for port, own in self.ports.items()}}.get(word, word)
