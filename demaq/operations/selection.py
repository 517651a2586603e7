"""Selects the errors that `retry` and `dismiss` act on."""

from collections.abc import Iterator

from demaq.client.interface import ApplicationClient
from demaq.client.tables.names import columns_of
from demaq.operations.errors import ClosedErrors, closed_among, error_view, find_errors, origins
from demaq.operations.ids import check_prefix, only_match
from demaq.operations.protocol import ErrorSelection, ErrorView
from dqlang.errors import Error, suggestion
from topology.formats.messages import Message
from topology.model.application import Application
from workers.engine.views.strata import VIEW_FAILED


def selected_errors(client: ApplicationClient, request: ErrorSelection) -> Iterator[tuple[Message, ErrorView]]:
    """The oldest comes first. One that is closed is among them only if it is asked for by id."""
    errors = find_errors(client)
    closed = closed_among(client, errors)
    named = {id for text in request.ids for id in _named(errors, check_prefix(text), closed)}
    failures = [(error, error_view(error, closed)) for error in errors]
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
            (error.id in named if request.ids else error.id not in closed)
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


def _named(errors: list[Message], prefix: str, closed: ClosedErrors) -> list[str]:
    """The error with that id, or the errors about the message with that id: the open ones, if there are any."""
    ids = {id for error in errors for id in (error.id, error.lineage.parent) if id.startswith(prefix)}
    if not ids:
        if later := [error.id for error in errors if any(id.startswith(prefix) for id in origins(error))]:
            raise Error(f"{prefix} has not failed itself, but has led to the error {later[-1]}; see `demaq trace`")
        raise Error(f"no error has the id {prefix} or is about a message with that id")
    id = only_match(prefix, ids)
    about_message = [error.id for error in errors if error.lineage.parent == id]
    found = [error.id for error in errors if error.id == id] or about_message
    return [error_id for error_id in found if error_id not in closed] or found
