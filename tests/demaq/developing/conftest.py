"""Small applications, and the commands that a developer tries them with."""

import pytest
from typer.testing import CliRunner

from demaq.cli import demaq_command

DECLARATIONS = """
create queue orders kind incoming mode persistent;
create queue out kind outgoing mode persistent;
create slicing byId queue orders value /order/@id;
create rule pass for orders enqueue message /nothing into out;
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes `app.dq` with the text before the usual declarations, and gives the place that `▸` marks in it."""
    monkeypatch.chdir(tmp_path)

    def write(text):
        (tmp_path / "app.dq").write_text(text.replace("▸", "") + DECLARATIONS, encoding="utf-8")
        lines = text.partition("▸")[0].split("\n")
        return f"app.dq:{len(lines)}:{len(lines[-1]) + 1}"

    return write


@pytest.fixture
def command():
    """The output of a `demaq` command that succeeds."""

    def command(*arguments, **options):
        result = CliRunner().invoke(demaq_command(), arguments, catch_exceptions=False, **options)
        assert result.exit_code == 0, result.output
        return result.output

    return command
