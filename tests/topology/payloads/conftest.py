import pytest

from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.payloads.choice import formats_of


@pytest.fixture
def format_with(tmp_path):
    """Gives the format of a queue that has these options."""

    def format_with(options, prolog=""):
        queue = f'create queue q kind outgoing mode transient interface "kafka" {options};'
        (tmp_path / "app.dq").write_text(prolog + queue)
        compiled = CompiledApplication(load_application(tmp_path / "app.dq"))
        return formats_of(compiled, compiled.application.queues["q"]).messages

    return format_with
