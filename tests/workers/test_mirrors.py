"""Mirrors and copies on real Kafka, across a loss of every disk."""

import shutil
from pathlib import Path

import pytest
from lxml import etree

FIXTURES = Path(__file__).parents[1] / "planner" / "rewrites" / "fixtures"


def book(id, subject):
    return f'<book id="{id}" subject="{subject}" pages="1"/>'


@pytest.mark.parametrize(
    ("fixture", "site"), [("broadcast", "broadcast:books"), ("replicate", "replicate:books/booksBySubject")]
)
def test_restored_tasks_go_on_following(fixture, site, deploy):
    deployed = deploy(FIXTURES / f"{fixture}.dq", hosts=3, rewrites=site)
    app, workers = deployed.app, deployed.start_workers()

    def shelve(ids):
        sent = []
        for id in ids:
            sent.append(app.send("books", book(id, "art")))
            app.drain()
        return sent

    shelve([1, 2, 1])
    for worker in workers:
        worker.stop()
    shutil.rmtree(deployed.folder / "workers")
    deployed.start_workers()
    latest = shelve([2, 1, 3])
    assert [message.id for message in app.messages("books")] == latest

    asked = {app.send("lookups", '<lookup subject="art"/>') for _ in range(12)}
    app.drain()
    answers = [etree.fromstring(m.body) for m in app.messages("answers") if m.properties["correlation"] in asked]
    assert [answer.xpath("book/@id") for answer in answers] == [latest] * 12
