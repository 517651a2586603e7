"""Closes the selected errors without a retry."""

from collections.abc import Iterator
from typing import Literal

from demaq.client.interface import ApplicationClient
from demaq.operations.protocol import DismissRequest, DismissResult
from demaq.operations.retry import forget_orphaned_marks
from demaq.operations.selection import selected_errors
from topology.formats.commands import Dismiss
from workers.engine.components.deduplication import in_portions


def dismiss(client: ApplicationClient, request: DismissRequest) -> Iterator[DismissResult]:
    selected = [(error.id, failure) for error, failure in selected_errors(client, request)]
    if not request.dry_run:
        client.submit(map(Dismiss, in_portions([id for id, failure in selected if failure.state == "open"])))
        forget_orphaned_marks(client)
    outcome: Literal["would-dismiss", "dismissed"] = "would-dismiss" if request.dry_run else "dismissed"
    for id, failure in selected:
        yield DismissResult(id, failure, outcome if failure.state == "open" else "already-closed")
