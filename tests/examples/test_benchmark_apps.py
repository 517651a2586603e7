"""The applications of `make bench-views` give the rows that their workloads expect, and its check sees a difference."""

import networkx
import pytest

import demaq
from benchmarks.views.engines.with_demaq import change_arguments, plain_row
from benchmarks.views.method import require_equal
from benchmarks.views.workloads import APPS, Auction, Closure


def test_the_auction_gives_the_views_of_its_model():
    auction = Auction.of_rows(200)
    with demaq.open(APPS / "auction-rows.dq") as app:
        for batch in [*auction.initial_batches(), *auction.batches(10, 50)]:
            app.change(**change_arguments(batch))
        found = {view: set(map(plain_row, app.rows(view))) for view in auction.outputs}
    assert found == auction.views() and all(found.values())


def test_the_closure_gives_the_paths_of_its_graph():
    closure, graph = Closure(60), networkx.DiGraph()
    with demaq.open(APPS / "closure.dq") as app:
        for batch in [*closure.initial_batches(), *closure.batches(10, 5)]:
            app.change(**change_arguments(batch))
            graph.remove_edges_from(old for old, _ in batch["Edges"] if old)
            graph.add_edges_from(new for _, new in batch["Edges"] if new)
        assert set(map(plain_row, app.rows("Paths"))) == set(networkx.transitive_closure(graph).edges)


@pytest.mark.parametrize("found", [[(1,)], [(1,), (2,), (3,)], [(1,), (2,), (2,)]], ids=["lost", "extra", "repeated"])
def test_a_difference_fails_the_benchmark(found):
    with pytest.raises(demaq.Error, match="a view lacks"):
        require_equal("a view", found, [(1,), (2,)])
