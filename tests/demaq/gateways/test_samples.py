"""Real business messages, by every way in."""

import shutil

import pytest
from lxml import etree

from tests.demaq.gateways.running import embedded
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def samples(shared):
    files = sorted(file for file in (shared / "samples").rglob("*") if file.suffix in (".xml", ".xsd"))
    assert len(files) > 50
    return files


def missing(samples, messages):
    bodies = {message.body for message in messages}
    return [file.name for file in samples if file.read_bytes() not in bodies]


def test_over_http(hub, samples):
    ids = {hub.send("plain", file.read_bytes()) for file in samples}
    assert not missing(samples, (message for message in hub.settled("plain") if message.id in ids))


def test_through_a_folder(hub, samples):
    for file in samples:
        shutil.copyfile(file, hub.folder / "in" / file.name)
    eventually(lambda: not list((hub.folder / "in").iterdir()))
    assert not missing(samples, hub.settled("dropped"))


@pytest.mark.parametrize("hub", ["kafka"], indirect=True)
def test_over_kafka(hub, samples):
    hub.deployed.produce("plain", [file.read_bytes() for file in samples], key="sample")
    assert not missing(samples, (message for message in hub.settled("plain") if "key" in message.properties))


def test_camt_files_are_judged_as_lxml_judges_them(shared, tmp_path):
    schemas, statements = (sorted((shared / "samples" / "camt").glob(pattern)) for pattern in ("*.xsd", "*.xml"))
    queues = (f'create queue {xsd.stem} kind incoming mode transient schema "{xsd}";' for xsd in schemas)
    (tmp_path / "camt.dq").write_text("\n".join(queues))
    statuses = set()
    with embedded(tmp_path / "camt.dq", tmp_path / "data") as running:
        for xsd in schemas:
            judge = etree.XMLSchema(etree.parse(xsd))
            for file in statements:
                status = running.post(f"/queues/{xsd.stem}", file.read_bytes()).status
                assert status == (202 if judge.validate(etree.parse(file)) else 400), (xsd.name, file.name)
                statuses.add(status)
    assert statuses == {202, 400}
