"""Refuses the rewrites whose effect one message from outside could notice, with nothing else in flight."""

from collections.abc import Collection

from dqlang import ast
from dqlang.functions.traits import Dependency
from planner.rewrites.sites import Refused, listed
from topology.analysis.chains import CLOCK, Chains, StepKind
from topology.analysis.footprints import Footprint, union
from topology.analysis.races import cause
from topology.keys.prover import KeyProver
from topology.model.application import Application, Rule


def require_named_reads(application: Application, rule: Rule) -> None:
    """Checks that the rule names all history that it reads, and deletes none."""
    effects = application.effects.of(rule.declaration)
    if None in effects.queues_read | effects.slicings_read:
        computed = "function" if Dependency.FUNCTION_LOOKUP in effects.depends else "history"
        raise Refused(f"{rule.name} computes the name of a {computed} at run time")
    if rule.deletes:
        raise Refused(f"{rule.name} deletes messages, which must be the originals")


def require_no_tables(rule: Rule) -> None:
    if rule.tables_read:
        raise Refused(f"{rule.name} reads {listed(rule.tables_read)} by qs:rows, so it runs in the home task")


def require_no_feedback(rule: Rule, history: Collection[str]) -> None:
    if fed := rule.queues_fed.intersection(history):
        raise Refused(f"{rule.name} enqueues into {listed(fed)}, which it reads, so it needs the latest state")


class Safety:
    """Checks the preconditions of rewrites, and raises `Refused` for one that does not hold.

    A rewrite makes a chain of rules longer. The planner keeps the order of the new chains, not that of the old.
    """

    def __init__(self, application: Application) -> None:
        self._application = application
        self._chains = Chains(application, KeyProver(application))
        self._footprints = self._chains.footprints

    def require_may_lag(self, rule: Rule, history: Collection[str]) -> None:
        """Checks that the rule may read a copy of `history`, which lags behind its original."""
        require_no_feedback(rule, history)
        if tables := [name for name in rule.tables_read if self._application.tables[name].queues.intersection(history)]:
            raise Refused(f"{rule.name} reads {listed(tables)} by qs:rows, whose rows come from the original")
        if own := set(rule.queues).intersection(history):
            raise Refused(f"{rule.name} is triggered by {listed(own)}, and a copy would not hold its trigger yet")
        chains, reads = self._chains, self._footprints.reading(history)
        for source in self._sources():
            # A rule for the source itself has run before any of its consequences.
            late = self._when(chains.below[source], rule.queues, reads)
            if changed := (chains.own[source] | chains.below[source]).accesses & late.conflicts:
                queues = listed(self._footprints.queues(changed))
                raise Refused(f"{cause(source)} can both change {queues} and lead to {rule.name}")

    def require_may_wait(self, rule: Rule, settled: Collection[str] = ()) -> None:
        """Checks that the rule may run after its trigger's other rules. It will see the `settled` queues as before."""
        if rule.queue_class:
            raise Refused(f"{rule.name} is for a class of queues")
        require_named_reads(self._application, rule)
        require_no_feedback(rule, settled)
        chains, footprints = self._chains, self._footprints
        consequences = self._consequences(rule)
        if consequences.accesses & footprints.processings(rule.queues):
            raise Refused(f"{rule.name} can trigger itself again")
        reads = footprints.reading((rule.queues_read | rule.mirrors_read).difference(settled))
        for name in rule.queues:
            self._require_apart(name, rule.name, reads, footprints.of_processing(name, without=rule))
            for other in (step for step in chains.steps[name] if step.rule != rule.name):
                self._require_apart(name, rule.name, reads, chains.behind(other))
            for step, other in chains.forks(name, lambda step: step.rule == rule.name):
                if other.rule != rule.name:
                    self._require_apart(name, rule.name, chains.behind(step), chains.behind(other))
        self._require_no_race(rule.queues, rule.name, reads | consequences)

    def require_may_overtake(self, rule: Rule) -> None:
        """Checks that the rule may take its triggers in any order."""
        sources, steps = (*self._application.queues, *self._chains.in_home), self._chains.steps
        is_derived = any(step.queue in rule.queues for name in sources for step in steps[name])
        consequences = self._consequences(rule)
        if is_derived and (shown := consequences.accesses & consequences.conflicts):
            read = listed(self._footprints.queues(shown))
            raise Refused(f"one message may trigger {rule.name} several times, and their order shows in {read}")

    def require_may_join_late(self, queue: str, slicing: str) -> None:
        """Checks that the queue's messages may join the slicing as copies, after others that are on their way."""
        application, chains = self._application, self._chains
        readers = (rule for rule in application.rules.values() if slicing in rule.slicings_read)
        seen = set(application.slicings[slicing].queues).union(*(rule.queues_read for rule in readers))
        late, way = Footprint(conflicts=self._footprints.writing(seen).accesses), f"the slicing {slicing}"
        for step in chains.steps[queue]:
            if (
                step.kind is StepKind.UPDATE and step.queue in application.rules[step.rule].queues_read
            ):  # It goes ahead.
                self._require_apart(queue, way, late, chains.behind(step))
        self._require_no_race([queue], way, late)

    def _require_no_race(self, queues: Collection[str], way: str, late: Footprint) -> None:
        """Checks that no chain which parts from these queues races with `late`, the work that they will delay."""
        chains, processed = self._chains, self._footprints.processings(queues)
        processed |= self._footprints.later(processed)
        for source in self._sources():
            if chains.below[source].accesses & processed:
                for step, other in chains.forks(source, lambda step: chains.behind(step).accesses & processed):
                    delayed = self._when(chains.beside(step, other), queues, late)
                    self._require_apart(source, way, delayed, chains.beside(other, step))

    def _require_apart(self, source: str, way: str, late: Footprint, early: Footprint) -> None:
        if shared := early.accesses & late.conflicts:
            raise Refused(
                f"{cause(source)} reaches {listed(self._footprints.queues(shared))} both through {way} and otherwise, "
                "and the order of the two would change"
            )

    def _when(self, chain: Footprint, queues: Collection[str], footprint: Footprint) -> Footprint:
        """A footprint that follows from a message of these queues, at the times at which the chain processes one."""
        footprints, processed = self._footprints, self._footprints.processings(queues)
        right_away = footprint if chain.accesses & processed else Footprint()
        return (
            right_away | footprints.postponed(footprint) if chain.accesses & footprints.later(processed) else right_away
        )

    def _consequences(self, rule: Rule) -> Footprint:
        steps = (step for name in rule.queues for step in self._chains.steps[name] if step.rule == rule.name)
        return union(map(self._chains.behind, steps))

    def _sources(self) -> list[str]:
        """Incoming queues come first, since they make the plainest reasons."""
        queues = self._application.queues
        in_order = sorted(queues, key=lambda name: queues[name].kind is not ast.QueueKind.INCOMING)
        return [*in_order, *self._chains.in_home, CLOCK]
