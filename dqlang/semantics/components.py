"""Finds the strongly connected components of a directed graph, such as functions that call each other."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import TypeVar

_Vertex = TypeVar("_Vertex", bound=Hashable)


def components(
    start: _Vertex, successors: Callable[[_Vertex], Iterable[_Vertex]], done: Container[_Vertex]
) -> Iterator[list[_Vertex]]:
    """The components that `start` reaches, each after those that it reaches. The caller adds each one to `done`.

    This is Gabow's path-based algorithm without recursion, since a chain of definitions may be long. `networkx` would
    need the whole graph at once, and is slow to import for a single query.
    """
    open_vertices: list[_Vertex] = []
    places: dict[_Vertex, int] = {}
    starts: list[int] = []
    """The places in `open_vertices` at which a component may start."""
    path: list[tuple[int, Iterator[_Vertex]]] = [(-1, iter([start]))]
    while path:
        place, remaining = path[-1]
        vertex = next((each for each in remaining if each not in done), None)
        if vertex is None:
            path.pop()
            if starts and starts[-1] == place:
                yield open_vertices[starts.pop() :]
                del open_vertices[place:]
        elif vertex in places:
            while starts[-1] > places[vertex]:
                starts.pop()
        else:
            places[vertex] = len(open_vertices)
            starts.append(places[vertex])
            open_vertices.append(vertex)
            path.append((places[vertex], iter(successors(vertex))))
