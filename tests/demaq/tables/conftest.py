import pytest

import demaq

AUCTION = """
    declare variable $least external := 0;
    create queue bids kind incoming mode persistent;
    create queue receipts kind basic mode persistent;
    create queue leads kind basic mode persistent changes of Highest;
    create relation Items(id as xs:string, name as xs:string, price as xs:decimal?);
    create relation Bids(item as xs:string := /bid/@item, amount as xs:decimal := /bid/@amount) from bids;
    create view Highest($item, amount := max($amount)) :-
      Items(id: $item), Bids($item, $amount) where $amount ge $least;
    create view Named($name) :- Items(name: $name);
    create rule confirm for bids enqueue message <receipt/> into receipts;
"""


@pytest.fixture
def auction_file(tmp_path):
    (tmp_path / "auction.dq").write_text(AUCTION)
    return tmp_path / "auction.dq"


@pytest.fixture
def auction(auction_file):
    with demaq.open(auction_file) as app:
        yield app
