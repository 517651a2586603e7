"""The ids of requests. Their last digits tell every task, by the correlation alone, that a caller is interested."""

from topology.formats.messages import derived_id, new_id

AWAITED = "ca11"
"""A caller waits for the reply."""
KEYED = "1de0"
"""The request has an idempotency key, so its outcome is remembered."""
MARKS = (AWAITED, KEYED)


def marked_id(mark: str) -> str:
    return new_id()[: -len(mark)] + mark


def key_id(queue: str, idempotency_key: str, caller: str | None = None) -> str:
    """The name under which a queue remembers a key. Each named caller has keys of its own."""
    owner = "" if caller is None else f" of {caller!a}"
    return derived_id(f"{queue} request {idempotency_key!a}{owner}")[: -len(KEYED)] + KEYED
