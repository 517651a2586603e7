"""Holds the optimized translation of random rule sets against the plain one."""

from random import Random

import pytest

from dqlang.errors import XQueryError
from dqlang.runtime.variables import parsed
from dqlang.schematron.cache import pickling
from tests.support.rule_sets import compiled, random_document, random_phases

PHASES = 40


def outcome(rule_set, document, phase):
    try:
        return rule_set.findings(parsed(document), phase, 0)
    except XQueryError as error:
        return error


@pytest.mark.parametrize("seed", range(3))
def test_optimizations_and_the_cache_change_no_finding_and_add_no_error(tmp_path, seed):
    """XPath lets a processor pass over an error in what it need not evaluate."""
    random = Random(seed)
    content = random_phases(random, PHASES)
    plain = compiled(tmp_path, content, optimize=False)
    optimized = pickling.loads(pickling.dumps(compiled(tmp_path, content)))
    with_findings = 0
    for document in [random_document(random) for _ in range(8)]:
        for number in range(PHASES):
            expected = outcome(plain, document, f"n{number}")
            found = outcome(optimized, document, f"n{number}")
            if not isinstance(expected, XQueryError):
                assert found == expected, (content.splitlines()[number - PHASES], document)
                with_findings += bool(expected)
    assert with_findings > PHASES
