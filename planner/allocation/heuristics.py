"""The three heuristics of the paper's section 4.2.3. Each gives the vertices of each host.

`traffic` is symmetric, with a zero diagonal: what it costs to have two vertices on different hosts.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components

from planner.allocation.model import Loads

Order = NDArray[np.intp]
Heuristic = Callable[[Loads, Loads, int], list[list[int]]]

_SEARCH_STEPS = 30


def first_fit(weights: Loads, traffic: Loads, hosts: int) -> list[list[int]]:
    """Searches for the smallest bin size at which first fit needs no more bins than there are hosts."""
    heaviest_first = sorted(enumerate(weights.tolist()), key=lambda item: -item[1])
    low, high, best = float(weights.max()), float(weights.sum()), [list(range(len(weights)))]
    for _ in range(_SEARCH_STEPS):
        size = (low + high) / 2
        if bins := _pack(heaviest_first, size, hosts):
            high, best = size, bins
        else:
            low = size
    return best


def _pack(items: list[tuple[int, float]], size: float, hosts: int) -> list[list[int]] | None:
    room, bins = [size] * hosts, list[list[int]]([] for _ in range(hosts))
    for vertex, weight in items:
        host = next((host for host, left in enumerate(room) if weight <= left), None)
        if host is None:
            return None
        room[host] -= weight
        bins[host].append(vertex)
    return bins


def bond_energy(weights: Loads, traffic: Loads, hosts: int) -> list[list[int]]:
    return _bisect(np.arange(len(weights)), weights, traffic, hosts, bond_energy_order)


def spectral(weights: Loads, traffic: Loads, hosts: int) -> list[list[int]]:
    return _bisect(np.arange(len(weights)), weights, traffic, hosts, fiedler_order)


def bond_energy_order(traffic: Loads) -> Order:
    """Inserts column after column where it adds most to the bonds between neighbouring columns."""
    # As in vertical fragmentation, a vertex's affinity to itself is all its traffic. Direct neighbours then bond.
    affinity = np.pad(traffic + np.diag(traffic.sum(axis=1)), (0, 1))
    bonds, border = affinity @ affinity, len(traffic)
    order = np.array([border, border])
    for column in range(len(traffic)):
        gains = bonds[column, order[:-1]] + bonds[column, order[1:]] - bonds[order[:-1], order[1:]]
        order = np.insert(order, gains.argmax() + 1, column)
    return order[1:-1]


def fiedler_order(traffic: Loads) -> Order:
    """Orders each connected component by the first nontrivial eigenvector of its Laplacian."""
    count, labels = connected_components(traffic > 0, directed=False)
    order = []
    for part in (np.flatnonzero(labels == label) for label in range(count)):
        if len(part) > 2:
            within = traffic[np.ix_(part, part)]
            vector = eigh(np.diag(within.sum(axis=1)) - within, subset_by_index=(1, 1))[1][:, 0].round(9)
            # An eigenvector's sign is arbitrary, and a plan must not depend on it.
            part = part[np.argsort(vector * np.sign(vector[np.flatnonzero(vector)[0]]), kind="stable")]
        order.append(part)
    return np.concatenate(order)


def _bisect(
    vertices: Order, weights: Loads, traffic: Loads, hosts: int, ordering: Callable[[Loads], Order]
) -> list[list[int]]:
    if hosts == 1 or len(vertices) < 2:
        return [vertices.tolist()]
    vertices = vertices[ordering(traffic[np.ix_(vertices, vertices)])]
    cut, left_hosts = _best_cut(weights[vertices], traffic[np.ix_(vertices, vertices)], hosts)
    return [
        *_bisect(vertices[:cut], weights, traffic, left_hosts, ordering),
        *_bisect(vertices[cut:], weights, traffic, hosts - left_hosts, ordering),
    ]


def _best_cut(weights: Loads, traffic: Loads, hosts: int) -> tuple[int, int]:
    """Finds the cut, and the hosts to its left, that minimize the highest load plus a host's share of the cut."""
    crossing = np.cumsum(np.triu(traffic).sum(axis=1) - np.tril(traffic).sum(axis=1))[:-1]
    left, left_hosts = np.cumsum(weights)[:-1], np.array([[hosts // 2], [hosts - hosts // 2]])
    highest = np.maximum(left / left_hosts, (weights.sum() - left) / (hosts - left_hosts))
    choice, place = np.unravel_index((highest + crossing / hosts).argmin(), highest.shape)
    return int(place) + 1, int(left_hosts[choice, 0])
