"""Each entry of a feed becomes one message, whatever happens to the feed and to the application."""

import logging
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from lxml import etree

import demaq
from demaq.client.kafka.client import KafkaClient
from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.feed import fetching
from demaq.gateways.service import Gateways
from demaq.gateways.serving import serve
from demaq.tools.broker import free_port
from planner.deploy.apply import apply
from planner.planning import write_plan
from tests.demaq.gateways.running import embedded
from tests.planner.changing import changes_of, replan
from tests.support.waiting import eventually
from tests.workers.kafka.conftest import working  # noqa: F401
from topology.plans.folder import PlanFolder

APP = """
declare option qs:max-message-bytes "2000";
declare variable $url external;
create queue news kind incoming mode persistent interface "feed" url $url every 0.05;
create slicing byTitle queue news value (if (/entry/title = "bad") then error() else /entry/title);
create queue counts kind basic mode persistent;
create rule count for byTitle enqueue message <n>{count(qs:slice())}</n> into counts;
"""
RENAMED = APP.replace("queue news kind", "queue posts formerly news kind").replace("news value", "posts value")
SECRET = "s3cr3t-k3y-0f-th3-f33d"


def rss(*titles):
    """The entries in the order of their publication. An id is a title's first word."""
    items = (f"<item><guid>{title.split()[0]}</guid><title>{title}</title></item>" for title in reversed(titles))
    return f"<rss version='2.0'><channel>{''.join(items)}</channel></rss>".encode()


class FeedServer(BaseHTTPRequestHandler):
    """Gives its server's `answer`: a document, or a status with headers."""

    def do_GET(self):
        answer = self.server.moved.get(self.path) or self.server.answer
        status, headers, body = (200, {"ETag": f'"{hash(answer)}"'}, answer) if isinstance(answer, bytes) else answer
        if self.headers.get("If-None-Match", "") == headers.get("ETag"):
            status, body = 304, b""
        self.server.requests.append((status, self.headers))
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def feed():
    with ThreadingHTTPServer(("127.0.0.1", 0), FeedServer) as server:
        server.answer, server.moved, server.requests = rss(), {}, []
        server.url = f"http://127.0.0.1:{server.server_port}/feed?key={SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def polled(folder, source, url, **options):
    """Gives the application after a run that has ended by itself."""
    (folder / "app.dq").write_text(source)
    with demaq.open(folder / "app.dq", folder / "data", {"url": url}, **options) as app:
        serve(app._client, GatewayConfig("127.0.0.1", None), threading.Event(), threading.Event(), until_idle=True)
        yield app


def titles(app, queue="news"):
    return [etree.fromstring(message.body).findtext("title") for message in app.messages(queue)]


def codes(app):
    return sorted(etree.fromstring(error.body).get("code") for error in app.messages("errors"))


def test_an_entry_comes_once_across_restarts_months_edits_and_a_rename(feed, tmp_path):
    refused = ("bad", "large " + "x" * 2000)
    feed.answer = rss("a", *refused, "b")
    with polled(tmp_path, APP, feed.url) as app:
        assert (titles(app), codes(app)) == (["a", "b"], ["DQMS0002", "FOER0000"])
        app.advance(200 * 86_400)
        app.drain()
    feed.answer = rss(*refused, "b edited", "c")
    with polled(tmp_path, APP, feed.url) as app:
        assert titles(app) == ["a", "b", "c"]
    feed.answer = rss("a", *refused, "b edited again", "c", "d")
    (tmp_path / "app.dq").write_text(RENAMED)
    assert write_plan(tmp_path / "app.dq", tmp_path / "plan", partitions_per_host=3).groups[0].partitions == 3
    with polled(tmp_path, RENAMED, feed.url, plan=tmp_path / "plan") as app:
        assert (titles(app, "posts"), codes(app)) == (["a", "b", "c", "d"], ["DQMS0002", "FOER0000"])


def test_a_broken_feed_is_logged_once_and_read_when_it_recovers(feed, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_DOCUMENT_BYTES", 5000)
    (tmp_path / "app.dq").write_text(APP)
    elsewhere = f"http://127.0.0.1:{free_port()}"
    troubles = {
        "status 503": (503, {}, SECRET.encode()),
        "not well-formed": rss("a", "cut")[:-30],
        "neither RSS nor Atom": b"<html/>",
        "more than 5,000 bytes": rss("x" * 5000),
        f"redirects to {elsewhere}:": (302, {"Location": f"{elsewhere}/feed?key={SECRET}"}, b""),
    }

    def polls(number):
        count = len(feed.requests)
        eventually(lambda: len(feed.requests) >= count + number)

    with embedded(tmp_path / "app.dq", tmp_path / "data", {"url": feed.url}) as running:
        for words, feed.answer in troubles.items():
            polls(3)
            assert sum(words in message for message in caplog.messages) == 1
        feed.answer = rss("a", f"b {SECRET}")
        eventually(lambda: len(titles(running.app)) == 2 and feed.requests[-1][0] == 304)
        assert (titles(running.app), codes(running.app)) == (["a", "b ***"], [])
    assert SECRET not in caplog.text


@pytest.mark.parametrize(("login", "options"), [("", 'token "t"'), ("u:p@", ""), ("", 'user "u" password "p"')])
def test_credentials_follow_a_redirect_only_within_the_server(feed, tmp_path, login, options):
    elsewhere = f"http://localhost:{feed.server_port}"
    feed.answer = b"<rss><channel><item><link>1.html</link></item></channel></rss>"
    feed.moved = {"/old": (301, {"Location": "/new"}, b""), "/new": (302, {"Location": f"{elsewhere}/a/rss"}, b"")}
    url = f"http://{login}127.0.0.1:{feed.server_port}/old"
    with polled(tmp_path, APP.replace("every", f"{options} every"), url) as app:
        assert [etree.fromstring(entry.body).findtext("link") for entry in app.messages("news")] == [
            f"{elsewhere}/a/1.html"
        ]
    assert ["Authorization" in sent for _, sent in feed.requests[:3]] == [True, True, False]


def test_a_run_ends_although_its_feed_cannot_be_reached(tmp_path, caplog):
    with polled(tmp_path, APP, f"http://127.0.0.1:{free_port()}/{SECRET}") as app:
        assert codes(app) == []
    [warning] = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert "news cannot take entries from http://127.0.0.1:" in warning and SECRET not in warning


def test_several_gateways_and_a_migration_repeat_no_entry(feed, deploy, working):  # noqa: F811
    deployed = deploy(APP, variables={"url": feed.url}, partitions_per_host=2)

    def poll_with_a_new_gateway():
        client = KafkaClient(PlanFolder(deployed.plan_folder), deployed.cluster, deployed.variables)
        with client, Gateways(client, GatewayConfig("127.0.0.1", None), on_failure=lambda: None) as gateways:
            eventually(lambda: gateways.is_idle_since(0))

    def work():
        with working(deployed, variables=deployed.variables):
            deployed.app.drain()

    feed.answer = rss("a", "b", "bad", "c")
    poll_with_a_new_gateway()
    work()
    assert sorted(titles(deployed.app)) == ["a", "b", "c"]
    feed.answer = rss("a edited", "b edited", "bad", "c edited", "d")
    poll_with_a_new_gateway()  # These entries wait in the inbox during the migration.
    replan(deployed, RENAMED)
    apply(changes_of(deployed), deployed.cluster, drain_seconds=0)
    poll_with_a_new_gateway()
    work()
    assert (sorted(titles(deployed.app, "posts")), codes(deployed.app)) == (["a", "b", "c", "d"], ["FOER0000"])
