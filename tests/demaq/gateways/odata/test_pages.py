"""Next links, and the limits on what reads hold."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from demaq.gateways.odata.reading import links, pages, scans, slices
from demaq.gateways.odata.reading.sorting import SortedResult
from tests.demaq.gateways.odata.calling import SHOP, serving

TWO = {"Prefer": "odata.maxpagesize=2"}


def add_items(shop, id, names):
    shop.app.change(add={"Items": [{"id": id, "name": name} for name in names]})


def first_link(shop, id):
    return shop.get("Items", TWO, filter=f"id eq '{id}'").json["@odata.nextLink"]


def test_a_result_comes_in_pages_of_1000_unless_top_says_more(shop):
    first = shop.get("Numbers")
    assert first.column("n") == list(range(1000))
    assert shop.get(first.json["@odata.nextLink"]).column("n") == list(range(1000, 2000))
    assert shop.get("Numbers", top=2400).column("n") == list(range(2400))


@pytest.mark.parametrize("order", ["n", "rest desc"])
def test_pages_follow_all_options(shop, order):
    options = {"filter": "parity eq 'even'", "orderby": order, "skip": 3, "top": 900, "count": "true", "select": "n"}
    found = shop.pages("Numbers", 300, **options)
    numbers = sorted(range(0, 2500, 2), key=lambda n: n if order == "n" else -(n % 7))[3:903]
    assert [page.column("n") for page in found] == [numbers[:300], numbers[300:600], numbers[600:]]
    assert {page.json["@odata.count"] for page in found} == {1250}


def test_a_page_of_long_rows_ends_early(shop, id, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_CHARACTERS", 1000)
    add_items(shop, id, [letter * 400 for letter in "abc"])
    found = shop.pages("Items", 10, filter=f"id eq '{id}'", orderby="name desc", top=3)
    assert [[name[0] for name in page.column("name")] for page in found] == [["c", "b"], ["a"]]


@pytest.mark.parametrize("order", ["id", "name desc"])
def test_the_pages_of_a_result_are_of_one_version(shop, id, order):
    add_items(shop, id, "abcd")
    first = shop.get("Items", TWO, filter=f"id eq '{id}'", orderby=order)
    shop.app.change(remove={"Items": [{"id": id}]}, add={"Items": [{"id": id, "name": "x"}]})
    for _ in range(2):  # The last page may be asked for again.
        second = shop.get(first.json["@odata.nextLink"])
        assert sorted(first.column("name") + second.column("name")) == list("abcd")
        assert second.version == first.version != shop.get("Items", top=0).version


def test_all_pages_together_scan_and_sort_once(shop, monkeypatch):
    examined, fills, candidates, fill = [], [], scans._candidates, SortedResult.fill
    monkeypatch.setattr(scans, "_candidates", lambda *given: (examined.append(1) or row for row in candidates(*given)))
    monkeypatch.setattr(SortedResult, "fill", lambda *given: fills.append(1) or fill(*given))
    assert len(shop.pages("Numbers", 250, orderby="rest")) == 10
    assert (len(examined), len(fills)) == (2500, 1)
    assert len(shop.pages("Numbers", 250, filter="n ge 0", count="true")) == 10
    assert len(examined) < 3.5 * 2500


@pytest.mark.parametrize(
    "limits", ["IDLE_SECONDS", "LONGEST_SECONDS", "MAX_SNAPSHOTS", "MAX_OLD_SNAPSHOTS OLD_SECONDS"]
)
def test_a_link_beyond_a_limit_expires_with_its_version(tmp_path, monkeypatch, limits):
    for limit in limits.split():
        monkeypatch.setattr(links, limit, 0)
    with serving(SHOP, tmp_path) as shop:
        add_items(shop, "1", "abc")
        link = first_link(shop, "1")
        assert shop.get(link).column("name") == ["c"]
        add_items(shop, "1", "d")
        answer = shop.get(link)
        assert (answer.status, answer.json["error"]["code"]) == (410, "DQGW0019")


def test_a_page_is_never_older_than_the_version_that_the_caller_has_observed(shop, id):
    add_items(shop, id, "abc")
    first = shop.get("Items", TWO, filter=f"id eq '{id}'")
    link, later = first.json["@odata.nextLink"], shop.post("Items", {"id": id, "name": "d"}).version
    assert shop.get(link, {"Demaq-Observed": first.version}).column("name") == ["c"]
    assert shop.get(link, {"Demaq-Observed": later}).status == 410


def test_a_link_cannot_be_moved_to_another_query(shop, id):
    add_items(shop, id, "abc")
    link = first_link(shop, id)
    assert shop.get(link.replace(id, "other")).status == shop.get(link[:-12] + link[-11:]).status == 400


def test_a_long_scan_holds_up_no_look_up(shop, monkeypatch):
    is_scanning, may_end, candidates = threading.Event(), threading.Event(), scans._candidates

    def endless(snapshot, query, after):
        while query.top == 7 and not may_end.is_set():
            is_scanning.set()
            yield "a1", "odd", "a1"
        yield from candidates(snapshot, query, after)

    monkeypatch.setattr(scans, "_candidates", endless)
    with ThreadPoolExecutor() as pool:
        scan = pool.submit(shop.get, "Numbers", filter="n gt 2498", top=7)
        try:
            assert is_scanning.wait(60)
            assert shop.get("Numbers", filter="n eq 5").column("n") == [5]
            assert shop.get("Numbers/$count", filter="n mod 5 eq 0").body == b"500"
        finally:
            may_end.set()
        assert scan.result().column("n") == [2499]


def test_long_exports_beyond_the_limit_get_503_and_short_ones_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr("demaq.gateways.odata.reading.reads.MAX_EXPORTS", 0)
    monkeypatch.setattr(slices, "ADMISSION_SECONDS", 0)
    with serving(SHOP, tmp_path) as shop:
        add_items(shop, "1", ["a", "b" * 100_000])
        assert shop.get("Items", format="csv").status == 503
        assert shop.get("Items", format="csv", top=1).body == b"id,name,price\r\n1,a,\r\n"


def test_scans_beyond_the_limit_get_503(tmp_path, monkeypatch):
    monkeypatch.setattr("demaq.gateways.odata.reading.reads.MAX_SCANS", 0)
    monkeypatch.setattr(slices, "ADMISSION_SECONDS", 0)
    monkeypatch.setattr(slices, "LOOP_SECONDS", 0)
    with serving(SHOP, tmp_path) as shop:
        answer = shop.get("Items")
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
