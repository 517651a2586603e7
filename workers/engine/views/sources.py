"""Turns a task's history into the rows of the relations that follow it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, TypeVar

from dqlang.context import Evaluation
from dqlang.errors import XQueryError
from dqlang.tables.schema import Row, TableKind
from topology.formats.commands import FillRelation, MessageRows, size_of_rows
from topology.formats.messages import Message
from topology.formats.plan import Address, Plan
from topology.formats.state import Progress, StateKind
from topology.formats.tables import SourceFill
from topology.units import MEBIBYTE
from workers.engine.context import TaskContext
from workers.store.history import History
from workers.store.state import StateStore

PORTION_SIZE = MEBIBYTE // 8
"""A command or an origin closes above this many characters, which leaves the largest row room in its record."""

_Item = TypeVar("_Item")


def sources_of(queues: Iterable[str], plan: Plan) -> list[Address]:
    """The tasks that may hold messages of these queues."""
    return sorted(
        {
            Address(place.group, number)
            for place in map(plan.placements.__getitem__, queues)
            for number in ([place.partition] if place.spread == "fixed" else range(plan.group(place.group).partitions))
        }
    )


class _Relation(NamedTuple):
    name: str
    queues: list[str]
    slicing: str | None
    make_rows: Callable[[Evaluation], tuple[list[Row], list[XQueryError]]]


class RowSource:
    """A row source makes rows of the messages that join a task's history, and notes the messages that leave it.

    When a relation is new to the task, the source also sends the rows of its older messages, a chunk at a time.
    """

    def __init__(
        self,
        context: TaskContext,
        address: Address,
        history: History,
        state: StateStore,
        progress: Progress,
        send: Callable[[FillRelation], None],
    ) -> None:
        """`send` takes the commands of fills to the home."""
        self._send = send
        self._context = context
        self._address = address
        self._history = history
        self._state = state
        self._progress = progress
        self._relations: dict[str, _Relation] = {}
        self.by_queue: dict[str, list[_Relation]] = {}
        for name, table in context.application.tables.items():
            if table.kind is TableKind.HISTORY and address in sources_of(table.queues, context.plan):
                queues = sorted(history.stored.intersection(table.queues))
                slicing = table.source if table.source in context.application.slicings else None
                self._relations[name] = _Relation(name, queues, slicing, context.compiled.code.relations[name])
                for queue in queues:
                    self.by_queue.setdefault(queue, []).append(self._relations[name])
        saved = state.get(StateKind.SOURCE)
        self._fills = context.codec.source_fills(saved) if saved else {}
        self.fill_ids: dict[str, int] = {}
        """By relation."""
        self._changes: list[MessageRows] = []
        self._changes_seen = 0
        """How many of the history's changes in this transaction have been looked at."""

    @property
    def is_filling(self) -> bool:
        return not all(fill.is_complete for fill in self._fills.values())

    def start(self, now: int) -> None:
        """Begins a fill for each relation whose definition is new to the task, and tells of those that have gone."""
        digests, fills = self._context.compiled.table_digests, self._fills
        for name in sorted(fills - self._relations.keys()):
            self._send(FillRelation(self._address, name, "", fills.pop(name).fill))
            self._save()
        for name in self._relations:
            if name not in fills or fills[name].digest != digests[name]:
                id = max(now, fills[name].fill + 1) if name in fills else now
                fills[name] = SourceFill(digests[name], id, last_seqno=self._progress.seqno)
                self._send(FillRelation(self._address, name, digests[name], id))
                self._save()
        self.fill_ids = {name: fill.fill for name, fill in fills.items()}

    def add(self, message: Message, evaluation: Evaluation) -> list[Message]:
        """Notes the rows of a message that has just joined the history. Returns the errors about those that fail."""
        errors: list[Message] = []
        for relation in self.by_queue[message.queue]:
            self._make_rows(relation, message, evaluation, self._changes, errors)
        return errors

    def take_changes(self) -> list[MessageRows]:
        """What has changed since the last call."""
        changes, in_history = self._changes, self._history.changes
        for message, record in in_history[self._changes_seen :]:
            if (record is None or message.cut_from) and not message.is_mirror:
                for relation in self.by_queue.get(message.queue, ()):
                    if record is None or relation.slicing in message.cut_from:
                        changes.append((relation.name, message.seqno, 0, None))
        self._changes, self._changes_seen = [], len(in_history)
        return changes

    def end_transaction(self) -> None:
        self._changes_seen = 0

    def fill(self, max_rows: int, max_bytes: int) -> None:
        """Does the next chunk of the fills, which is bounded by the rows made and the bytes of the messages read."""
        for name, fill in self._fills.items():
            if fill.is_complete or max_rows <= 0 or max_bytes <= 0:
                continue
            changes: list[MessageRows] = []
            errors: list[Message] = []
            for message in self._unfilled(self._relations[name], fill):
                evaluation = Evaluation(message, None, message.time)
                max_rows -= 1 + self._make_rows(self._relations[name], message, evaluation, changes, errors)
                max_bytes -= len(message.body)
                fill.cursors[message.queue] = message.seqno
                if max_rows <= 0 or max_bytes <= 0:
                    break
            else:
                fill.is_complete, fill.cursors = True, {}
            self._save()
            self._send_filled(name, changes, errors)
        self._history.before_leaving = self._fill_from if self.is_filling else None

    def _fill_from(self, message: Message, slicings: Collection[str] | None) -> None:
        """Takes in a message that leaves before its fill has reached it, so that `changes of` tells of its removal."""
        for relation in self.by_queue.get(message.queue, ()):
            fill = self._fills[relation.name]
            is_ahead = not fill.is_complete and fill.cursors.get(message.queue, 0) < message.seqno <= fill.last_seqno
            if is_ahead and (slicings is None or relation.slicing in slicings):
                changes: list[MessageRows] = []
                errors: list[Message] = []
                self._make_rows(relation, message, Evaluation(message, None, message.time), changes, errors)
                self._send_filled(relation.name, changes, errors)

    def _send_filled(self, name: str, changes: list[MessageRows], errors: list[Message]) -> None:
        fill = self._fills[name]
        for error in errors:
            self._send(FillRelation(self._address, name, fill.digest, fill.fill, errors=[error]))
        for part in in_parts(changes):
            self._send(FillRelation(self._address, name, fill.digest, fill.fill, part))
        if fill.is_complete:
            self._send(FillRelation(self._address, name, fill.digest, fill.fill, is_last=True))

    def _unfilled(self, relation: _Relation, fill: SourceFill) -> Iterator[Message]:
        for queue in relation.queues:
            for message in self._history.queue(queue).since(fill.cursors.get(queue, 0) + 1):
                if message.seqno > fill.last_seqno:
                    break
                yield message

    def _make_rows(
        self,
        relation: _Relation,
        message: Message,
        evaluation: Evaluation,
        changes: list[MessageRows],
        errors: list[Message],
    ) -> int:
        """Adds to `changes` and `errors`, and returns the number of rows."""
        name, _, slicing, make_rows = relation
        if message.is_mirror or (slicing and slicing not in dict(self._history.slices_of(message))):
            return 0
        rows, problems = make_rows(evaluation)
        if len(rows) == 1:
            changes.append((name, message.seqno, 0, rows))
        else:
            changes += ((name, message.seqno, number, portion) for number, portion in enumerate(_portions(rows)))
        if problems and not message.is_silent:
            report, fill = self._context.failures.report_relation, self.fill_ids[name]
            errors += (report(name, problem, message, f"{fill} {number}") for number, problem in enumerate(problems))
        return len(rows)

    def _save(self) -> None:
        self._state.set(StateKind.SOURCE, self._context.codec.encode(self._fills))


def in_parts(changes: list[MessageRows]) -> Iterator[list[MessageRows]]:
    """Splits changes into as many as one command takes."""
    return _split(changes, lambda change: len(change[0]) + 16 + size_of_rows(change[3] or ()))


def _portions(rows: list[Row]) -> Iterator[list[Row]]:
    return _split(rows, lambda row: size_of_rows((row,)))


def _split(items: list[_Item], size_of: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    start = size = 0
    for end, item in enumerate(items):
        if size > PORTION_SIZE:
            yield items[start:end]
            start, size = end, 0
        size += size_of(item)
    if items:
        yield items[start:]
