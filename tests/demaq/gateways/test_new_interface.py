"""An interface is a description and a connector. Nothing else has to know of it."""

import pytest

import demaq.gateways
from dqlang.ast import QueueKind
from dqlang.errors import XQueryError
from tests.demaq.gateways.running import embedded
from topology.interfaces import option_types, registry
from topology.interfaces.description import Interface, Options
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.plans.secrets import secrets_to_set, without_secrets

CONNECTOR = """
from aiohttp import web

from demaq.gateways.core.sink import Answer, Sink
from tests.demaq.gateways.test_new_interface import PARROT


class ParrotSink(Sink):
    def __init__(self, options):
        self.options = options

    async def attempt(self, delivery):
        body = delivery.message.body.upper() if self.options.loud else delivery.message.body
        return Answer(body, {"key": self.options.word})


async def perch(request):
    return web.Response(text=request.match_info["bird"])


def connect(context):
    for queue, options in context.queues(PARROT):
        context.sinks[queue.name] = ParrotSink(options)
    aviary = web.Application()
    aviary.router.add_get("/{bird}", perch)
    context.web.app.add_subapp("/aviary", aviary)
"""
APP = """
    create queue in kind incoming mode transient;
    create queue out kind outgoing mode transient response back interface "parrot" {};
    create queue back kind basic mode persistent;
    create rule relay for in enqueue message . into out;
"""


class ParrotOptions(Options):
    word: option_types.Password
    loud: option_types.Switch = False


PARROT = Interface(QueueKind.OUTGOING, "parrot", ParrotOptions, has_outbox=True)


@pytest.fixture
def app_file(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.INTERFACES, (PARROT.kind, PARROT.name), PARROT)
    (tmp_path / "parrot").mkdir()
    (tmp_path / "parrot" / "connector.py").write_text(CONNECTOR)
    monkeypatch.setattr(demaq.gateways, "__path__", [*demaq.gateways.__path__, str(tmp_path)])

    def write(options):
        (tmp_path / "app.dq").write_text(APP.format(options))
        return tmp_path / "app.dq"

    return write


def test_it_delivers_from_an_outbox_and_mounts_a_sub_application(app_file, tmp_path):
    with embedded(app_file('word "cracker" loud "on"'), tmp_path / "data") as running:
        answer = running.outcome("back", running.send("in", "<hello/>"))
        assert (answer.xml, answer.properties["key"]) == ("<HELLO/>", "cracker")
        assert running.post("/aviary/polly", None, method="GET").body == b"polly"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "an outgoing parrot queue needs the option word"),
        ('word "cracker" lod "on"', "did you mean loud?"),
        ('word "cracker" loud "very"', "the loud of out takes on or off"),
    ],
)
def test_its_options_are_checked(app_file, options, words):
    with pytest.raises(XQueryError, match=words) as raised:
        application = load_application(app_file(options))
        CompiledApplication(application).options(application.queues["out"])
    assert "cracker" not in str(raised.value)


def test_its_secret_stays_out_of_a_plan(app_file):
    planned = without_secrets(load_application(app_file('word "cracker"')).program)
    assert [variable.name.local for variable in secrets_to_set(planned)] == ["out-word"]
    assert "cracker" not in repr(planned)
