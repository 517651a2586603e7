"""A catalogue, and requests for five of its items, drawn evenly."""

from collections.abc import Iterator

from benchmarks.workloads.base import Case, Workload, money

_ITEMS_A_REQUEST = 5
_ITEMS_AN_AUTHOR = 4


class Products(Workload):
    """The products workload looks items up in a large catalogue."""

    name = "products"
    input = "requests"
    outputs = ("details",)

    def __init__(self, items: int = 100_000) -> None:
        super().__init__()
        self._items = items
        self._authors = max(1, items // _ITEMS_AN_AUTHOR)

    def reference_data(self) -> dict[str, Iterator[bytes]]:
        return {"items": map(self._item, range(self._items)), "authors": map(_author, range(self._authors))}

    def _item(self, id: int) -> bytes:
        return (
            f"<item><id>{id}</id>{_title(id)}<author>{id % self._authors}</author>{_terms(id)}"
            f"<isbn>978{id:010}</isbn><pages>{100 + id % 900}</pages><published>{1950 + id % 75}-05-01</published>"
            f"<description>Volume {id} follows a message from its sender through queues, slices and rules to its "
            "reader, and tells what it met on the way.</description></item>"
        ).encode()

    def _case(self, number: int) -> Case:
        ids = [self._random.randrange(self._items) for _ in range(_ITEMS_A_REQUEST)]
        request = f'<request ref="{number}">{"".join(f"<id>{id}</id>" for id in ids)}</request>'
        items = "".join(f'<item id="{id}">{_title(id)}{_names(id % self._authors)}{_terms(id)}</item>' for id in ids)
        return Case(None, request.encode(), "details", f'<details ref="{number}">{items}</details>'.encode())


def _author(id: int) -> bytes:
    return (
        f"<author><id>{id}</id>{_names(id)}<born>{1900 + id % 100}-01-01</born>"
        f"<biography>Author {id} has written four books, and lives near a broker.</biography></author>"
    ).encode()


def _title(item: int) -> str:
    return f"<title>Queues &amp; Slices, volume {item}</title>"


def _terms(item: int) -> str:
    return f"<publisher>Press {item % 300}</publisher><cost>{money(500 + item * 37 % 9000)}</cost>"


def _names(author: int) -> str:
    return f"<firstname>First{author}</firstname><lastname>Lást{author}</lastname>"
