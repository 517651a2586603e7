"""POST and DELETE."""

from decimal import Decimal

import pytest

from tests.demaq.gateways.odata.calling import serving


def test_a_post_adds_a_row_and_a_delete_removes_it(shop, id):
    price = "0.1000000000000000000000000000000000001"
    created = shop.post("Items", f'{{"@odata.type": "#x", "rowId": null, "id": "{id}", "name": "", "price": {price}}}')
    assert (created.status, created.json["price"]) == (201, Decimal(price))
    assert shop.get(created.headers["Location"], {"Demaq-Observed": created.version}).json == created.json
    assert shop.app.rows("Items", where={"id": id}) == [{"id": id, "name": "", "price": Decimal(price)}]
    assert [shop.delete(created.headers["Location"]).status for _ in range(2)] == [204, 404]
    assert shop.names(id) == []


def test_a_time_may_lack_its_seconds_and_an_integer_may_exceed_64_bits(tmp_path):
    source = "create relation Times(at as xs:dateTime, n as xs:integer); create service shop write Times;"
    with serving(source, tmp_path) as shop:
        assert shop.post("Times", {"at": "2030-01-31T10:30+01:00", "n": 2**70 + 1}).status == 201
        assert shop.get("Times", filter=f"n gt {2**70}").column("at") == ["2030-01-31T09:30:00Z"]
        assert shop.get("Times").column("n") == [2**70 + 1]


def test_a_minimal_answer_has_only_the_location(shop, id):
    answer = shop.post("Items", {"id": id, "name": "Lamp", "price": "1.50"}, {"Prefer": "return=minimal"})
    assert (answer.status, answer.body, answer.headers["Preference-Applied"]) == (204, b"", "return=minimal")
    assert shop.get(answer.headers["OData-EntityId"]).json["price"] == Decimal("1.5")


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ('{"id": "x"}', "column name: it has no value"),
        ('{"id": "x", "name": "a", "price": "cheap"}', "column price"),
        ('{"id": "x", "name": "a", "price": true}', "column price"),
        ('{"id": "x", "name": "a", "price": 1e999999999}', "column price"),
        ('{"id": "x", "name": "a", "price": 1e99999999999999999999}', "out of range"),
        ('{"id": "x", "name": "a", "price": NaN}', "NaN is not JSON"),
        ('{"id": "x", "name": ["a"]}', "column name"),
        ('{"id": "x", "name": "\\u0000"}', "U+0000"),
        ('{"id": "x", "name": "\\ud800"}', "U+D800"),
        ('{"id": "x", "name": "a", "prize": 1}', "did you mean price?"),
        ('{"id": "x", "name": "a", "name": "b"}', "given twice"),
        ('[{"id": "x", "name": "a"}]', "one JSON object"),
        ('{"id": "x", ', "not JSON"),
        (b'{"id": "x", "name": "\xe9"}', "UTF-8"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_bad_row_is_refused_with_its_cause(shop, body, problem):
    answer = shop.post("Items", body)
    assert (answer.status, answer.json["error"]["code"]) == (400, "DQGW0017")
    assert problem in answer.problem
    assert shop.names("x") == []


@pytest.mark.parametrize(
    ("method", "url", "allowed"),
    [
        ("POST", "Numbers", "GET, HEAD"),
        ("POST", "Total", "GET, HEAD"),
        ("DELETE", "Numbers('x')", "GET, HEAD"),
        ("DELETE", "Items", "GET, HEAD, POST"),
        ("PATCH", "Items('x')", "GET, HEAD, DELETE"),
        ("PUT", "Items('x')", "GET, HEAD, DELETE"),
    ],
)
def test_other_methods_get_405(shop, method, url, allowed):
    answer = shop.send(method, url, "{}", {"Content-Type": "application/json"})
    assert (answer.status, answer.headers["Allow"]) == (405, allowed)


def test_a_delete_spares_an_addition_that_it_has_not_observed(shop, id):
    location = shop.post("Items", {"id": id, "name": "Lamp"}).headers["Location"]
    observed = shop.get(location).version
    shop.post("Items", {"id": id, "name": "Lamp"})
    assert shop.delete(location, {"Demaq-Observed": observed}).status == 204
    assert shop.delete(location, {"Demaq-Observed": "x"}).status == 400
    assert shop.names(id) == ["Lamp"]
    shop.delete(location, {"Demaq-Observed": shop.get(location).version})
    assert shop.names(id) == []


@pytest.mark.parametrize("name", ["Lamp", "long" * 100])
def test_a_repetition_gets_the_same_answer_and_changes_nothing(shop, id, name):
    row, adding, removing = {"id": id, "name": name}, {"Idempotency-Key": id}, {"Idempotency-Key": f"un{id}"}
    assert shop.post("Items", {"id": id}, adding).status == 400
    created = shop.post("Items", row, adding)
    removed = shop.delete(created.headers["Location"], removing)

    again = shop.post("Items", row, adding)
    assert (again.status, again.body, again.version) == (201, created.body, created.version)
    assert shop.names(id) == []
    assert shop.delete(created.headers["Location"], removing).status == 204
    shop.post("Items", row)
    again = shop.delete(created.headers["Location"], removing)
    assert (again.status, again.version) == (204, removed.version)
    other = shop.post("Items", row | {"price": 1}, adding)
    assert (other.status, other.json["error"]["code"]) == (422, "DQGW0013")
    assert shop.names(id) == [name]


def test_the_size_of_a_message_limits_a_body_and_its_rows(tmp_path):
    source = """
        declare option qs:max-message-bytes "2000";
        create relation Sums(amount as xs:decimal);
        create service shop write Sums;
    """
    with serving(source, tmp_path) as shop:
        assert shop.post("Sums", '{"amount": 1}' + " " * 2000).status == 413
        assert shop.post("Sums", '{"amount": 1e3000}').status == 413
        assert shop.batch(*[("POST", "Sums", {"amount": 1e300})] * 10)[0].status == 413
        assert shop.get("Sums/$count").body == b"0"


def test_a_full_backlog_refuses_writes_and_not_reads(shop, id, monkeypatch):
    monkeypatch.setattr("demaq.gateways.core.ingress.Ingress.obstacle", "too many messages are waiting")
    for answer in (
        shop.post("Items", {"id": id, "name": ""}),
        shop.batch(("POST", "Items", {"id": id, "name": ""}))[0],
    ):
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
    assert shop.batch(("GET", "Items/$count"))[1][0]["status"] == 200
    assert shop.names(id) == []
