"""`$batch`, in both formats."""

import json

import pytest

from tests.demaq.gateways.odata.calling import multipart_body


def posting(id, name):
    return f"POST Items HTTP/1.1\r\nContent-Type: application/json\r\n\r\n{json.dumps({'id': id, 'name': name})}"


def adding(id, name):
    return "POST", "Items", {"id": id, "name": name}


def statuses(responses):
    return [response["status"] for response in responses]


def test_a_multipart_batch_is_answered_in_its_own_shape(shop, id):
    old = shop.post("Items", {"id": id, "name": "old"}).headers["Location"]
    changes = [f"DELETE {old} HTTP/1.1\r\n\r\n", posting(id, "new")]
    read = f"GET /odata/shop/Items?$filter=id eq '{id}' HTTP/1.1\r\nAccept: text/csv\r\n\r\n"
    [deleted, created], lone, found = shop.multipart(changes, posting(id, "ü"), read)
    assert [each.status for each in (deleted, created, lone, found)] == [204, 201, 201, 200]
    assert (created.headers["Content-ID"], created.json["name"]) == ("set1", "new")
    assert found.body.decode() == f"id,name,price\r\n{id},new,\r\n{id},ü,\r\n"
    assert deleted.version == lone.version


def test_each_change_set_may_number_its_requests_anew(shop, id):
    answers = shop.multipart([posting(id, "a")], [posting(id, "b"), "DELETE $set0 HTTP/1.1"])
    assert [[each.status for each in change_set] for change_set in answers] == [[201], [201, 204]]
    assert shop.names(id) == ["a"]


def test_all_writes_are_one_step(shop, id):
    def steps():
        return int(shop.get("Total").version.split("-")[1], 16)

    before = steps()
    assert statuses(shop.batch(*(adding(id, str(n)) for n in range(3000)))[1]) == [201] * 3000
    assert steps() == before + 1
    assert shop.get("Items/$count", filter=f"id eq '{id}'").body == b"3000"


@pytest.mark.parametrize("name", ["Lamp", "long" * 100])
def test_writes_to_one_row_take_effect_in_their_order(shop, id, name):
    assert statuses(shop.batch(adding(id, name), ("DELETE", "$0"))[1]) == [201, 204]
    assert shop.names(id) == []
    location = shop.post("Items", {"id": id, "name": name}).headers["Location"]
    assert statuses(shop.batch(("DELETE", location), adding(id, name))[1]) == [204, 201]
    assert shop.names(id) == [name]
    assert statuses(shop.batch(adding(id, name), ("DELETE", location))[1]) == [201, 204]
    assert shop.names(id) == []


def test_reads_see_the_writes_unless_all_come_before_them(shop, id):
    count = ("GET", f"Items/$count?$filter=id eq '{id}'")
    answer, responses = shop.batch(count, adding(id, "a"))
    assert responses[0]["body"] == "0"
    assert answer.version == responses[1]["headers"]["demaq-version"]
    answer, responses = shop.batch(count, adding(id, "b"), count, ("GET", "$1?$select=name"))
    assert (responses[0]["body"], responses[2]["body"], responses[3]["body"]["name"]) == ("2", "2", "b")
    assert {responses[n]["headers"]["demaq-version"] for n in (0, 2, 3)} == {answer.version}


@pytest.mark.parametrize(
    ("bad", "status"),
    [
        (("POST", "Items", {"id": "x"}), 400),
        (("POST", "Secrets", {"text": "x"}), 404),
        (("POST", "Numbers", {}), 405),
        (("POST", "$batch", {"requests": []}), 400),
        (("DELETE", "Items('x')"), 404),
        (("DELETE", "gone"), 404),
        (("PATCH", "$0", {}), 405),
        (("GET", "Items?$expand=x"), 501),
    ],
)
def test_a_bad_request_refuses_all(shop, id, bad, status):
    if bad[1] == "gone":
        bad = "DELETE", shop.post("Items", {"id": id, "name": "gone"}).headers["Location"]
        shop.delete(bad[1])
    assert statuses(shop.batch(adding(id, "a"), bad, adding(id, "b"))[1]) == [424, status, 424]
    assert shop.names(id) == []


def test_a_change_set_that_fails_has_one_answer_and_is_the_last(shop, id):
    skipped, failed = shop.multipart(posting(id, "a"), [posting(id, "b"), posting(id, None)], posting(id, "c"))
    assert (skipped.status, failed.status, failed.headers["Content-ID"]) == (424, 400, "set1")
    assert "column name" in failed.problem
    assert shop.names(id) == []


def test_reads_alone_fail_one_by_one(shop):
    reads = ["GET Values('x')", "GET $metadata HTTP/1.1"]
    assert [each.status for each in shop.multipart(*reads)] == [404]
    assert [each.status for each in shop.multipart(*reads, headers={"Prefer": "odata.continue-on-error"})] == [404, 200]
    requests = [{"id": "a", "method": "get", "url": "Nothing"}, {"id": "b", "method": "get", "url": "Total"}]
    requests.append({"id": "c", "method": "get", "url": "Total", "dependsOn": ["a"]})
    assert statuses(shop.post("$batch", {"requests": requests}).json["responses"]) == [404, 200, 424]


def test_two_concurrent_replacements_both_survive(shop, id):
    location = shop.post("Items", {"id": id, "name": "old"}).headers["Location"]
    observed = {"Demaq-Observed": shop.get(location).version}
    for name in "ab":
        assert statuses(shop.batch(("DELETE", location), adding(id, name), headers=observed)[1]) == [204, 201]
    assert shop.names(id) == ["a", "b"]


def test_a_batch_with_a_key_is_applied_once(shop, id):
    key = {"Idempotency-Key": id}
    first, _ = shop.batch(adding(id, "a"), adding(id, "b"), headers=key)
    shop.app.change(remove={"Items": [{"id": id}]})
    assert shop.batch(adding(id, "a"), adding(id, "b"), headers=key)[0].body == first.body
    assert shop.batch(adding(id, "a"), headers=key)[0].status == 422
    assert shop.names(id) == []


def test_a_read_that_fails_before_the_writes_refuses_them_unless_they_may_be_a_repetition(shop, id):
    location = shop.post("Items", {"id": id, "name": "old"}).headers["Location"]
    requests, key = [("GET", location), ("DELETE", location), adding(id, "new")], {"Idempotency-Key": id}
    assert statuses(shop.batch(*requests, headers=key)[1]) == [200, 204, 201]
    assert statuses(shop.batch(*requests, headers=key)[1]) == [404, 204, 201]
    assert statuses(shop.batch(requests[0], adding(id, "other"))[1]) == [404, 424]
    assert shop.names(id) == ["new"]


def test_a_next_link_goes_only_with_others_of_its_version(shop):
    link = shop.batch(("GET", "Numbers?$filter=parity ne 'ü +'"))[1][0]["body"]["@odata.nextLink"]
    assert shop.get(link).column("n")[0] == 1000
    assert shop.batch(("GET", link))[1][0]["body"]["value"][0]["n"] == 1000
    assert shop.batch(("GET", link), ("GET", "Total"))[0].status == 400


def test_a_malformed_batch_is_refused_as_a_whole(shop, id):
    whole = multipart_body([[posting(id, "a"), posting(id, "b")]])
    multipart = {"Content-Type": "multipart/mixed; boundary=batch"}
    for body in (
        whole[: whole.rindex("--set\r\n")],
        whole.replace("--set--", ""),
        whole.replace("set1", "set0"),
        whole.replace("POST Items HTTP/1.1", "POST"),
        whole.replace("application/http", "text/plain"),
        "",
    ):
        assert shop.post("$batch", body, multipart).status == 400, body
    for body in ("{}", "[" * 100_000, '{"requests": [{"id": "1", "method": "get", "url": "", "dependsOn": ["2"]}]}'):
        assert shop.post("$batch", body).status == 400
    assert shop.batch(*[("GET", "Total")] * 1001)[0].status == 413
    assert shop.names(id) == []
