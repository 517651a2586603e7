"""Enqueues a retry for each selected error."""

from collections.abc import Iterator
from itertools import islice

from demaq.client.interface import ApplicationClient
from demaq.operations.protocol import ErrorView, RetryRequest, RetryResult
from demaq.operations.selection import selected_errors
from dqlang.errors import InvalidMessage
from topology.formats.commands import ForgetRetriesEverywhere, RecomputeView, RetryCommand
from topology.formats.messages import Message
from topology.formats.tables import TableStatus
from topology.messages.retries import NotRetriable, retry_of
from topology.payloads.retrying import decoded_again
from workers.engine.components.deduplication import in_portions
from workers.engine.views.strata import VIEW_FAILED

_BATCH = 500


def retry(client: ApplicationClient, request: RetryRequest) -> Iterator[RetryResult]:
    """Retries the oldest error first. A dismissed one is retried only if it is asked for by id."""
    selected, has_recomputed = selected_errors(client, request), False
    while batch := list(islice(selected, _BATCH)):
        prepared = [_prepare(client, error, failure, request.dry_run) for error, failure in batch]
        if not request.dry_run:
            client.submit([message for _, message in prepared if message])
        has_recomputed |= any(isinstance(command, RecomputeView) for _, command in prepared)
        yield from (result for result, _ in prepared)
    if request.view and not has_recomputed:
        yield from _recompute_without_error(client, request.view, request.dry_run)
    if not request.dry_run:
        forget_orphaned_marks(client)


def forget_orphaned_marks(client: ApplicationClient) -> None:
    if orphans := client.orphaned_marks():
        client.submit(map(ForgetRetriesEverywhere, in_portions(orphans)))


def _prepare(
    client: ApplicationClient, error: Message, failure: ErrorView, dry_run: bool
) -> tuple[RetryResult, RetryCommand | RecomputeView | None]:
    if failure.retried:
        return RetryResult(error.id, failure, "already-retried"), None
    try:
        message = (
            _recomputation(client, error, failure)
            if failure.view or failure.relation
            else retry_of(decoded_again(error, client.compiled), client.compiled, client.validator, client.now())
        )
    except NotRetriable as reason:
        return RetryResult(error.id, failure, "impossible", str(reason)), None
    except InvalidMessage as refusal:
        return RetryResult(error.id, failure, "impossible", f"it is still refused: {refusal}"), None
    return RetryResult(error.id, failure, "would-enqueue" if dry_run else "enqueued"), message


def _recomputation(client: ApplicationClient, error: Message, failure: ErrorView) -> RecomputeView:
    """Among the errors about tables, only a failed view has a retry. The same input would fail the others again."""
    if failure.relation:
        raise NotRetriable("the message gives no row; send a corrected one, or change the relation's definition")
    if failure.code != VIEW_FAILED:
        raise NotRetriable("the match gives no row; correct the rows under the view, or change its definition")
    if failure.view is None or failure.view not in client.application.tables:
        raise NotRetriable(f"there is no view {failure.view} any more")
    return RecomputeView(failure.view, error.id)


def _recompute_without_error(client: ApplicationClient, view: str, dry_run: bool) -> Iterator[RetryResult]:
    """A view stays failed although its error has expired, or a rule has deleted it."""
    statuses = (progress.tables[view][0] for progress, _ in client.progress().tasks.values() if view in progress.tables)
    if TableStatus.FAILED in statuses:
        if not dry_run:
            client.submit([RecomputeView(view, error_id="")])
        failure = ErrorView(VIEW_FAILED, "", None, "", None, "", {}, retried=False, view=view)
        yield RetryResult("", failure, "would-enqueue" if dry_run else "enqueued")
