"""Validates with Demaq."""

import math
from pathlib import Path

from benchmarks.schematron.findings import Comparable, comparable
from dqlang.context import Evaluation
from dqlang.errors import Finding
from dqlang.files.finder import FileFinder
from dqlang.runtime.entry import entered
from dqlang.schematron.loading import load_rule_set
from dqlang.xdm import documents


class WithDemaq:
    """Demaq validates as it does for a queue, under the watch of the time limit."""

    def __init__(self, rules: Path) -> None:
        rule_set = load_rule_set(rules, FileFinder())
        self._run = entered(lambda evaluation: rule_set.findings(evaluation.document(), None, 0), math.inf)

    def validate(self, document: bytes) -> list[Finding]:
        return list(self._run(Evaluation(None, None, 0, documents.parse(document))))

    def findings(self, document: bytes) -> list[Comparable]:
        return sorted(comparable(each.id, each.flag, each.location, each.text) for each in self.validate(document))
