"""Breaks a chain at a rule that reads its own queue too (the paper's 5.1.2): those slices travel with the message."""

from collections.abc import Iterator

from dqlang import ast
from planner.rewrites.forecast import Forecast
from planner.rewrites.packages import Packing
from planner.rewrites.safety import Safety, require_named_reads, require_no_tables
from planner.rewrites.sites import Refused, Rewrite, listed, rule_at
from topology.model.application import Application, Rule


def _places(application: Application) -> Iterator[tuple[str, str]]:
    for rule in application.rules.values():
        own = _own_history(application, rule)
        if own and rule.queues_read - own:
            yield rule.name, rule.queues[0]


def _own_history(application: Application, rule: Rule) -> set[str]:
    """The trigger's queues, and those that the rule reads together with them. No message is both packed and not."""
    own = set(rule.queues_read.intersection(rule.queues))
    members = [application.slicings[name].queues for name in rule.slicings_read]
    while joined := {queue for queues in members if own.intersection(queues) for queue in queues} - own:
        own |= joined
    return own


def _apply(application: Application, place: str, forecast: Forecast) -> ast.Program:
    rule = rule_at(application, place)
    require_no_tables(rule)
    require_named_reads(application, rule)
    own = _own_history(application, rule)
    if not own:
        raise Refused(f"{rule.name} does not read its own queue")
    if not rule.queues_read - own:
        raise Refused(f"{rule.name} reads nothing but its own queue's slices")
    if whole := own.intersection(application.effects.of(rule.declaration).queues_read):
        raise Refused(f"{rule.name} reads all of {listed(whole)}")
    Safety(application).require_may_wait(rule, settled=own)

    slicings = [name for name in sorted(rule.slicings_read) if own.intersection(application.slicings[name].queues)]
    packing = Packing(application, rule, at_hand=slicings, asked=())
    packages = packing.queue("packages", unpacks=slicings)
    body = packing.expression(
        f"enqueue message <qs:package>{{$contents}}</qs:package> into {packages}",
        contents=packing.contents(0),
    )
    packer = packing.rule("pack", rule.declaration.target.name, body)
    for source in rule.queues:
        count = forecast.runs(rule.name) * forecast.share(source, rule.queues)
        size = forecast.size(source) + sum(packing.slice_size(name, forecast) for name in slicings)
        forecast.generated_rule(packer, source, count)
        forecast.flow(source, packages, packer, count, size)
    return packing.finish(packages, forecast)


PACK = Rewrite(
    "pack",
    "a rule that reads both its own queue's slices and other history",
    "The rule no longer sees one snapshot: it runs later, with its own queue's slices as they were when the "
    "trigger was processed, and all other history as it is when the rule runs.",
    _places,
    _apply,
)
