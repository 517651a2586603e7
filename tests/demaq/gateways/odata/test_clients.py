"""python-odata as the caller, embedded and on Kafka, and what several gateways have to agree on."""

from decimal import Decimal

import pytest
import requests
from odata import ODataService
from odata.exceptions import ODataError
from requests.adapters import Retry

from tests.demaq.gateways.odata.calling import SHOP, Caller
from tests.demaq.gateways.running import start_gateway
from tests.support.deployments import Deployed
from tests.support.waiting import eventually


class PatientCaller(Caller):
    """Tries again after 503, since a worker may take any time to start."""

    def send(self, *request):
        return eventually(lambda: (answer := Caller.send(self, *request)).status != 503 and answer)


def connect(shop):
    session = requests.Session()
    session.trust_env = False
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=Retry(10, status_forcelist=[503])))
    return ODataService(shop.root, session=session, reflect_entities=True, quiet_progress=True)


def write_read_and_delete(service, id):
    items = service.entities["Items"]
    item = items()
    item.id, item.name, item.price = id, "O'Neil's lamp", Decimal("19.99")
    service.save(item)
    found = service.query(items).get(item.rowId)
    assert (found.id, found.name, found.price) == (id, "O'Neil's lamp", Decimal("19.99"))
    assert service.query(items).filter(items.name == item.name).filter(items.id == id).count() == 1
    found.name = "Lamp"
    with pytest.raises(ODataError, match=r"405 \| DQGW0012"):
        service.save(found)
    service.delete(found)
    assert service.query(items).filter(items.id == id).all() == []


def test_python_odata_filters_and_pages(shop):
    service = connect(shop)
    numbers, values = service.entities["Numbers"], service.entities["Values"]
    odd = service.query(numbers).filter(numbers.parity == "odd").order_by(numbers.n.desc())
    assert [row.n for row in odd] == list(range(2499, 0, -2))
    assert len(odd.offset(5).limit(1100).all()) == 1100
    last = service.query(values).filter(values.text.contains("Neil") | (values.day == "2029-12-31")).all()[-1]
    assert (last.n, last.amount, last.flag) == (2, Decimal("-2.5"), False)
    assert service.query(values).filter(values.at == last.at).one().n == 2


def test_python_odata_writes(shop, id):
    write_read_and_delete(connect(shop), id)


def test_gateways_on_kafka_agree(tmp_path, bootstrap):
    with Deployed(SHOP, tmp_path, bootstrap, {"token": "t"}) as deployed:
        workers = deployed.start_workers()
        one, other = (PatientCaller(start_gateway(deployed)[1]) for _ in range(2))
        assert one.get("Total").column("items") == other.get("Total").column("items") == [0]
        write_read_and_delete(connect(one), "0")

        key, rows = {"Idempotency-Key": "k"}, [("POST", "Items", {"id": "1", "name": name}) for name in "abc"]
        assert one.batch(*rows, headers=key)[0].body.replace(one.root.encode(), other.root.encode()) == (
            other.batch(*rows, headers=key)[0].body
        )
        assert other.batch(*rows[1:], headers=key)[0].status == 422
        link = one.get("Items", {"Prefer": "odata.maxpagesize=2"}, orderby="name desc").json["@odata.nextLink"]
        assert other.get(link).column("name") == ["a"]
        one.post("Items", {"id": "1", "name": "A"})
        assert other.names("1") == ["A", "a", "b", "c"]
        assert (one.get(link).column("name"), other.get(link).status) == (["a"], 410)

        for worker in workers:
            worker.kill()
        assert one.post("Items", {"id": "1", "name": "d"}).status == 201
        assert other.get("Total", {"Prefer": "stale"}).column("items") == [4]
        assert Caller(other.port).get("Total").status == 503
