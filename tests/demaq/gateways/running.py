"""An application with its gateways, embedded or on Kafka, behind one face."""

import threading
from contextlib import contextmanager
from pathlib import Path

from lxml import etree

from demaq.api import App
from demaq.client.embedded.client import EmbeddedClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.serving import serve
from demaq.tools.broker import free_port, is_listening
from tests.demaq.gateways.partners import XML, post
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from workers.embedded.opening import open_embedded

HUB = Path(__file__).parent / "hub" / "hub.dq"
SECRET = "s3cr3t-t0ken"


class Running:
    def __init__(self, app, port):
        self.app = app
        self.port = port

    @property
    def client(self):
        return self.app._client

    def post(self, path, body, headers=XML, method="POST"):
        return post(self.port, path, body, headers, method)

    def send(self, queue, body, headers=XML):
        """Gives the message's id."""
        response = self.post(f"/queues/{queue}", body, headers)
        assert response.status == 202, response.body
        return response.headers["Demaq-Id"]

    def caused(self, queue, correlation):
        return [message for message in self.app.messages(queue) if message.properties["correlation"] == correlation]

    def outcome(self, queue, correlation):
        """Waits for the one message in the queue that has this correlation."""
        [message] = eventually(lambda: self.caused(queue, correlation))
        return message

    def error(self, correlation):
        return etree.fromstring(self.outcome("errors", correlation).body)

    def settled(self, queue):
        """The history, with all that has been acknowledged."""
        self.app.drain()
        return self.app.messages(queue)


@contextmanager
def embedded(app_file, data, variables=None, host="127.0.0.1"):
    port, is_ready, stopping = free_port(), threading.Event(), threading.Event()
    with EmbeddedClient(open_embedded(app_file, data, variables), completes_fills=False) as client:
        arguments = (client, GatewayConfig(host, port, app_file.parent), is_ready, stopping)
        thread = threading.Thread(target=serve, args=arguments, kwargs={"until_idle": False})
        thread.start()
        try:
            eventually(lambda: is_ready.is_set() or not thread.is_alive())
            assert is_ready.is_set()
            yield Running(App(client), port)
        finally:
            stopping.set()
            thread.join()


def start_gateway(deployed, *arguments, **options):
    """Gives the process and its port, once that is open."""
    port = free_port()
    child = deployed.start("gateway", "--port", port, *arguments, **options)
    eventually(lambda: is_listening(port) or not child.is_running)
    assert child.is_running
    return child, port


@contextmanager
def on_kafka(app_file, folder, bootstrap, variables=None, **planning):
    with Deployed(app_file, folder, bootstrap, variables, **planning) as deployed:
        deployed.start_workers()
        running = Running(deployed.app, start_gateway(deployed)[1])
        running.deployed = deployed
        yield running
