"""The strategies on bare graphs."""

import random
from itertools import combinations_with_replacement

import numpy as np
import pytest

from planner.allocation import Strategy
from planner.allocation.heuristics import bond_energy, bond_energy_order, fiedler_order, first_fit, spectral
from planner.allocation.model import Allocation, Graph, LoadModel, Slot, Traffic, Vertex, task_loads
from planner.allocation.strategies import allocate
from topology.formats.profile import NO_KEY

PAPERS = [Strategy.FIRST_FIT, Strategy.BOND_ENERGY, Strategy.SPECTRAL]


def random_graph(seed):
    """Up to ten fragments and the intake: pinned, keyed, skewed, stateless and tied, with cheap hops or dear ones."""
    chance = random.Random(seed)
    size, local_share, hop = chance.randint(3, 10), chance.choice([0, 0.3, 0.7]), chance.choice([0.3, 1, 3])
    kinds = [chance.choice(["keyed", "free"]) if chance.random() < local_share else "whole" for _ in range(size)]
    vertices = [
        Vertex(
            chance.uniform(1, 10),
            kind != "whole",
            {chance.randrange(1000): chance.uniform(0, 0.5)} if kind == "keyed" else {},
            is_tied=seed % 5 == 0 and chance.random() < 0.3,
        )
        for kind in kinds
    ]
    links = []
    for _ in range(chance.randint(size - 1, 2 * size)):
        source, target, cost = chance.randrange(size + 1), chance.randrange(size), chance.uniform(0, hop)
        if kinds[target] == "free":
            links.append(Traffic(source, target, cost / 2, cost, chance.uniform(0, 2), True, chance.random() < 0.5))
        else:
            links.append(
                Traffic(source, target, cost / 2, cost, stays=kinds[target] == "keyed" and chance.random() < 0.3)
            )
    return Graph([*vertices, Vertex(chance.uniform(0, 3), is_local=True, is_intake=True)], links)


def cost(graph, allocation):
    return task_loads(graph, allocation).max()


def has_allocation_below(graph, hosts, limit):
    """Tries every way to form groups and every slot for every vertex, dropping only what is already too heavy."""
    sizes = (
        found for count in range(1, hosts + 1) for found in combinations_with_replacement(range(1, hosts + 1), count)
    )
    shapes = {
        (first, *shape[:at], *shape[at + 1 :])
        for shape in sizes
        if sum(shape) == hosts
        for at, first in enumerate(shape)
    }
    order = np.argsort(-graph.weights).tolist()

    def extend(model, slots, loads):
        if len(slots) == len(order):
            return True
        vertex, rest = order[len(slots)], order[len(slots) + 1 :]
        options, known = loads + model.own_loads(vertex, slice(None)), slots | {vertex: slice(None)}
        for link in graph.incident[vertex]:
            if link.source in known and link.target in known:
                options += model.link_loads(link, known[link.source], known[link.target])
        fits = (options.max(axis=1) < limit) & (options.sum(axis=1) + graph.weights[rest].sum() < limit * hosts)
        allowed = model.allowed(graph.vertices[vertex])
        return any(extend(model, slots | {vertex: slot}, options[slot]) for slot in allowed[fits[allowed]])

    return any(extend(LoadModel(graph, shape), {}, np.zeros(hosts)) for shape in shapes)


@pytest.mark.parametrize("seed", range(24))
def test_the_default_is_near_the_optimum_and_never_worse_than_the_papers(seed):
    graph, hosts = random_graph(seed), 2 + seed % 3
    found = cost(graph, allocate(graph, hosts, Strategy.REFINED))
    assert found <= min(cost(graph, allocate(graph, hosts, strategy)) for strategy in PAPERS) * (1 + 1e-6)
    assert not has_allocation_below(graph, hosts, found / 1.05)
    assert has_allocation_below(graph, hosts, found * 1.0001), "the exhaustive search covers the default's answer"


@pytest.mark.parametrize("strategy", Strategy)
@pytest.mark.parametrize("hosts", [2, 5, 16])
def test_every_vertex_gets_a_slot_that_it_may_take(strategy, hosts):
    for graph in map(random_graph, range(0, 15, 5) if strategy is Strategy.REFINED else range(30)):
        allocation = allocate(graph, hosts, strategy, quick=True)
        model = LoadModel(graph, allocation.shape)
        assert sum(allocation.shape) <= hosts
        for vertex, slot in zip(graph.vertices, allocation.slots, strict=True):
            assert model.index(slot) in model.allowed(vertex)


@pytest.mark.parametrize("strategy", Strategy)
def test_a_local_fragment_gets_replicas_by_its_load(strategy):
    graph = Graph([Vertex(30, is_local=True), Vertex(10), Vertex(0, is_local=True, is_intake=True)], [])
    allocation = allocate(graph, 4, strategy)
    assert allocation.slots[0].partition is None
    assert allocation.shape[allocation.slots[0].group] == 3
    assert task_loads(graph, allocation) == pytest.approx([10] * 4)


def test_a_hop_costs_its_sender_and_its_receiver():
    graph = Graph([Vertex(10), Vertex(20)], [Traffic(0, 1, send=1, receive=2)])
    assert task_loads(graph, Allocation((1, 1), (Slot(0, None), Slot(1, None)))).tolist() == [11, 22]
    assert task_loads(graph, Allocation((2,), (Slot(0, 1), Slot(0, 1)))).tolist() == [0, 30]


def test_spread_fragments_hop_unless_the_key_stays():
    both, vertices = Allocation((4,), (Slot(0, None), Slot(0, None))), [Vertex(8, True), Vertex(8, True)]
    assert task_loads(Graph(vertices, [Traffic(0, 1, 8, 8)]), both).tolist() == [4 + 3] * 4
    assert task_loads(Graph(vertices, [Traffic(0, 1, 8, 8, stays=True)]), both).tolist() == [4] * 4


def test_a_hot_key_and_missing_keys_load_their_partitions():
    graph = Graph([Vertex(100, True, {7: 0.4, NO_KEY: 0.2})], [])
    assert task_loads(graph, Allocation((4,), (Slot(0, None),))) == pytest.approx([30, 10, 10, 50])


def two_cliques():
    """The even and the odd vertices, with one thin edge between them."""
    traffic = np.array([[5.0 * (a != b and a % 2 == b % 2) for b in range(8)] for a in range(8)])
    traffic[0, 1] = traffic[1, 0] = 1
    return traffic


@pytest.mark.parametrize("ordering", [bond_energy_order, fiedler_order])
def test_an_ordering_brings_related_fragments_together(ordering):
    order = ordering(two_cliques())
    assert sorted(order) == list(range(8))
    assert len({vertex % 2 for vertex in order[:4]}) == 1


@pytest.mark.parametrize("heuristic", [bond_energy, spectral])
def test_bisection_cuts_the_thin_edge(heuristic):
    assert sorted(map(sorted, heuristic(np.ones(8), two_cliques(), 2))) == [[0, 2, 4, 6], [1, 3, 5, 7]]


def test_first_fit_ignores_traffic_and_finds_the_smallest_bin():
    weights = np.array([7.0, 5, 4, 3, 2, 1, 1, 1])
    bins = first_fit(weights, two_cliques(), 3)
    assert [weights[found].sum() for found in bins] == [8, 8, 8]
    assert bins == first_fit(weights, np.zeros((8, 8)), 3)
