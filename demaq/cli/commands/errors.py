"""The operations that close errors: `retry` and `dismiss`."""

from typing import Annotated

import typer

from demaq.cli.options.common import AsJson, Assignments, Bootstrap, KafkaConfig
from demaq.cli.options.target import ApplicationLocator, Data, TargetPath
from demaq.cli.output.operations import report
from demaq.cli.output.terminal import echo
from demaq.operations.protocol import DismissRequest, DismissResult, RetryRequest, RetryResult

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="Of errors, or of the messages that failed.")]
OfRule = Annotated[str | None, typer.Option(metavar="NAME", help="The errors of this rule.")]
OfQueue = Annotated[str | None, typer.Option(metavar="NAME", help="The errors about this queue's messages.")]
OfKey = Annotated[str | None, typer.Option("--key", metavar="KEY", help="The errors about this slice key.")]
OfView = Annotated[str | None, typer.Option(metavar="NAME", help="This view, and failed ones under it.")]
Everything = Annotated[bool, typer.Option("--all", help="Every open error.")]
OnlySay = Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")]


def retry(
    target: TargetPath,
    ids: Ids = None,
    rule: OfRule = None,
    queue: OfQueue = None,
    key: OfKey = None,
    view: OfView = None,
    everything: Everything = False,
    dry_run: OnlySay = False,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Run failed messages again, through only the rule or the step that failed, and recompute failed views."""
    application = ApplicationLocator(target, data, bootstrap, kafka_config, assignments)
    _close("retry", application, RetryRequest(ids or [], rule, queue, key, dry_run, view), everything, as_json)


def dismiss(
    target: TargetPath,
    ids: Ids = None,
    rule: OfRule = None,
    queue: OfQueue = None,
    key: OfKey = None,
    view: OfView = None,
    everything: Everything = False,
    dry_run: OnlySay = False,
    data: Data = None,
    bootstrap: Bootstrap = None,
    kafka_config: KafkaConfig = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Close errors without a retry. They stay in their queues."""
    application = ApplicationLocator(target, data, bootstrap, kafka_config, assignments)
    _close("dismiss", application, DismissRequest(ids or [], rule, queue, key, dry_run, view), everything, as_json)


def _close(
    verb: str, application: ApplicationLocator, request: RetryRequest | DismissRequest, everything: bool, as_json: bool
) -> None:
    if not (everything or request.ids or request.rule or request.queue or request.key or request.view):
        raise typer.BadParameter(f"say what to {verb}: ids, --rule, --queue, --key, --view or --all")
    outcomes = set()
    for result in application.ask(request):
        assert isinstance(result, RetryResult | DismissResult)
        report(result, as_json)
        outcomes.add(result.outcome)
    if not outcomes:
        echo(f"nothing to {verb}", err=True)
    raise typer.Exit(1 if "impossible" in outcomes else 0)
