"""Values on the command line that need care."""

import json
import os
import socket
from http.client import HTTPConnection

import pytest
from typer.testing import CliRunner

from demaq.cli import demaq_command
from demaq.tools.broker import free_port
from tests.support.commands import run
from tests.support.requirements import ROOT
from workers.metrics.server import serve_metrics


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["send", "plan", "q", "--property", "a=caf\udce9"], "takes UTF-8 text"),
        (["send", "plan", "q", "--property", "a=\x01"], "takes UTF-8 text"),
        (["run", "app.dq", "--host", "127.0..1"], "is neither an address"),
        (["load", "workload.xml", "--kafka-config", "file"], "needs --bootstrap"),
    ],
)
def test_a_value_that_cannot_be_used_is_refused(arguments, words):
    result = CliRunner().invoke(demaq_command(), arguments, env={"COLUMNS": "200"}, catch_exceptions=False)
    assert (result.exit_code, words in result.output) == (2, True)


def test_probes_are_served_on_an_ipv6_address():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with serve_metrics("app", "::1", port := free_port(), lambda: True):
        connection = HTTPConnection("::1", port)
        connection.request("GET", "/readyz")
        assert connection.getresponse().status == 200


def test_a_load_test_stays_in_its_process_whatever_the_environment_says(tmp_path):
    """The settings would be refused, and there is no plan, if it turned to Kafka."""
    environment = {"DEMAQ_BOOTSTRAP": f"127.0.0.1:{free_port()}", "DEMAQ_KAFKA_CONFIG": str(tmp_path / "none")}
    line = ["load", ROOT / "examples/bookshop/workload.xml", "--scale", 0.0001, "--count", 3, "--json"]
    assert json.loads(run("demaq", *line, env=os.environ | environment).stdout)["total"]["sent"] == 3
