"""Selects errors, and enqueues a retry for each."""

from collections.abc import Iterator
from itertools import islice

from demaq.client.interface import ApplicationClient
from demaq.client.tables.names import columns_of
from demaq.operations.errors import error_view, find_errors, origins, retried_among
from demaq.operations.ids import check_prefix, only_match
from demaq.operations.protocol import ErrorView, RetryRequest, RetryResult
from dqlang.errors import Error, InvalidMessage, suggestion
from topology.formats.commands import ForgetRetriesEverywhere, RecomputeView, RetryCommand
from topology.formats.messages import Message
from topology.formats.tables import TableStatus
from topology.messages.retries import NotRetriable, retry_of
from topology.model.application import Application
from workers.engine.components.deduplication import in_portions
from workers.engine.views.strata import VIEW_FAILED

_BATCH = 500


def retry(client: ApplicationClient, request: RetryRequest) -> Iterator[RetryResult]:
    """Retries the oldest error first. One that has been retried is reported only if it was asked for by id."""
    selected, has_recomputed = _selected(client, request), False
    while batch := list(islice(selected, _BATCH)):
        prepared = [_prepare(client, error, failure, request.dry_run) for error, failure in batch]
        if not request.dry_run:
            client.submit([message for _, message in prepared if message])
        has_recomputed |= any(isinstance(command, RecomputeView) for _, command in prepared)
        yield from (result for result, _ in prepared)
    if request.view and not has_recomputed:
        yield from _recompute_without_error(client, request.view, request.dry_run)
    if not request.dry_run and (orphans := client.orphaned_marks()):
        client.submit(map(ForgetRetriesEverywhere, in_portions(orphans)))


def _selected(client: ApplicationClient, request: RetryRequest) -> Iterator[tuple[Message, ErrorView]]:
    errors = find_errors(client)
    retried = retried_among(client, errors)
    named = {id for text in request.ids for id in _named(errors, check_prefix(text), retried)}
    failures = [(error, error_view(error, error.id in retried)) for error in errors]
    rules = {*client.application.rules, *(failure.rule for _, failure in failures if failure.rule)}
    if request.rule and request.rule not in rules:
        raise Error(f"{client.application.name} has no rule {request.rule}{suggestion(request.rule, rules)}")
    if request.queue:
        client.catalog.holder_of(request.queue)
    if request.view and not any(failure.view == request.view for _, failure in failures):
        columns_of(client.application, request.view)
    causes = _tables_under(client.application, request.view) if request.view else set()
    for error, failure in failures:
        if (
            (error.id in named if request.ids else not failure.retried)
            and request.rule in (None, failure.rule)
            and request.queue in (None, failure.queue)
            and (request.view in (None, failure.view) or (failure.code == VIEW_FAILED and failure.view in causes))
            and request.key in (None, *failure.keys.values())
        ):
            yield error, failure


def _tables_under(application: Application, view: str) -> set[str]:
    found, open = set[str](), [view]
    while open:
        if (name := open.pop()) in application.tables and name not in found:
            found.add(name)
            open += application.tables[name].inputs
    return found


def _named(errors: list[Message], prefix: str, retried: set[str]) -> list[str]:
    """The error with that id, or the errors about the message with that id: the open ones, if there are any."""
    ids = {id for error in errors for id in (error.id, error.lineage.parent) if id.startswith(prefix)}
    if not ids:
        if later := [error.id for error in errors if any(id.startswith(prefix) for id in origins(error))]:
            raise Error(f"{prefix} has not failed itself, but has led to the error {later[-1]}; see `demaq trace`")
        raise Error(f"no error has the id {prefix} or is about a message with that id")
    id = only_match(prefix, ids)
    about_message = [error.id for error in errors if error.lineage.parent == id]
    found = [error.id for error in errors if error.id == id] or about_message
    return [error_id for error_id in found if error_id not in retried] or found


def _prepare(
    client: ApplicationClient, error: Message, failure: ErrorView, dry_run: bool
) -> tuple[RetryResult, RetryCommand | RecomputeView | None]:
    if failure.retried:
        return RetryResult(error.id, failure, "already-retried"), None
    try:
        message = (
            _recomputation(client, error, failure)
            if failure.view or failure.relation
            else retry_of(error, client.compiled, client.validator, client.now())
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
