"""The plans that `demaq check --explain` prints for views."""

import re

from tests.dqlang.views.harness import compiled
from topology.model.explaining import readings

SOURCE = """
create queue in kind incoming mode transient;
create queue out kind outgoing mode transient;
create relation Edges(source as xs:string, target as xs:string, cost as xs:integer);
create relation Closed(node as xs:string);
create view Paths($source, $target) :- Edges($source, $target, _);
create view Paths($source, $target) :- Paths($source, $via), not Closed($via), Edges($via, $target, _);
create view Costs($source, least := min($cost), total := sum($cost)) :- Edges($source, _, $cost);
create rule r for in enqueue message <a>{count(qs:rows("Paths", map {"target": "a"}))}</a> into out;
"""
EXPLAINED = """\
rule r reads
  the rows of Paths
qs:rows looks up Paths by an index on (target)
view Paths is recursive: delete and rederive, with ranks and counts of matches
  6:1: a clause of Paths
    on Edges: no look-up
  7:1: a clause of Paths
    on Paths: not Closed by (node), then Edges by (source)
    on not Closed: Paths by (target), then Edges by (source)
    on Edges: not Closed by (node), then Paths by (target)
  indexes: Edges(source), Paths(target)
view Costs aggregates by source
  8:1: a clause of Costs
    on Edges: no look-up
  least: a running min, and an ordered index on Edges(source, cost)
  total: a running sum"""


def test_the_plan_has_join_orders_indexes_and_methods(tmp_path):
    assert re.sub(r"\S*app\.dq:", "", "\n".join(readings(compiled(SOURCE, tmp_path)))) == EXPLAINED
