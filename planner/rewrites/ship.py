"""Data shipping (the paper's 5.3.2): a fork asks for each slice where it lies, and a merge collects the answers.

Each round has its fork and its merge. A key that depends on an earlier lookup is asked for in a later round.
"""

from collections.abc import Iterator, Mapping

from dqlang import ast
from planner.rewrites.editing import sequence
from planner.rewrites.forecast import KEYS_IN_A_LOOP, Forecast
from planner.rewrites.packages import Packing
from planner.rewrites.safety import Safety, require_named_reads, require_no_feedback, require_no_tables
from planner.rewrites.sites import Refused, Rewrite, rule_at
from topology.keys.prover import KeyProver
from topology.model.application import Application, Rule

_ASK_BYTES = 120


def _places(application: Application) -> Iterator[tuple[str, str]]:
    prover = KeyProver(application)
    for rule in application.rules.values():
        if rule.slicings_read and rule.slicings_read - _at_hand(prover, rule):
            yield rule.name, rule.queues[0]


def _at_hand(prover: KeyProver, rule: Rule) -> set[str]:
    """The slicings that need no asking, since the trigger can go to the task that holds their one key."""
    keys = [
        (read.slicing, [prover.settled(read.key, queue) for queue in rule.queues]) for read in prover.trace(rule).reads
    ]
    keys.sort(key=lambda read: read[0] != rule.slicing)
    home = next((terms for _, terms in keys if all(map(prover.is_portable, terms))), None)
    return set(rule.slicings_read).difference(slicing for slicing, terms in keys if terms != home)


def _apply(application: Application, place: str, forecast: Forecast) -> ast.Program:
    rule = rule_at(application, place)
    require_no_tables(rule)
    require_named_reads(application, rule)
    if application.effects.of(rule.declaration).queues_read:
        raise Refused(f"{rule.name} reads a whole queue")
    at_hand = _at_hand(KeyProver(application), rule)
    asked = rule.slicings_read - at_hand
    if not asked:
        raise Refused(f"{rule.name} looks up no more than one key")
    far = {queue for name in asked for queue in application.slicings[name].queues}
    require_no_feedback(rule, far)
    safety = Safety(application)
    safety.require_may_wait(rule, settled=rule.queues_read - far)
    safety.require_may_overtake(rule)

    packing = Packing(application, rule, at_hand, asked)
    count = forecast.runs(rule.name)
    shares = {source: count * forecast.share(source, rule.queues) for source in rule.queues}
    target = rule.declaration.target.name
    for number in range(packing.lookups.rounds):
        target = _Round(packing, number).build(target, shares, forecast)
        shares = {target: count}
    return packing.finish(target, forecast)


class _Round:
    def __init__(self, packing: Packing, number: int) -> None:
        self._packing = packing
        self._suffix = str(number + 1) if number else ""
        self._contents, self._wanted = packing.contents(number), packing.lookups.wanted(number)
        self._known = [slicing for slicing, levels in packing.lookups.levels.items() if min(levels) <= number]
        self._asks = {slicing: packing.queue(f"ask-{slicing}{self._suffix}") for slicing in self._wanted}
        self._parts = packing.queue(f"parts{self._suffix}")
        self._packages = packing.queue(f"packages{self._suffix}", unpacks={*self._known, *self._wanted})

    def build(self, target: str, triggers: Mapping[str, float], forecast: Forecast) -> str:
        """Gives the queue of the round's packages. `triggers` counts those of the rule for `target`, by queue."""
        fork = self._fork(target)
        fetches = {slicing: self._fetch(slicing) for slicing in self._wanted}
        merge = self._merge()

        count = sum(triggers.values())
        carried = sum(self._packing.slice_size(slicing, forecast) for slicing in self._known)
        for source, share in triggers.items():
            forecast.generated_rule(fork, source, share * (1 + len(self._known) + len(self._wanted)))
            forecast.flow(source, self._parts, fork, share, forecast.size(source) + carried)
        for slicing, asks in self._asks.items():
            is_looped = any(isinstance(n, ast.ForClause | ast.SimpleMap) for n in ast.walk(self._wanted[slicing]))
            keys = max([KEYS_IN_A_LOOP, *map(self._packing.slice_length, self._known)]) if is_looped else 1
            for source, share in triggers.items():
                forecast.flow(source, asks, fork, share * keys, _ASK_BYTES)
            forecast.generated_rule(fetches[slicing], asks, count * keys)
            size = _ASK_BYTES + self._packing.slice_size(slicing, forecast)
            forecast.flow(asks, self._parts, fetches[slicing], count * keys, size)
        parts = forecast.usage(self._parts)
        forecast.generated_rule(merge, self._parts, parts.count)
        forecast.flow(self._parts, self._packages, merge, count, parts.bytes / count if count else 0)
        return self._packages

    def _fork(self, target: str) -> str:
        """Adds the rule that asks for each slice. It sends its own part first, which with no keys is the only one."""
        packing = self._packing
        marks = 'of="{qs:id()}" among="{$qs:parts}"'
        keys = "".join(f"let $qs:{slicing}-keys := $keys{place} " for place, slicing in enumerate(self._wanted))
        parts = " + ".join(["1", *(f"fn:count($qs:{slicing}-keys)" for slicing in self._wanted)])
        asks = (
            f'for $qs:key in $qs:{slicing}-keys return enqueue message <qs:ask {marks} key="{{$qs:key}}"/> into {queue}'
            for slicing, queue in self._asks.items()
        )
        own_part = f"enqueue message <qs:part {marks}>{{$contents}}</qs:part> into {self._parts}"
        body = packing.expression(
            f"{keys} let $qs:parts := {parts} return $updates",
            updates=sequence([packing.expression(own_part, contents=self._contents), *map(packing.expression, asks)]),
            **{f"keys{place}": packing.distinct(of) for place, of in enumerate(self._wanted.values())},
        )
        return packing.rule(f"fork{self._suffix}", target, body)

    def _fetch(self, slicing: str) -> str:
        """Adds the rule that answers a request for a slice, even for an empty one."""
        body = self._packing.expression(
            f"enqueue message <qs:part>{{/qs:ask/@of, /qs:ask/@among, $slice}}</qs:part> into {self._parts}",
            slice=self._packing.slice(slicing, self._packing.expression("/qs:ask/@key")),
        )
        return self._packing.rule(f"fetch-{slicing}{self._suffix}", self._asks[slicing], body)

    def _merge(self) -> str:
        packing = self._packing
        slicing = packing.editor.fresh(self._parts, "byTrigger")
        member = ast.SlicingMember(ast.Ref(self._parts), packing.expression("/qs:part/@of"))
        packing.declare(ast.SlicingDecl(slicing, (member,)))
        body = packing.expression(
            "if (fn:count(qs:slice()) eq xs:integer(/qs:part/@among)) then ("
            f"  enqueue message <qs:package>{{qs:slice()/qs:part/*}}</qs:package> into {self._packages},"
            "   delete message qs:slice()"
            ") else ()"
        )
        return packing.rule(f"merge{self._suffix}", slicing, body)


SHIP = Rewrite(
    "ship",
    "a rule that looks up slices by more than one key",
    "The rule no longer sees one snapshot: each slice is read at its own moment, and it takes its triggers "
    "in the order in which their slices arrive.",
    _places,
    _apply,
)
