"""The names of claims: the hidden subfolders in which an incoming `file` queue holds files while it enqueues them.

A claim is named `.demaq-HASH-ID`, where the hash is that of the queue's name. The claim's name and a file's name give
the id of the file's message, so neither may change while the file can still be enqueued.

An SFTP server may forbid subfolders. There a claim is only the start of its files' names, `.demaq-HASH-ID.NAME`.
"""

import re

from topology.formats.messages import derived_id

CLAIM_NAME = re.compile(r"\.demaq-[0-9a-f]{8}-\w+")


def claim_prefix(queue: str) -> str:
    """The start of the names of the queue's claims. An id completes each."""
    return f".demaq-{derived_id(queue)[:8]}-"


def claim_id(name: str) -> str:
    return name.rpartition("-")[2]
