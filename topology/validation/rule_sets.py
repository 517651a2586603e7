"""Refuses a message for what the Schematron rule sets of its queue find in it."""

from collections.abc import Iterator, Sequence

from dqlang.context import Evaluation
from dqlang.errors import Finding, InvalidMessage, XQueryError
from dqlang.files.loaded import RuleSet
from dqlang.runtime.entry import entered

BREAKS_RULES = "DQMS0008"
_HARMLESS = frozenset({"warning", "warn", "info", "information"})
_SHOWN_FINDINGS = 10
_SHOWN_CHARACTERS = 800
_KEPT_FINDINGS, _KEPT_CHARACTERS = 50, 15_000
"""Escaped, these fit beside the description into the room that an error message leaves."""


class QueueRuleSets:
    """The rule sets of one queue, each with the name of its file. Together they have the time of one rule."""

    def __init__(self, rule_sets: Sequence[tuple[str, RuleSet]], seconds: float) -> None:
        self._rule_sets = rule_sets
        self._check = entered(self._check_all, seconds)

    def check(self, evaluation: Evaluation) -> None:
        """Raises `InvalidMessage`, also if a rule set fails on the evaluation's message."""
        try:
            self._check(evaluation)
        except XQueryError as error:
            place = f" at {error.position.short}" if error.position else ""
            problem = f"the message cannot be held against its rule sets: {error.code}{place}: {error.description}"
            raise InvalidMessage(BREAKS_RULES, problem, error.position) from None

    def _check_all(self, evaluation: Evaluation) -> None:
        refusals, found = [], []
        for name, rule_set in self._rule_sets:
            findings = rule_set.findings(evaluation.document(), None, evaluation.now)
            if fatal := [finding for finding in findings if _refuses(finding)]:
                found += fatal
                more = [f"and {len(fatal) - _SHOWN_FINDINGS:,} more"] * (len(fatal) > _SHOWN_FINDINGS)
                refusals.append(f"{name}: {'; '.join([*map(_described, fatal[:_SHOWN_FINDINGS]), *more])}")
        if refusals:
            problem = f"the message breaks the rules of {'; and of '.join(refusals)}"
            raise InvalidMessage(BREAKS_RULES, problem, findings=tuple(_kept(found)))


def _kept(findings: Sequence[Finding]) -> Iterator[Finding]:
    size = 0
    for finding in findings[:_KEPT_FINDINGS]:
        short = Finding(*(part[:_SHOWN_CHARACTERS] for part in finding))
        if (size := size + sum(map(len, short))) <= _KEPT_CHARACTERS:
            yield short


def _refuses(finding: Finding) -> bool:
    return _HARMLESS.isdisjoint((finding.flag.strip().lower(), finding.role.strip().lower()))


def _described(finding: Finding) -> str:
    """Official rule sets repeat the id in the text."""
    parts = [finding.id] * (finding.id not in finding.text) + [finding.text, f"(at {finding.location})"]
    return " ".join(part[:_SHOWN_CHARACTERS] for part in parts if part)
