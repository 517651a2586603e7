"""An application that takes the operations' requests in this process: embedded, or with workers on Kafka."""

from demaq.client.embedded.client import EmbeddedClient
from demaq.client.kafka.client import KafkaClient
from demaq.operations.perform import perform
from demaq.operations.protocol import HistoryRequest, SendRequest
from planner.planning import write_plan
from topology.plans.folder import PlanFolder
from workers.embedded.opening import open_embedded


class _Application:
    def close(self):
        self.client.close()

    def ask(self, request):
        results = list(perform(self.client, request))
        self.client.drain()
        return results

    def send(self, queue, *documents, **properties):
        """Gives the ids."""
        return [
            sent.id for sent in self.ask(SendRequest(queue, [("-", text.encode()) for text in documents], properties))
        ]

    def xml(self, name, key=None):
        return [message.xml for message in perform(self.client, HistoryRequest(name, key))]


class InFolder(_Application):
    def __init__(self, source, folder, **planning):
        """With `planning`, which goes to `write_plan`, it runs the planned tasks."""
        self.app_file, self.data = folder / "app.dq", folder / "data"
        self._plan_folder, self._planning = folder / "plan" if planning else None, planning
        self._open(source)

    def change(self, source):
        self.close()
        self._open(source)

    def _open(self, source):
        self.app_file.write_text(source)
        if self._plan_folder:
            write_plan(self.app_file, self._plan_folder, **self._planning)
        self.runtime = open_embedded(self.app_file, self.data, plan=self._plan_folder)
        self.client = EmbeddedClient(self.runtime)


class OnKafka(_Application):
    def __init__(self, deployed):
        self.client = KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster)
