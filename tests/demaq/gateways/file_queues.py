"""Runs applications with `file` queues, with short waits."""

from lxml import etree

from demaq.gateways.file import finished_files, watcher
from tests.demaq.gateways.running import embedded

INCOMING = 'create queue taken kind incoming mode persistent interface "file"'
OUTGOING = """
    create queue requests kind incoming mode transient;
    create rule write for requests enqueue message /*/* into written with filename value string(/*/@name);
    create queue written kind outgoing mode persistent interface "file"
"""


def shorten_waits(monkeypatch):
    for name in ("STILL_SECONDS", "REMOTE_POLL_SECONDS", "_TROUBLE_SECONDS"):
        monkeypatch.setattr(watcher, name, 0.02)
    for name, seconds in (("STILL_SECONDS", 0.02), ("BROKEN_SECONDS", 0.2), ("REMOTE_SECONDS", 0.2)):
        monkeypatch.setattr(finished_files, name, seconds)


def started(folder, source):
    (folder / "app.dq").write_text(source)
    return embedded(folder / "app.dq", folder / "data")


def put(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / ".draft").write_bytes(content if isinstance(content, bytes) else content.encode())
        (folder / ".draft").rename(folder / name)


def listing(folder):
    return sorted(file.name for file in folder.iterdir())


def contents(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def taken(running):
    return [(message.properties["filename"], message.xml) for message in running.settled("taken")]


def errors(running):
    return [etree.fromstring(error.body) for error in running.settled("errors")]


def write(running, name, body):
    """Gives the correlation."""
    return running.send("requests", f'<write name="{name}">{body}</write>')
