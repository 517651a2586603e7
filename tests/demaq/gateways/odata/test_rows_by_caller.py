"""With `by COLUMN`, each caller has a table of its own, whichever way it asks."""

from urllib.parse import quote

import pytest

from tests.demaq.gateways.odata.calling import Caller, serving
from topology.interfaces.callers.hashes import new_secret

APP = """declare variable $callers external;
    create relation Items(n as xs:integer, owner as xs:string?, text as xs:string);
    create relation Notes(text as xs:string, owner as xs:string);
    create view Sums($owner, total := sum($n)) :- Items($n, $owner, _);
    create view All(items := count()) :- Items(_, _, _);
    create service shop read Items by owner, Sums by owner, All, Notes by owner write Notes by owner callers $callers;
    create service office read Items;"""
LONG = "x" * 300
"""The id of a row with this text does not spell the row out."""
OWNERS = ("north", "south", "North", None)
ITEMS = [{"n": n, "owner": OWNERS[n % 4], "text": LONG if n < 4 else "short"} for n in range(40)]


class Named(Caller):
    def __init__(self, shop, secret):
        super().__init__(shop.port, app=shop.app)
        self._login = {"Authorization": f"Bearer {secret}"}

    def send(self, method, url, body=None, headers=None):
        return super().send(method, url, body, self._login | (headers or {}))


@pytest.fixture(scope="module")
def callers(tmp_path_factory):
    secrets = {name: new_secret() for name in ("north", "south")}
    listed = "\n".join(f"{name} {hash}" for name, (_, hash) in secrets.items())
    with serving(APP, tmp_path_factory.mktemp("owners"), variables={"callers": listed}) as shop:
        shop.app.change(add={"Items": ITEMS})
        yield [Named(shop, secret) for secret, _ in secrets.values()]


def test_a_stranger_gets_nothing(callers):
    for stranger in (Caller(callers[0].port), Named(callers[0], "guess")):
        assert {stranger.get(url).status for url in ("", "$metadata", "Items", "All")} == {401}


def test_every_kind_of_read_gives_the_callers_own_rows(callers):
    for first, caller in enumerate(callers):
        own = list(range(first, 40, 4))
        assert caller.get("Items").column("n") == own
        assert caller.get("Items", filter="owner ne 'nobody' or owner eq null").column("n") == own
        assert caller.get("Items", filter="owner in ('north', 'south', 'North')").column("n") == own
        assert caller.get("Items/$count").body == b"10"
        assert caller.get("Items", count="true", top=1).json["@odata.count"] == 10
        assert caller.get("Items", format="csv", select="n").body.split() == [b"n", *(b"%d" % n for n in own)]
        assert caller.get("Sums").column("total") == [sum(own)]
        assert caller.batch(("GET", "Items/$count"), ("GET", "Sums"))[1][1]["body"]["value"][0]["total"] == sum(own)
        assert caller.get("All").column("items") == [40]


def test_a_look_up_finds_no_row_of_another(callers):
    north, south = callers
    for row in south.get("Items", top=2).json["value"]:
        url = f"Items('{row['rowId']}')"
        assert south.get(url).json["n"] == row["n"]
        assert [north.get(url, **options).status for options in ({}, {"select": "n"}, {"format": "csv"})] == [404] * 3
        assert north.get("Items", filter=f"rowId eq '{row['rowId']}'").column("n") == []
        assert north.get("Items", filter=f"n eq {row['n']}").column("n") == []
        assert south.get("Items", filter=f"n eq {row['n']}").column("n") == [row["n"]]
    assert north.get("Sums", filter="owner eq 'south'").column("total") == []


def test_an_expression_does_not_fail_on_a_row_of_another(callers):
    north, south = callers
    assert south.get("Items", filter="1 div (n sub 5) lt 9").status == 400
    assert len(north.get("Items", filter="1 div (n sub 5) lt 9").column("n")) == 10
    assert len(north.get("Items", orderby="1 div (n sub 5)").column("n")) == 10


@pytest.mark.parametrize("order", ["n", "n desc"])
def test_the_next_link_of_another_gives_none_of_its_rows(callers, order):
    north, south = callers
    for other in (south, Caller(south.port, "/odata/office")):
        link = other.get("Items", {"Prefer": "odata.maxpagesize=3"}, orderby=order).json["@odata.nextLink"]
        followed = north.get(link.replace("/office/", "/shop/"))
        assert followed.status == 410 or set(followed.column("owner")) == {"north"}
    assert sorted(n for page in north.pages("Items", 3, orderby=order) for n in page.column("n")) == [*range(0, 40, 4)]


@pytest.mark.parametrize("text", ["short", LONG])
def test_a_caller_changes_only_its_own_rows(callers, text):
    north, south = callers
    added = north.post("Notes", {"text": text})
    assert (added.status, added.json["owner"]) == (201, "north")
    url, key = f"Notes('{added.json['rowId']}')", {"Idempotency-Key": quote(text)}
    assert south.post("Notes", {"text": text + "!", "owner": "north"}).status == 403
    _, answers = south.batch(("POST", "Notes", {"text": "own"}), ("POST", "Notes", {"text": "!", "owner": "north"}))
    assert [answer["status"] for answer in answers] == [424, 403]
    assert south.delete(url).status == south.batch(("DELETE", url))[1][0]["status"] == 404
    south.delete(url, key)
    south.delete(url, {"Demaq-Observed": added.version})
    assert north.app.rows("Notes") == [{"text": text, "owner": "north"}]
    assert north.delete(url, key).status == 204
    assert north.app.rows("Notes") == []


def test_an_idempotency_key_belongs_to_its_caller(callers):
    added = [caller.post("Notes", {"text": "once"}, {"Idempotency-Key": "1"}) for caller in callers]
    assert [answer.json["owner"] for answer in added] == ["north", "south"]
    for caller, answer in zip(callers, added, strict=True):
        assert caller.post("Notes", {"text": "twice"}, {"Idempotency-Key": "1"}).status == 422
        assert caller.delete(answer.headers["Location"]).status == 204


def test_a_table_that_is_read_and_written_is_listed_once(callers):
    assert [each["name"] for each in callers[0].get("").json["value"]] == ["Items", "Sums", "All", "Notes"]
