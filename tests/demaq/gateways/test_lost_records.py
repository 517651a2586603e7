"""A broker comes back without the tail of its logs, which kills every idempotent producer that had written there."""

import os

from demaq.tools.broker import Broker, free_port
from dqlang.errors import Error
from tests.demaq.gateways.partners import XML, post
from tests.demaq.gateways.running import start_gateway
from tests.support.deployments import Deployed
from tests.support.files import live_files
from tests.support.waiting import eventually


def test_a_gateway_and_a_client_replace_their_producers(can_run_kafka, tmp_path, capfd):
    source = "create queue orders kind incoming mode persistent;"
    with Broker(tmp_path / "broker") as broker, Deployed(source, tmp_path, broker.bootstrap) as deployed:
        probes = free_port()
        gateway, port = start_gateway(deployed, "--metrics-port", probes)

        def order(key, body="<order/>"):
            return post(port, "/queues/orders", body, XML | {"Idempotency-Key": key}).status

        def is_sent():
            try:
                return deployed.app.send("orders", "<order/>")
            except Error:
                return False

        def readiness():
            return post(probes, "/readyz", None, method="GET").status

        assert (order("kept"), bool(is_sent())) == (202, True)
        logs = {log: log.stat().st_size for log in live_files(tmp_path / "broker", f"**/{deployed.name}.*/*.log")}
        assert (order("lost"), bool(is_sent())) == (202, True)
        broker.kill()
        for log, size in logs.items():
            os.truncate(log, size)
        broker.start()

        eventually(lambda: order("new") == 503)
        eventually(lambda: readiness() == 503)
        eventually(lambda: order("new") == 202)
        eventually(lambda: readiness() == 200)
        assert [order(key, "<other/>") for key in ("kept", "new")] == [422, 422]
        eventually(is_sent)
        assert gateway.is_running
        assert "Traceback" not in capfd.readouterr().err
