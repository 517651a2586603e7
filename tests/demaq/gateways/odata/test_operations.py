"""A gateway with a service on Kafka, as its operator sees it: readiness, gauges and a graceful stop."""

import os
import threading

from prometheus_client import REGISTRY

from demaq.gateways.core.config import GatewayConfig
from demaq.gateways.odata.reading import snapshots
from demaq.gateways.service import Gateways
from demaq.tools.broker import free_port
from tests.demaq.gateways.odata.calling import Caller
from tests.demaq.gateways.running import start_gateway
from tests.support.deployments import Deployed
from tests.support.waiting import eventually
from workers.kafka.replica import Replica

SOURCE = "create relation Items(id as xs:string); create service shop write Items;"
ONE_ROW = {"Prefer": "stale, odata.maxpagesize=1"}


def gauge(name):
    """The sum over all gateways of this process."""
    return sum(sample.value for metric in REGISTRY.collect() for sample in metric.samples if sample.name == name)


def test_a_gateway_is_ready_once_its_replica_is_loaded_and_stops_cleanly(tmp_path, bootstrap, monkeypatch, capfd):
    with Deployed(SOURCE, tmp_path, bootstrap) as deployed:
        deployed.start_workers()
        deployed.app.change(add={"Items": [{"id": "1"}, {"id": "2"}]})
        deployed.app.drain()

        may_load, take = threading.Event(), Replica.take
        monkeypatch.setattr(Replica, "take", lambda *given: may_load.wait(120) and take(*given))
        monkeypatch.setattr(snapshots, "WAIT_SECONDS", 0.1)
        shop = Caller(free_port())
        with Gateways(deployed.app._client, GatewayConfig("127.0.0.1", shop.port), on_failure=print) as gateways:
            try:
                assert not gateways.is_ready()
                eventually(lambda: "replica" in (gateways._poller.status.trouble or ""))
                eventually(lambda: gauge("demaq_replica_lag_records") > 0)
                assert (gateways.is_ready(), shop.get("Items", ONE_ROW).status) == (False, 503)
            finally:
                may_load.set()
            eventually(lambda: gateways.is_ready() and gauge("demaq_replica_lag_records") == 0)
            eventually(lambda: shop.get("Items", ONE_ROW).json.get("@odata.nextLink"))
            assert gauge("demaq_odata_held_snapshots") >= 1

        (scratch := tmp_path / "scratch").mkdir()
        gateway, port = start_gateway(deployed, environment=os.environ | {"TMPDIR": str(scratch)})
        eventually(lambda: Caller(port).get("Items", ONE_ROW, orderby="id desc").json.get("@odata.nextLink"))
        assert list(scratch.rglob("CURRENT"))
        gateway.process.terminate()
        assert gateway.process.wait(120) == 0
        assert not list(scratch.rglob("CURRENT"))
        assert "Traceback" not in capfd.readouterr().err
