"""Runs the compose file's own commands as local processes, with real Kafka and a real Prometheus."""

import json
import re
import shlex
import shutil
import subprocess
import uuid
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
import yaml

from demaq.tools.broker import free_port
from tests.deploy.containers import Container, fetch
from tests.support import plain_clients
from tests.support.requirements import ROOT, require_program
from tests.support.waiting import eventually

COMPOSE = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())
SERVICES = COMPOSE["services"]
FILES = ROOT / "helm" / "demaq" / "files"
# The bookshop has stand-ins for its partners. With one real partner, the dashboard has deliveries to show.
ARCHIVE = """
    create queue archive kind outgoing mode transient interface "file" folder "{}";
    create rule archiveInvoice for invoices enqueue message . into archive;
"""
TABLES = """
    create relation Invoices(id as xs:string := qs:id()) from invoices;
    create view Billed(invoices := count()) :- Invoices($id);
    create service books read Billed public "yes";
"""
CALL = b"""<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>
    <b:orderStatus xmlns:b="urn:demaq:examples:bookshop" ref="1"><customer>nobody</customer></b:orderStatus>
</s:Body></s:Envelope>"""


@pytest.fixture
def application():
    return f"bookshop-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def start(application, bootstrap, tmp_path):
    """Starts a service of the compose file, or another command."""
    bookshop = shutil.copytree(ROOT / "examples", tmp_path / "examples") / "bookshop-soap"
    (tmp_path / "archive").mkdir()
    source = (bookshop / "bookshop-soap.dq").read_text() + ARCHIVE.format(tmp_path / "archive") + TABLES
    (bookshop / f"{application}.dq").write_text(source)
    mounts = {f"/{name}": tmp_path / name for name in ("plan", "data", "examples")}
    with ExitStack() as stack:

        def start_service(name, command=None):
            line = SERVICES[name].get("command", "").replace("bookshop-soap.dq", f"{application}.dq")
            command = command or shlex.split(line.replace("kafka:9092", bootstrap))
            environment = dict.fromkeys(SERVICES[name].get("environment", ()), bootstrap)
            container = Container(command, environment, mounts, (8080, 9464), tmp_path / f"{name}.log")
            stack.callback(container.child.kill)
            return container

        yield start_service


def start_prometheus(start, containers, folder):
    configuration = yaml.safe_load((ROOT / "docker" / "prometheus.yaml").read_text())
    configuration["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (static,) = configuration["scrape_configs"][0]["static_configs"]
    targets = (target.split(":") for target in static["targets"])
    static["targets"] = [f"127.0.0.1:{containers[name].ports[int(port)]}" for name, port in targets]
    (folder / "prometheus.yaml").write_text(yaml.dump(configuration))
    shutil.copy(FILES / "alerts.yaml", folder)
    address = f"127.0.0.1:{free_port()}"
    flags = {
        "config.file": folder / "prometheus.yaml",
        "storage.tsdb.path": folder / "tsdb",
        "web.listen-address": address,
    }
    start("prometheus", [require_program("prometheus"), *(f"--{name}={value}" for name, value in flags.items())])
    return address


def scraped(prometheus, query):
    """The values of a query, once it has any. Prometheus lags behind each process, and each by a time of its own."""

    def values():
        status, body = fetch(f"http://{prometheus}/api/v1/query?{urlencode({'query': query})}")
        assert status in (0, 200, 503), body
        found = [series["value"][1] for series in json.loads(body)["data"]["result"]] if status == 200 else []
        return [float(value) for value in found if value != "NaN"]

    try:
        return eventually(values, 200)
    except TimeoutError:
        pytest.fail(f"Prometheus has no data for {query}")


def dashboard_queries(application):
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    for query in (target["expr"] for panel in panels for target in panel.get("targets", ())):
        yield query.replace("$application", application).replace("$__rate_interval", "5m").replace("$__range", "5m")


def test_ports_are_published_on_loopback_only():
    published = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert len(published) == 3 and all(port.startswith("127.0.0.1:") for port in published)


def test_kafka_and_the_worker_keep_their_data_in_named_volumes():
    words = shlex.split(SERVICES["worker"]["command"])
    folders = {"kafka": SERVICES["kafka"]["environment"]["KAFKA_LOG_DIRS"], "worker": words[words.index("--data") + 1]}
    for name, folder in folders.items():
        volumes = dict(reversed(mount.split(":")) for mount in SERVICES[name]["volumes"])
        assert volumes[folder] in COMPOSE["volumes"]


def test_all_demaq_services_have_one_environment():
    environments = [SERVICES[name]["environment"] for name in ("plan", "apply", "worker", "gateway", "load")]
    assert all(environment == environments[0] for environment in environments)


def test_prometheus_has_data_for_every_panel(start, application, bootstrap, tmp_path):
    start("plan").finish()
    start("apply").finish()
    containers = {name: start(name) for name in ("worker", "gateway", "load")}
    prometheus = start_prometheus(start, containers, tmp_path)
    scraped(prometheus, "sum(up) == 2")
    eventually(lambda: containers["gateway"].answers(9464, "/readyz"))
    plain_clients.produce(bootstrap, f"{application}.items.in", [b"<item"])
    assert fetch(containers["gateway"].url(8080, "/bookshop"), b"<item")[0] == 400
    status, answer = fetch(containers["gateway"].url(8080, "/bookshop"), CALL)
    assert status == 500 and b"<faultstring>unknown customer</faultstring>" in answer
    eventually(lambda: containers["gateway"].answers(8080, "/odata/books/Billed"))

    scraped(prometheus, 'demaq_deliveries_total{outcome="delivered"} > 0')
    for query in dashboard_queries(application):
        scraped(prometheus, query)
    assert scraped(prometheus, "sum(demaq_errors_total) > 0") == [1]
    assert scraped(prometheus, 'sum(demaq_received_total{outcome="refused"}) > 0') == [1]
    scraped(prometheus, 'ALERTS{alertname="DemaqErrors", alertstate="firing", queue="items"}')

    for name in set(re.findall(r"demaq_\w+", (FILES / "alerts.yaml").read_text())):
        scraped(prometheus, name)
    for name in ("worker", "gateway"):
        metrics = fetch(containers[name].url(9464, "/metrics"))[1]
        linted = subprocess.run([require_program("promtool"), "check", "metrics"], input=metrics, capture_output=True)
        assert linted.returncode == 0, linted.stderr
