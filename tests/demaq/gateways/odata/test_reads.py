"""Documents, formats, single rows and refusals."""

import csv
import http.client
import threading
from decimal import Decimal

import pytest
from lxml import etree
from prometheus_client import REGISTRY

from demaq.gateways.odata.reading import reads
from demaq.gateways.odata.reading.look_ups import PlainLookUps
from tests.demaq.gateways.odata.calling import serving
from tests.support.waiting import eventually
from workers.engine.views.home import Home


def test_the_service_document_lists_only_the_served_tables(shop):
    for answer in (shop.get(""), shop.get(shop.root.rstrip("/"))):
        assert answer.column("url") == ["Values", "Numbers", "Total", "Items", "open_items"]
        assert answer.json["@odata.context"] == shop.root + "$metadata"
        assert answer.headers["OData-Version"] == "4.0"
        assert answer.version
    assert b"Secrets" not in shop.get("$metadata").body
    assert shop.get("Secrets").status == shop.post("Secrets", {"text": "a"}).status == 404


def test_the_metadata_has_keys_types_and_facets(shop):
    root = etree.fromstring(shop.get("$metadata").body)
    values = root.find(".//{*}EntityType[@Name='Values']")
    assert values.find("{*}Key/{*}PropertyRef").get("Name") == "rowId"
    assert [" ".join(each.attrib.values()) for each in values.iterfind("{*}Property")] == [
        "rowId Edm.String false",
        "n Edm.Int64 false",
        "text Edm.String true",
        "flag Edm.Boolean true",
        "amount Edm.Decimal true variable",
        "ratio Edm.Double true",
        "day Edm.Date true",
        "at Edm.DateTimeOffset true 9",
        "span Edm.Duration true 9",
    ]
    assert root.find(".//{*}EntitySet[@Name='Values']").get("EntityType") == "Demaq.shop.Values"


def test_names_that_are_no_identifiers_get_one_each(shop, id):
    created = shop.post("open-items", {"due-date": "2030-01-31", "due_date": id, "null_2": "x"}).json
    assert list(created)[2:] == ["due_date_2", "due_date", "null_2"]
    found = shop.get("open_items", filter=f"due_date eq '{id}' and due_date_2 eq 2030-01-31 and null_2 ne null")
    assert found.column("rowId") == [created["rowId"]]


def test_values_keep_their_digits(shop):
    rows = shop.get("Values").json["value"]
    assert [list(row.values())[1:] for row in rows[2:]] == [
        [2, " Ärger ", False, Decimal("-2.5"), "INF", "2029-12-31", "2030-02-01T00:00:00Z", "-PT0.5S"],
        [3, "", None, Decimal("0.1"), "NaN", None, None, None],
        [4, None, None, None, None, None, None, None],
    ]
    assert rows[1]["amount"] == Decimal("12345678901234567890.123456789")
    assert rows[1]["at"] == "2030-01-31T23:30:15.123456789Z"


def test_ieee754_compatible_numbers_are_strings(shop):
    answer = shop.get("Values", {"Accept": "application/json;IEEE754Compatible=true"}, filter="n eq 1", count="true")
    [row] = answer.json["value"]
    assert (row["n"], row["amount"], row["ratio"]) == ("1", "12345678901234567890.123456789", Decimal("1.5"))
    assert answer.json["@odata.count"] == "1"
    assert "IEEE754Compatible=true" in answer.headers["Content-Type"]


def test_metadata_levels_and_select(shop):
    def read(level, select):
        return shop.get(
            "Values", filter="n eq 3", select=select, format=f"application/json;odata.metadata={level}"
        ).json

    assert read("none", "text,n") == {"value": [{"text": "", "n": 3}]}
    assert read("minimal", "n")["@odata.context"] == shop.root + "$metadata#Values(n)"
    [keyed], [minimal], [full] = (
        read(*how)["value"] for how in (("minimal", "rowId"), ("minimal", "n"), ("full", "*"))
    )
    url = f"{shop.root}Values('{keyed['rowId']}')"
    assert minimal == {"@odata.id": url, "n": 3}
    assert (full["@odata.id"], full["@odata.type"], full["n@odata.type"]) == (url, "#Demaq.shop.Values", "#Int64")


def test_top_skip_and_count(shop):
    answer = shop.get("Numbers", filter="parity eq 'odd'", skip=100, top=2, count="true")
    assert (answer.column("n"), answer.json["@odata.count"]) == ([201, 203], 1250)
    assert "@odata.nextLink" not in answer.json
    assert shop.get("Numbers", top=0, count="true").json["@odata.count"] == 2500
    assert shop.get("Numbers", skip=10**18).column("n") == []
    assert (shop.get("Numbers/$count").body, shop.get("Numbers/$count", filter="n lt 7", top=1).body) == (b"2500", b"7")


@pytest.mark.parametrize("name", ["short", "é" * 50_000])
def test_a_row_is_found_by_its_id(shop, id, name):
    shop.app.change(add={"Items": [{"id": id, "name": name + end} for end in "abc"]})
    ids = shop.get("Items", filter=f"id eq '{id}'").column("rowId")
    assert len(set(ids)) == 3
    assert max(map(len, ids)) <= 241
    for url in (f"Items('{ids[1]}')", f"Items(rowId='{ids[1]}')", f"Items%28%27{ids[1]}%27%29"):
        row = shop.get(url).json
        assert (row["name"], row["@odata.context"]) == (name + "b", shop.root + "$metadata#Items/$entity")
    assert shop.get("Items", filter=f"rowId in ('{ids[2]}', '{ids[0]}', 'x')").column("rowId") == ids[::2]
    assert [page.column("rowId") for page in shop.pages("Items", 2, filter=f"id eq '{id}'")] == [ids[:2], ids[2:]]
    assert shop.get(f"Numbers('{ids[1]}')").status == 404
    assert shop.delete(f"Items('{ids[1]}')").status == 204
    assert shop.get(f"Items('{ids[1]}')").status == 404
    assert shop.names(id) == [name + "a", name + "c"]


@pytest.mark.parametrize("headers", [{}, {"Prefer": "stale", "Accept": "application/json;odata.metadata=full"}])
def test_the_shortcut_for_look_ups_answers_as_any_read_does(shop, id, monkeypatch, headers):
    created = shop.post("Items", {"id": id, "name": "Lamp", "price": 7}).headers["Location"]
    plain = [created, f"Items?$filter=id+eq+%27{id}%27", "Numbers?$filter=n%20eq%20007", "Values?$filter=text+eq+'x'"]
    others = ["Numbers?$filter=rest+eq+1", "Numbers?$filter=n+eq+'1'", "Values?$filter=text+eq+1", "Items('x')"]

    def answers(urls):
        found = (shop.get(url, headers) for url in urls)
        return [(each.status, each.status == 200 and each.body, {**each.headers, "Date": ""}) for each in found]

    with monkeypatch.context() as patched:
        patched.setattr(PlainLookUps, "answer", lambda *_: None)
        expected = answers(plain + others)
    assert answers(others) == expected[len(plain) :]
    monkeypatch.delattr(reads.TableReads, "check")
    assert answers(plain) == expected[: len(plain)]


def test_csv_has_the_whole_result(shop):
    answer = shop.get("Numbers", {"Accept": "text/csv", "Prefer": "odata.maxpagesize=5"}, orderby="n desc", skip=1)
    assert answer.headers["Content-Type"] == "text/csv;charset=utf-8"
    header, *rows = csv.reader(answer.body.decode().splitlines())
    assert (header, [int(row[0]) for row in rows]) == (["n", "parity", "rest"], list(range(2498, -1, -1)))


def test_csv_keeps_a_formula_as_text(shop):
    assert shop.get("Values", format="csv", select="text,n", top=1).body == b"text,n\r\n'=1+1,-5\r\n"


def test_csv_that_fails_midway_is_visibly_cut_short(shop):
    with pytest.raises(http.client.IncompleteRead):
        shop.get("Numbers", format="csv", select="rowId,n,parity,rest", filter="1 div (n sub 2499) lt 5")


@pytest.mark.parametrize(
    ("url", "status"),
    [
        *((f"Values?{option}", 501) for option in ("$expand=a", "$search=a", "$apply=a", "$compute=a", "$format=xml")),
        *((f"Values?{option}", 400) for option in ("$top=1&top=1", "$top=-1", "$skip=", "$count=1")),
        *((f"Values?{option}", 400) for option in ("$select=x", "$orderby=n%20up", "$filter=%ff", "$skiptoken=1")),
        *((f"Values?{option}", 501) for option in ("custom=1", "$fliter=n", "$inlinecount=allpages")),
        ("Values?$format=csv&$count=true", 501),
        ("Values('x')?$top=1", 400),
        ("Values('x')", 404),
        ("Values(1)", 400),
        ("Values('x')/n", 501),
        ("Values/$ref", 501),
        ("Values/other", 404),
        ("$all", 501),
        ("$metadata?$format=json", 501),
        ("$batch", 405),
    ],
)
def test_what_cannot_be_served_is_refused_in_odatas_form(shop, url, status):
    answer = shop.get(url)
    assert (answer.status, answer.headers["Content-Type"]) == (status, "application/json")
    assert answer.json["error"]["code"].startswith("DQGW")
    assert answer.version


def test_headers_that_rule_the_service_out(shop):
    assert shop.get("Values", {"Accept": "application/atom+xml, application/json;q=0"}).status == 406
    assert shop.get("Values", {"Accept": "text/html,*/*;q=0.8"}).status == 200
    assert shop.get("Values", {"OData-MaxVersion": "3.0"}).status == 406
    assert shop.get("Values", {"OData-Version": "5.0"}).status == 400


def test_stale_reads_and_least_versions(shop, id):
    version = shop.app.change(add={"Items": [{"id": id, "name": "Lamp"}]})
    answer = shop.get("Items", {"Prefer": "stale, maxpagesize=5", "Demaq-Observed": version}, filter=f"id eq '{id}'")
    assert answer.column("name") == ["Lamp"]
    assert answer.headers["Preference-Applied"] == "odata.maxpagesize=5, stale"
    assert shop.app.rows("Items", where={"id": id}, at_least=answer.version)
    assert shop.get("Items", {"Demaq-Observed": "yesterday"}).status == 400


def test_requests_are_counted(shop):
    def counts():
        labels = ({"service": "shop", "outcome": outcome} for outcome in ("answered", "refused"))
        return [REGISTRY.get_sample_value("demaq_odata_requests_total", each) for each in labels]

    answered, refused = counts()
    shop.get("Values"), shop.get("Values"), shop.get("Nothing")
    assert counts() == [answered + 2, refused + 1]


def test_a_failed_view_says_so_and_the_rest_goes_on(tmp_path):
    source = """
        declare option qs:max-step-rows "100";
        create relation Start(n as xs:integer);
        create view Up($n) :- Start($n);
        create view Up($m) :- Up($n) let $m := $n + 1;
        create service shop read Up write Start;
    """
    with serving(source, tmp_path) as shop:
        assert shop.post("Start", {"n": 1}).status == 201
        answer = shop.get("Up")
        assert (answer.status, answer.json["error"]["code"]) == (500, "DQGW0020")
        assert "Up has failed" in answer.problem
        assert shop.get("Start").column("n") == [1]


def test_a_view_that_is_being_filled_gets_503(tmp_path, monkeypatch):
    relation = "create relation Start(n as xs:integer);"
    with serving(relation, tmp_path) as shop:
        shop.app.change(add={"Start": [{"n": 1}]})
    source = relation + "create view Copy($n) :- Start($n); create service shop read Copy;"
    may_fill, fill = threading.Event(), Home.fill
    monkeypatch.setattr(Home, "fill", lambda *given: may_fill.wait(0.01) and fill(*given))
    monkeypatch.setattr(reads, "FILL_POLLS", 1)
    with serving(source, tmp_path, awaits_fills=False) as shop:
        for answer in (shop.get("Copy"), shop.get("Copy/$count", {"Prefer": "stale"})):
            assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
            assert "Copy is not ready" in answer.problem
        assert shop.get("$metadata").status == 200
        may_fill.set()
        assert eventually(lambda: shop.get("Copy").json.get("value"))[0]["n"] == 1
