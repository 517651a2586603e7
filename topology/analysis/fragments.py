"""The maximal fragmentation of the paper's section 4.1, with the keys by which each fragment can be partitioned."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dqlang import ast
from topology.analysis.chains import Chains
from topology.analysis.locality import Locality, Obstacle
from topology.analysis.races import Race, Tie, ties
from topology.analysis.tied_keys import TiedKeys
from topology.keys.prover import Key, KeyProver
from topology.keys.terms import as_source, is_same_in_timer, plain_steps, root_name
from topology.model.application import Application, Queue
from topology.model.graph import MessageFlow, accessed_queues, accesses
from topology.model.home import HOME, changes_after_turn, queues_in_home


@dataclass(frozen=True)
class Fragment:
    """A fragment is a set of queues that must be placed together, because their rules share history."""

    queues: tuple[str, ...]
    keys: Mapping[str, Key]
    """Empty unless the fragment is local. The messages of a queue without a key may go to any partition."""
    obstacles: tuple[Obstacle, ...] = ()
    broadcast: tuple[str, ...] = ()
    """Its queues whose history every task of its group holds."""
    is_tied: bool = False
    """Whether it is the home of a broadcast or reads one, and so must share a group with the others that do."""
    races: tuple[Race, ...] = ()
    """The races that its queues prevent by sharing a task."""
    is_home: bool = False
    """Whether it holds the relations and views. It may then have no queue."""

    @property
    def name(self) -> str:
        return HOME if self.is_home else self.queues[0]

    @property
    def members(self) -> tuple[str, ...]:
        return (*self.queues, HOME) if self.is_home else self.queues

    @property
    def is_local(self) -> bool:
        return not (self.obstacles or self.is_home)


class Fragmentation:
    """Splits an application into its smallest fragments, and finds a partitioning key for each queue that has one."""

    def __init__(self, application: Application) -> None:
        self.application = application
        self._prover = KeyProver(application)
        self._fragment_of = {
            name: fragment for fragment in map(self._fragment, _components(application)) for name in fragment.members
        }
        self._accessed = accessed_queues(application)
        for queue in application.queues.values():
            if queue.kind is ast.QueueKind.ECHO:
                self._follow_response(queue)
        self._prevent_races()
        in_order = (self._fragment_of[name] for name in _members(application))
        self.fragments = tuple({fragment.name: fragment for fragment in in_order}.values())

    def key(self, queue: str) -> Key | None:
        return self._fragment_of[queue].keys.get(queue)

    def keeps_key(self, flow: MessageFlow) -> bool:
        """Whether each message of the flow has its cause's key, and so stays in its task where both are spread."""
        queue, rule = self.application.queues.get(flow.source), self.application.rules.get(flow.rule)
        if queue is None or not (key := self.key(flow.source)) or not (new_key := self.key(flow.target)):
            return False
        if rule is None:
            return (
                queue.kind is not ast.QueueKind.OUTGOING and key.term == new_key.term
            )  # A copy has the body of its original.
        writes = [write for write in self._prover.trace(rule).writes if write.queue == flow.target]
        return bool(writes) and all(self._prover.keeps_key(write, queue.name, key, new_key) for write in writes)

    def with_routes(self, queues: Iterable[str]) -> ast.Program:
        """The program with a route for each of these queues that is partitioned by one and does not declare it."""
        routes = tuple(
            ast.RouteDecl(ast.Ref(name), as_source(key.term))
            for name in queues
            if (key := self.key(name)) and not key.slicing and name not in self._prover.routes
        )
        program = self.application.program
        main = dataclasses.replace(program.modules[0], declarations=program.modules[0].declarations + routes)
        return dataclasses.replace(program, modules=(main, *program.modules[1:]))

    def _fragment(self, names: tuple[str, ...]) -> Fragment:
        queues = tuple(name for name in names if name != HOME)
        members = [self.application.queues[name] for name in queues]
        broadcast = tuple(queue.name for queue in members if queue.is_broadcast)
        is_tied = bool(broadcast) or any(rule.mirrors_read for queue in members for rule in queue.rules)
        if HOME in names:
            return Fragment(queues, {}, tuple(_readers_of_tables(self.application)), broadcast, is_tied, is_home=True)
        if broadcast:
            home = Obstacle(f"one task orders the broadcast of {', '.join(broadcast)}", "", None)
            return Fragment(queues, {}, (home,), broadcast, is_tied=True)
        locality = Locality(self.application, self._prover, queues)
        keys = {} if locality.obstacles else locality.keys
        if not (keys or locality.obstacles) and members[0].slicings:
            keys = {queues[0]: self._prover.slicing_key(members[0].slicings[0], queues[0])}
        obstacles = locality.obstacles or tuple(self._unordered_changes(members, keys))
        return Fragment(queues, {} if obstacles else keys, obstacles, is_tied=is_tied)

    def _unordered_changes(self, queues: Iterable[Queue], keys: Mapping[str, Key]) -> Iterator[Obstacle]:
        """The changes of one row stay in order only if its `<removed>` and its `<added>` go to the same task."""
        for queue in queues:
            if table := self.application.changes_queues.get(queue.name):
                key = keys.get(queue.name)
                if not (key and plain_steps(key.term) and root_name(key.term) is None):
                    text = (
                        f"the changes of {table} stay in order only in one task, since {queue.name} has no key "
                        "of the form /*/@COLUMN"
                    )
                    yield Obstacle(text, "", queue.declaration.position)

    def _follow_response(self, echo: Queue) -> None:
        """Timers fire in order only within one task, so those that meet in one history wait in one task."""
        assert echo.response, "an echo queue has a response queue"
        response, own = self.application.queues[echo.response], self._fragment_of[echo.name]
        is_seen = response.name in self._accessed or changes_after_turn(self.application, response)
        if not own.is_local or not (is_seen or any(rule.queues_read for rule in response.rules)):
            return
        wanted, found = self.key(response.name), own.keys.get(echo.name)
        if wanted and found and wanted.term == found.term:
            return
        if wanted and not found and is_same_in_timer(wanted.term):
            changed = dataclasses.replace(own, keys={**own.keys, echo.name: Key(wanted.term)})
        else:
            text = f"the timers of {echo.name} must fire in order for {response.name}, which does not share their key"
            changed = dataclasses.replace(own, keys={}, obstacles=(Obstacle(text, "", echo.declaration.position),))
        self._fragment_of.update(dict.fromkeys(own.queues, changed))

    def _prevent_races(self) -> None:
        """Joins the fragments of each tie, and those of ties that share a fragment."""
        from networkx.utils import UnionFind  # Slow to load, and most commands never plan.

        found = ties(Chains(self.application, self._prover))
        together: UnionFind[str] = UnionFind()
        for tie in found:
            together.union(*(self._fragment_of[name].name for name in tie.queues))
        ties_of: defaultdict[str, list[Tie]] = defaultdict(list)
        for tie in found:
            ties_of[together[self._fragment_of[min(tie.queues)].name]].append(tie)
        keys = {name: key for name in self.application.queues if (key := self.key(name))}
        for joined in [self._joined(each, keys) for each in ties_of.values()]:
            self._fragment_of.update(dict.fromkeys(joined.members, joined))

    def _joined(self, tied: Sequence[Tie], keys: Mapping[str, Key]) -> Fragment:
        """`keys` are those that the history accesses ask for."""
        names = {name for tie in tied for name in tie.queues}
        parts = {part.name: part for part in (self._fragment_of[name] for name in sorted(names))}.values()
        held = {name for part in parts for name in part.queues}
        queues = tuple(name for name in self.application.queues if name in held)
        obstacles = tuple(obstacle for part in parts for obstacle in part.obstacles)
        tied_keys = TiedKeys(self.application, self._prover, keys)
        is_home = any(part.is_home for part in parts)
        if not (obstacles or is_home):
            obstacles = tuple(filter(None, map(tied_keys.settle, tied)))
        return Fragment(
            queues,
            {} if obstacles or is_home else {name: key for name in queues if (key := tied_keys.key(name))},
            obstacles,
            tuple(name for part in parts for name in part.broadcast),
            is_tied=any(part.is_tied for part in parts),
            races=tuple(race for tie in tied for race in tie.races),
            is_home=is_home,
        )


def _readers_of_tables(application: Application) -> Iterator[Obstacle]:
    for rule in application.rules.values():
        if rule.tables_read:
            under = sorted(set[str]().union(*(application.tables[name].queues for name in rule.tables_read)))
            text = f"reads {', '.join(sorted(rule.tables_read))} by qs:rows, so it runs in the home task"
            text += f", with the history of {', '.join(under)}" if under else ""
            yield Obstacle(text, rule.name, rule.declaration.position)


def _members(application: Application) -> list[str]:
    return [*application.queues, HOME] if application.tables else list(application.queues)


def _components(application: Application) -> list[tuple[str, ...]]:
    """The connected components of the history accesses, with their queues in the order of declaration."""
    import networkx  # Slow to load, and most commands never plan.

    graph: networkx.Graph[str] = networkx.Graph()
    graph.add_nodes_from(_members(application))
    graph.add_edges_from(accesses(application))
    graph.add_edges_from((HOME, name) for name in queues_in_home(application))
    order = {name: place for place, name in enumerate(_members(application))}
    return [tuple(sorted(component, key=order.__getitem__)) for component in networkx.connected_components(graph)]
