"""Makes random changes to an application, and keeps its own account of what the relations must then hold."""

from itertools import count
from typing import NamedTuple

from lxml import etree

from tests.recomputation.programs import RETAIN_SECONDS, SLICE_LENGTH
from tests.recomputation.values import DOMAINS, text_of

_UNCASTABLE = object()
_KEYS = "pq"


class _Message(NamedTuple):
    number: int
    key: str
    time: int
    items: list[dict[str, tuple]]
    """Each has a row for each history relation."""


class World:
    def __init__(self, random, program):
        self._random = random
        self._program = program
        self._clients = [relation for relation in program.relations if not relation.source]
        self._added = {relation.name: {} for relation in self._clients}
        """For each row, the number of the batch that added it last."""
        self._versions = []
        self._queues = {"events": [], "versions": []}
        self._numbers = count()
        self._now = 0

    def relations(self):
        found = {name: list(rows) for name, rows in self._added.items()}
        for relation in self._program.relations[len(self._clients) :]:
            rows = (row for message in self._history(relation) for row in _attempts(relation, message))
            found[relation.name] = [row for row in rows if _can_be_made(relation, row)]
        return found

    def change(self, app, most=3):
        random, number = self._random, len(self._versions)
        add = {it.name: [self._row(it) for _ in range(random.randint(0, most))] for it in self._clients}
        remove = {it.name: [self._pattern(it) for _ in range(random.choice([0, 1, 1, 2]))] for it in self._clients}
        observed = random.randrange(number) if number and random.random() < 0.2 else None
        for name, rows in self._added.items():
            for row in [row for row, added in rows.items() if observed is None or added <= observed]:
                if any(all(row[place] == value for place, value in pattern.items()) for pattern in remove[name]):
                    del rows[row]
            rows |= dict.fromkeys(add[name], number)
        version = app.change(
            add={name: [_named(enumerate(row)) for row in rows] for name, rows in add.items()},
            remove={name: [_named(pattern.items()) for pattern in patterns] for name, patterns in remove.items()},
            observed=None if observed is None else self._versions[observed],
        )
        self._versions.append(version)

    def send(self, app):
        """Sends one message. Returns how many of its rows cannot be made."""
        random, queue = self._random, self._random.choice(list(self._queues))
        relations = self._program.relations[len(self._clients) :]
        items = [{it.name: self._row(it, faults=0.05) for it in relations} for _ in range(random.choice([0, 1, 2, 3]))]
        message = _Message(next(self._numbers), random.choice(_KEYS), self._now, items + items[: random.randrange(2)])
        history = self._queues[queue]
        history.append(message)
        if queue == "versions":
            for cut in [found for found in history if found.key == message.key][:-SLICE_LENGTH]:
                history.remove(cut)
        app.send(queue, _xml(message))
        followers = (relation for relation in relations if self._history(relation) is history)
        return sum(not _can_be_made(it, row) for it in followers for row in _attempts(it, message))

    def delete(self, app):
        """Has a rule delete one of the events, and the latest version of one key."""
        events, versions = self._queues.values()
        number, key = self._random.choice([event.number for event in events] or [-1]), self._random.choice(_KEYS)
        events[:] = [event for event in events if event.number != number]
        for latest in [found for found in versions if found.key == key][-1:]:
            versions.remove(latest)
        app.send("cancel", f'<m number="{number}" key="{key}"/>')

    def advance(self, app):
        self._now += (seconds := RETAIN_SECONDS * 3 // 5)
        self._queues["events"][:] = [it for it in self._queues["events"] if self._now - it.time < RETAIN_SECONDS]
        app.advance(seconds)

    def _history(self, relation):
        return self._queues["events" if relation.source == "events" else "versions"]

    def _row(self, relation, faults=0):
        def value(column):
            if self._random.random() < faults:
                return None if column.type == "string" else self._random.choice([None, _UNCASTABLE])
            is_empty = column.declared == "?" and self._random.random() < 0.2
            return None if is_empty else self._random.choice(DOMAINS[column.type])

        return tuple(map(value, relation.columns))

    def _pattern(self, relation):
        """Some columns of a row that is probably there."""
        random = self._random
        row = random.choice([*self._added[relation.name], self._row(relation)])
        places = random.sample(range(len(row)), random.choice([1, 2, len(row), len(row)]))
        return {place: row[place] for place in places if row[place] == row[place]} or self._pattern(relation)


def _named(cells):
    return {f"c{place}": value for place, value in cells}


def _attempts(relation, message):
    rows = [item[relation.name] for item in message.items]
    return rows[: relation.items] if relation.items else rows[:1] or [(None,) * len(relation.columns)]


def _can_be_made(relation, row):
    cells = zip(relation.columns, row, strict=True)
    return all(value is not _UNCASTABLE and (value is not None or column.declared) for column, value in cells)


def _xml(message):
    root = etree.Element("m", number=str(message.number), key=message.key)
    for item in message.items:
        cells = {f"{name}-c{place}": value for name, row in item.items() for place, value in enumerate(row)}
        texts = {name: "?" if it is _UNCASTABLE else text_of(it) for name, it in cells.items() if it is not None}
        etree.SubElement(root, "item", texts)
    return etree.tostring(root)
