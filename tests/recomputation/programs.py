"""Random programs: relations of clients and of histories, and strata of views above them."""

from dataclasses import dataclass, field, replace

from tests.recomputation.expressions import GLOBAL, Expression, Expressions, variable
from tests.recomputation.oracle import recompute
from tests.recomputation.values import DOMAINS, NUMBERS

SLICE_LENGTH = 2
RETAIN_SECONDS = 3600
_HISTORIES = f"""
declare variable ${GLOBAL} as xs:integer external;
create queue events kind incoming mode persistent retain "PT{RETAIN_SECONDS}S";
create queue versions kind incoming mode persistent;
create slicing latest queue versions value /m/@key require count(qs:history()) eq {SLICE_LENGTH};
create slicing numbered queue events value /m/@number;
create queue cancel kind incoming mode transient;
create rule cancel for cancel delete message (qs:slice(/m/@number, "numbered"), qs:slice(/m/@key, "latest")[last()]);
"""
_SUMMABLE = (*NUMBERS, "dayTimeDuration")
_CANDIDATES = 8
_ENOUGH_ROWS = 4


@dataclass
class Column:
    type: str
    declared: str | None = None
    """`""` or `"?"` if the type is written."""
    aggregate: str | None = None


@dataclass
class Relation:
    name: str
    columns: list[Column]
    source: str | None = None
    items: int | None = None
    """With `each`, how many items of a message count."""

    def text(self):
        path = f"@{self.name}-c" if self.items else f"/m/item[1]/@{self.name}-c"
        columns = (
            f"c{place} as xs:{column.type}{column.declared}" + (f" := {path}{place}" if self.source else "")
            for place, column in enumerate(self.columns)
        )
        source = f" from {self.source}" if self.source else ""
        each = f" each /m/item[position() le {self.items}]" if self.items else ""
        return f"create relation {self.name}({', '.join(columns)}){source}{each};"


@dataclass
class Atom:
    table: str
    arguments: list[str | Expression | None]
    """Each is the name of a variable, an expression or the wildcard."""
    is_negated: bool
    by_name: bool

    def text(self):
        texts = [
            f"({found.text})" if isinstance(found, Expression) else f"${found}" if found else "_"
            for found in self.arguments
        ]
        named = [f"c{place}: {text}" for place, text in enumerate(texts) if text != "_"][::-1]
        return f"{'not ' * self.is_negated}{self.table}({', '.join(named if self.by_name and named else texts)})"


@dataclass
class Clause:
    atoms: list[Atom]
    types: dict[str, str]
    """Of the variables of the atoms."""
    conditions: list[tuple[str | None, Expression]]
    """A `let` with its variable, or a `where`."""
    head: list[Expression | None]


@dataclass
class View:
    name: str
    columns: list[Column]
    clauses: list[Clause] = field(default_factory=list)

    def text(self):
        return "\n".join(self._clause_text(clause, clause is self.clauses[0]) for clause in self.clauses)

    def _clause_text(self, clause, is_first):
        head = []
        for place, (column, value) in enumerate(zip(self.columns, clause.head, strict=True)):
            written = f" as xs:{column.type}{column.declared}" if is_first and column.declared is not None else ""
            text = f"{column.aggregate}({value.text if value else ''})" if column.aggregate else value.text
            head.append(f"c{place}{written} := {text}")
        conditions = (f" let ${name} := ({it.text})" if name else f" where {it.text}" for name, it in clause.conditions)
        atoms = ", ".join(atom.text() for atom in clause.atoms)
        return f"create view {self.name}({', '.join(head)}) :- {atoms}{''.join(conditions)};"


class Program:
    """Each table has a queue of its changes. A rule answers each message of `ask` with the size of one view."""

    def __init__(self, random):
        self._random = random
        self._types = ["integer"] * 4 + random.sample(list(DOMAINS), 3)
        self.variables = {GLOBAL: 1}
        self.relations = [Relation(f"R{number}", self._stored_columns()) for number in range(3)]
        for number in range(random.randrange(3)):
            source, items = random.choice(["events", "latest", "versions"]), random.choice([None, 3])
            self.relations.append(Relation(f"H{number}", self._stored_columns(), source, items))
        self._sample = {
            relation.name: [tuple(random.choice(DOMAINS[it.type]) for it in relation.columns) for _ in range(6)]
            for relation in self.relations
        }
        self._types = [column.type for relation in self.relations for column in relation.columns]
        self.strata = [self._stratum(number) for number in range(random.randint(4, 7))]
        for number in range(len(self.strata)):
            self._define(number)
        self.asked = random.choice([None, random.choice(self.views).name])

    @property
    def views(self):
        return [view for stratum in self.strata for view in stratum]

    @property
    def tables(self):
        return [*self.relations, *self.views]

    def text(self):
        parts = [table.text() for table in self.tables[::-1]]
        parts += (f"create queue of{it.name} kind basic mode persistent changes of {it.name};" for it in self.tables)
        if self.asked:
            parts.append("create queue ask kind incoming mode transient;")
            parts.append("create queue answers kind basic mode persistent;")
            parts.append(
                f'create rule ask for ask enqueue message <n>{{count(qs:rows("{self.asked}"))}}</n> into answers;'
            )
        return _HISTORIES + "\n".join(parts)

    def edit(self):
        """Changes a stratum's clauses, the value of the variable, or which items a history relation takes."""
        random, with_items = self._random, [relation for relation in self.relations if relation.items]
        if (choice := random.random()) < 0.2:
            self.variables = {GLOBAL: random.randrange(4)}
        elif choice < 0.4 and with_items:
            random.choice(with_items).items = random.randint(1, 3)
        else:
            self._define(random.randrange(len(self.strata)))

    def _stored_columns(self):
        random = self._random
        return [Column(random.choice(self._types), random.choice(["", "", "?"])) for _ in range(random.randint(2, 3))]

    def _stratum(self, number):
        """The names and the columns of its views. Views named `Loop…` are recursive."""
        random, kind = self._random, self._random.choice(["View", "View", "Total", "Loop"])
        if kind == "Total":
            keys = self._head_columns(random.randrange(3))
            return [View(f"Total{number}", keys + [self._aggregate() for _ in range(random.randint(1, 2))])]
        size = random.choice([1, 1, 2]) if kind == "Loop" else 1
        return [View(f"{kind}{number}{'ab'[n]}", self._head_columns(random.randint(1, 3))) for n in range(size)]

    def _head_columns(self, size):
        return [
            Column(self._random.choice(self._types), self._random.choice([None, None, "", "?"])) for _ in range(size)
        ]

    def _aggregate(self):
        function = self._random.choice(["count", "sum", "sum", "min", "max", "avg"])
        summable = [name for name in ("integer", *self._types) if name in _SUMMABLE]
        types = {"count": ["integer"], "sum": summable, "avg": ["decimal", "double"]}.get(function, self._types)
        return Column(self._random.choice(types), aggregate=function)

    def _define(self, number):
        """Most random clauses match nothing, so it takes the best of several, as judged on sample rows."""
        stratum, lower = self.strata[number], recompute(self.strata[:number], self._sample, self.variables)

        def size(views):
            tables = recompute([views], lower, self.variables)
            return sum(len(tables[view.name]) for view in views)

        def merit(views):
            is_recursive = views[0].name.startswith("Loop")
            base = size([replace(view, clauses=view.clauses[:1]) for view in views]) if is_recursive else 0
            return size(views) - base

        best = -1
        for _ in range(_CANDIDATES):
            if best < _ENOUGH_ROWS and (found := merit(candidate := self._candidate(number))) > best:
                best, stratum[:] = found, candidate

    def _candidate(self, number):
        random, stratum = self._random, [replace(view) for view in self.strata[number]]
        views = (view for lower in self.strata[:number] for view in lower)
        # The last digits of an average are not specified, so nothing is computed from one.
        below = [*self.relations, *(view for view in views if all(it.aggregate != "avg" for it in view.columns))]
        for index, view in enumerate(stratum):
            view.clauses = [self._clause(view, below, [], is_first=True)]
            if view.name.startswith("Loop"):
                for _ in range(random.randint(1, 2)):
                    recursive = [stratum[index - 1], *random.sample(stratum, random.randrange(2))]
                    view.clauses.append(self._clause(view, below, recursive))
            elif view.name.startswith("View"):
                view.clauses += [self._clause(view, below, []) for _ in range(random.choice([0, 0, 1, 2]))]
        return stratum

    def _clause(self, view, below, recursive, is_first=False):
        random = self._random
        size = random.choice([1, 1, 2, 2, 3]) if random.random() < 0.97 else 0
        tables = [*recursive, *random.choices(below, k=max(size - len(recursive), len(recursive) == 1))]
        types, positive = {}, []
        for table in tables:
            positive.append((table, [self._variable(column.type, types) for column in table.columns]))
        expressions = Expressions(random, types)
        atoms = [self._atom(table, names, expressions, is_negated=False) for table, names in positive]
        for table in random.choices(below, k=random.choice([0, 0, 0, 1, 1, 2]) or not atoms):
            names = [self._joined(column.type, types) if random.random() < 0.7 else None for column in table.columns]
            atoms.append(self._atom(table, names, expressions, is_negated=True))
        random.shuffle(atoms)
        conditions = [
            self._condition(expressions, f"l{n}", bool(recursive)) for n in range(random.choice([0, 0, 1, 2]))
        ]
        head = [self._head_value(column, expressions, bool(recursive), is_first) for column in view.columns]
        return Clause(atoms, types, conditions, head)

    def _joined(self, type_name, types):
        """A variable that can be compared with a column of this type, if there is one."""
        names = [name for name, found in types.items() if found == type_name or {found, type_name} <= set(NUMBERS)]
        return self._random.choice(names) if names else None

    def _variable(self, type_name, types):
        choice = self._random.random()
        if choice < 0.2:
            return None
        name = (self._joined(type_name, types) if choice < 0.5 else None) or f"v{len(types)}"
        types[name] = min(types.get(name, type_name), type_name, key=list(DOMAINS).index)
        return name

    def _atom(self, table, names, expressions, is_negated):
        random, arguments = self._random, []
        for name, column in zip(names, table.columns, strict=True):
            make = random.choice([expressions.leaf, expressions.any])
            is_expression = not name and random.random() < 0.3
            arguments.append(make(expressions.comparable(column.type)) if is_expression else name)
        return Atom(table.name, arguments, is_negated, by_name=random.random() < 0.3)

    def _condition(self, expressions, name, is_recursive):
        choice = self._random.random()
        if choice < 0.45:
            return None, expressions.condition() if choice < 0.3 else expressions.failing_condition()
        if choice < 0.65:
            return None, expressions.equation()
        type_name = self._random.choice(self._types)
        value = expressions.bounded(type_name) if is_recursive else expressions.any(type_name)
        expressions.types[name] = type_name
        return name, value

    def _head_value(self, column, expressions, is_recursive, is_first):
        """The first clause gives a column its type, unless that is written. Other values may be narrower."""
        random, type_name = self._random, column.type
        if column.aggregate == "count":
            return random.choice([None, None, *map(variable, list(expressions.types)[:1])])
        may_widen = column.declared is not None or not is_first or (column.aggregate, type_name) == ("avg", "decimal")
        if type_name in NUMBERS and may_widen and random.random() < 0.3:
            type_name = random.choice(NUMBERS[: NUMBERS.index(type_name) + 1])
        if is_recursive:
            return expressions.bounded(type_name)
        return expressions.any(type_name) if random.random() < 0.25 else expressions.leaf(type_name)
