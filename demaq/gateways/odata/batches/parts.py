"""The parts of a `$batch`, in either format."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from demaq.gateways.odata.protocol.exchange import ODataAnswer
from demaq.gateways.web.refusals import Refusal
from topology.messages.validator import TOO_LARGE

MAX_REQUESTS = 50_000


class PartHeaders(Mapping[str, str]):
    """The headers of a part, by names in any case. The values of a repeated one are joined."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        values: dict[str, list[str]] = {}
        for name, value in pairs:
            values.setdefault(name.strip().lower(), []).append(value.strip())
        self._values = {name: ",".join(listed) for name, listed in values.items()}

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(slots=True, eq=False)
class BatchRequest:
    """A batch request is one of the requests in a `$batch`."""

    id: str | None
    group: str | None
    """Its atomicity group, or its change set."""
    method: str
    url: str
    headers: PartHeaders
    body: bytes
    depends_on: tuple[str, ...] = ()
    answer: ODataAnswer | None = None
    """`None` until it has been processed."""
    is_skipped: bool = False
    """Whether it has failed only because another request has."""

    @property
    def is_read(self) -> bool:
        return self.method in ("GET", "HEAD")

    @property
    def has_failed(self) -> bool:
        return self.answer is not None and self.answer.status >= 400


def require_few(count: int) -> None:
    if count > MAX_REQUESTS:
        raise Refusal(413, f"a $batch has at most {MAX_REQUESTS:,} requests", TOO_LARGE)
