from contextlib import ExitStack

import pytest
from lxml import etree

import demaq
from planner.planning import write_plan


class Session:
    """An embedded application that can be edited and opened again on its data folder."""

    def __init__(self, folder, stack, hosts):
        self._folder, self._stack, self._hosts = folder, stack, hosts

    def open(self, source, **options):
        self._stack.close()
        file, plan = self._folder / "app.dq", self._folder / "plan" if self._hosts else None
        file.write_text(source, encoding="utf-8")
        if plan:
            write_plan(file, plan, hosts=self._hosts)
        self.app = self._stack.enter_context(demaq.open(file, self._folder / "data", plan=plan, **options))
        self.runtime = self.app._client._runtime
        return self

    def feed(self, queue, *messages):
        """Processes each message to the end before it sends the next."""
        for message in messages:
            self.app.send(queue, message)
            self.app.drain(60)

    def rows(self, name):
        return [tuple(row.values()) for row in self.app.rows(name)]

    def xml(self, queue):
        self.app.drain(60)
        return [message.xml for message in self.app.messages(queue)]

    def errors(self, queue="errors"):
        return [etree.fromstring(xml) for xml in self.xml(queue)]


@pytest.fixture(params=[0, 3], ids=["one task", "planned"])
def session(request, tmp_path):
    with ExitStack() as stack:
        yield Session(tmp_path, stack, request.param)


@pytest.fixture
def one_task(tmp_path):
    with ExitStack() as stack:
        yield Session(tmp_path, stack, 0)
