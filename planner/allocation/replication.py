"""The paper's section 5.2.2: copy the local fragments, let a heuristic allocate the copies, and read off the groups."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from planner.allocation.heuristics import Heuristic
from planner.allocation.model import Allocation, Graph, Loads, Slot

_COPIES_PER_HOST = 4


def allocate_copies(graph: Graph, hosts: int, heuristic: Heuristic) -> Allocation:
    copies = _copies(graph, hosts)
    originals = np.repeat(np.arange(len(copies)), copies)
    bins = heuristic((graph.weights / copies)[originals], _traffic(graph, copies, originals), hosts)
    held = np.array([np.bincount(originals[found], minlength=len(copies)) for found in bins if found])
    return _as_groups(graph, held / copies)


def _copies(graph: Graph, hosts: int) -> NDArray[np.intp]:
    """So many copies that none outweighs the heaviest fragment that has to stay whole (section 5.2.3)."""
    is_local = np.array([vertex.is_local for vertex in graph.vertices])
    limit = max(graph.weights[~is_local].max(initial=0), graph.weights.sum() / (_COPIES_PER_HOST * hosts))
    wanted = np.ceil(graph.weights / (limit or 1) - 1e-9).astype(np.intp)
    return np.where(is_local, np.maximum(wanted, 1), 1)


def _traffic(graph: Graph, copies: NDArray[np.intp], originals: NDArray[np.intp]) -> Loads:
    """A link's traffic is shared evenly among all pairs of copies."""
    directed = np.zeros((len(copies), len(copies)))
    for link in graph.links:
        directed[link.source, link.target] += link.send + link.receive
    traffic: Loads = ((directed + directed.T) / np.outer(copies, copies))[np.ix_(originals, originals)]
    np.fill_diagonal(traffic, 0)
    return traffic


def _as_groups(graph: Graph, shares: Loads) -> Allocation:
    """`shares` says how much of each vertex each host holds.

    A group spreads a fragment evenly, so hosts that share one become a group, unless it is a minor part of their load.
    """
    is_divided = shares.max(axis=0) < 1
    loads = shares * graph.weights
    is_member = 2 * loads[:, is_divided].sum(axis=1) >= loads.sum(axis=1)
    holds = (shares > 0) & is_divided & is_member[:, None]
    is_spread = holds.any(axis=0)
    homes = np.where(is_spread, holds.argmax(axis=0), shares.argmax(axis=0))
    tied_hosts = np.isin(np.arange(len(shares)), homes[[vertex.is_tied for vertex in graph.vertices]])
    count, groups = connected_components(holds @ holds.T | np.outer(tied_hosts, tied_hosts), directed=False)
    if tied_hosts.any():
        groups = (groups - groups[tied_hosts.argmax()]) % count
    slots = (
        Slot(int(groups[home]), None if spread or vertex.is_intake else int((groups[:home] == groups[home]).sum()))
        for vertex, home, spread in zip(graph.vertices, homes, is_spread, strict=True)
    )
    return Allocation(tuple(np.bincount(groups).tolist()), tuple(slots))
