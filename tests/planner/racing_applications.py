"""Random applications in which chains of rules part and meet again, and whose rules report the order that they see.

A message notes in `@p` the rules that it has passed. The parts of a split get keys of their own, since their order
is open. For the same reason an application with splits reads no whole queue, and one with a loop sets no timer.
"""

import random

_PROLOG = """
create queue seen kind outgoing mode persistent;
create queue facts kind incoming mode persistent;
create slicing factOf queue facts value /m/@a;
create class boxes mode persistent;
declare function local:paths($messages) { string-join($messages ! (name(*) || ":" || (.//m)[1]/@p), " ") };
"""
_VALUES = ["1", "2", "3", "4"]
_DELAYS = ['xs:dayTimeDuration("PT0S")', '"PT1S"', '"PT1S"', '"PT2S"', '"PT" || string-length($m/@p) mod 2 || "S"']
_REQUIRES = ["", "", "", "require count(qs:history()) eq 2"]


def application(chance: random.Random) -> tuple[str, list[tuple[str, str]]]:
    """The source, and inputs with their queues."""
    return _Writer(chance).application()


def application_with_views(chance: random.Random) -> tuple[str, list[tuple[str, str]]]:
    """The same, with relations, views, their changes and their readers. An input for `Marks` is a batch of one row."""
    return _ViewWriter(chance).application()


class _Writer:
    def __init__(self, chance):
        self._chance = chance
        self._shapes = {
            shape for shape in ("splits", "timers", "errors", "boxes", "deletes", "swaps") if chance.random() < 0.35
        }
        self._queues = [f"q{number}" for number in range(chance.randint(5, 8))]
        self._keys = ["a"] * 2 + ["b"] * ("swaps" in self._shapes)
        self._forks = chance.choice([0.15, 0.3, 0.6])
        """Few forks leave room for rewrites."""
        self._reading = chance.choice([0.15, 0.5])
        """Few readers leave the queues on the way free to part."""
        self._has_one_key = "swaps" not in self._shapes and chance.random() < 0.7
        self._slicings = {}
        self._lines = [_PROLOG]

    def application(self):
        chance, queues = self._chance, self._queues
        self._lines += (f"create queue {name} kind incoming mode persistent;" for name in queues)
        for number in range(chance.randint(1, 3)):
            self._slicing(f"s{number}")
        for place, name in enumerate(queues):
            for number in range(1 + (place == 0 or chance.random() < self._forks)):
                self._rule(f"r{place}{number}", name, queues[place + 1 :])
        if "boxes" in self._shapes:
            found = 'local:paths(qs:queue(qs:property("queue")))'
            self._lines.append(f"create rule look for boxes enqueue message <box>{{{found}}}</box> into seen;")
        inputs = ["facts", "facts", *queues[:1] * 4, *chance.sample(queues, 3)]
        asks = [(f"{name}-asks", f'<m a="{value}"/>') for name in self._slicings for value in _VALUES]
        return "\n".join(self._lines), [(queue, self._message()) for queue in inputs] + asks

    def _message(self):
        a, b = self._chance.choices(_VALUES, k=2)
        return f'<m a="{a}" b="{b}" n="{self._chance.randint(0, 1)}" p=""/>'

    def _slicing(self, name):
        chance = self._chance
        key, members = chance.choice(self._keys), chance.sample(self._queues[-4:], chance.randint(1, 3))
        self._slicings[name] = key, members
        values = " ".join(f"queue {queue} value /m/@{key}" for queue in members)
        if "errors" in self._shapes and chance.random() < 0.3:
            values += f" queue errors value /error/message/m/@{key}"
        self._lines += [
            f"create slicing {name} {values} {chance.choice(_REQUIRES)};",
            f"create queue {name}-asks kind incoming mode transient;",
            f"create rule {name}-tell for {name}-asks "
            f'enqueue message <{name}>{{local:paths(qs:slice(/m/@a, "{name}"))}}</{name}> into seen;',
        ]

    def _rule(self, name, queue, later):
        chance = self._chance
        reads = self._reads(queue) if not later[1:] or chance.random() < self._reading else []
        ends = "xy" if chance.random() < self._forks else "x"
        updates = [self._update(f"{name}{end}", queue, later) for end in ends if later]
        if reads and chance.random() > 0.5 + self._forks:
            updates = []
        if len(updates) == 2 and chance.random() < 0.4:
            updates = [f'if ($m/@n = "1") then {updates[0]} else {updates[1]}']
        if reads:
            found = ", '|', ".join(f"local:paths({read})" for read in reads)
            updates.append(f'enqueue message <{name} p="{{$m/@p}}" a="{{$m/@a}}">{{{found}}}</{name}> into seen')
            if "deletes" in self._shapes and chance.random() < 0.3:
                updates.append(f"delete message {reads[0]}[1]")
        errors = ""
        if "errors" in self._shapes and later and chance.random() < 0.3:
            updates.append(f'if ($m/@b = "{chance.choice(_VALUES)}" or $m/@n = "1") then error() else ()')
            errors = self._error_route(name, later) if chance.random() < 0.6 else ""
        self._lines.append(f"create rule {name} for {queue} {errors} let $m := /m return ({', '.join(updates)});")

    def _reads(self, queue):
        own = [name for name, (_, members) in self._slicings.items() if queue in members]
        kind = self._chance.random()
        if own and kind < 0.25:
            return [f'qs:slice($m/@{self._slicings[own[0]][0]}, "{own[0]}")', 'qs:slice($m/@a, "factOf")']
        if kind > 0.8 and not self._has_one_key:
            return ['(($m/@a, $m/@b) ! qs:slice(., "factOf"))']
        return [self._read(own) for _ in range(self._chance.choice([1, 1, 2]))]

    def _read(self, own):
        chance = self._chance
        name = chance.choice([*own * 3, *self._slicings, "factOf"])
        if "splits" not in self._shapes and not self._has_one_key and chance.random() < 0.05:
            return f'qs:queue("{chance.choice(self._queues)}")'
        key = chance.choice("a" if self._has_one_key else "ab") if name == "factOf" else self._slicings[name][0]
        return f'qs:slice($m/@{key}, "{name}")'

    def _update(self, name, queue, later):
        chance, target = self._chance, self._chance.choice(later[:3])
        a, b = ("b", "a") if chance.choice(self._keys) == "b" else ("a", "b")
        new = f'<m a="{{$m/@{a}}}" b="{{$m/@{b}}}" n="{{$m/@n}}" p="{{$m/@p}}/{name}"/>'
        shape = chance.choice([*sorted(self._shapes), "loop", *["plain"] * 5])
        if shape == "splits":
            part = f'<m a="{{$m/@{a}}}.{{$i}}" b="{{$m/@{b}}}.{{$i}}" n="{{$m/@n}}" p="{{$m/@p}}/{name}"/>'
            return f"(for $i in 1 to 2 return enqueue message {part} into {target})"
        if shape == "timers":
            self._lines.append(f"create queue {name}-clock kind echo mode transient response {target};")
            return f"enqueue message {new} into {name}-clock with delay value {chance.choice(_DELAYS)}"
        if shape == "boxes":
            box = "{string($m/@a)}"
            put = f"enqueue message {new} into {box}"
            return chance.choice([f"(create queue {box} class boxes, {put})", put, f"destroy queue {box}"])
        if shape == "loop" and "timers" not in self._shapes and chance.random() < 0.4:
            again = new.replace("{$m/@n}", "0")
            return f'(if ($m/@n = "1") then enqueue message {again} into {queue} else ())'
        return f"enqueue message {new} into {target}"

    def _error_route(self, rule, later):
        self._lines += [
            f"create queue {rule}-failed kind basic mode persistent;",
            f"create rule {rule}-mend for {rule}-failed let $m := /error/message/m return "
            f"{self._update(f'{rule}e', later[0], later)};",
        ]
        return f"errorqueue {rule}-failed"


class _ViewWriter(_Writer):
    """The order of a split's steps is open and would show in `changes of`, so there are no splits."""

    def __init__(self, chance):
        super().__init__(chance)
        self._shapes.discard("splits")
        self._forks, self._reading = self._forks / 4, self._reading / 2
        self._views = {}
        """For each view, the place of the last queue under it."""

    def application(self):
        chance = self._chance
        source, inputs = super().application()
        self._lines = [source, "create relation Marks(a as xs:string);"]
        for number in range(chance.randint(1, 2)):
            self._view(f"V{number}")
        for view, place in self._views.items():
            if chance.random() < 0.8:
                self._changes(view, self._queues[place + 1 :])
            if chance.random() < 0.3:
                rows = f'qs:rows("{view}", map {{"a": string(/m/@a)}}) ! (?p, ?n)'
                self._lines.append(
                    f"create rule {view}-look for {chance.choice(self._queues)} "
                    f'enqueue message <{view} p="{{/m/@p}}">{{{rows}}}</{view}> into seen;'
                )
        for place in (0, 6, 9):
            inputs.insert(place, ("Marks", chance.choice(_VALUES)))
        return "\n".join(self._lines), inputs

    def _view(self, name):
        chance = self._chance
        sources = chance.sample([*self._queues, *self._slicings], chance.randint(1, 2))
        for source in sources:
            columns = "a as xs:string := (.//m)[1]/@a, p as xs:string := (.//m)[1]/@p"
            self._lines += [
                f"create relation {name}-{source}({columns}) from {source};",
                f"create view {name}-all($a, $p) :- {name}-{source}($a, $p);",
            ]
        marks = chance.choice(["", ", Marks($a)", ", not Marks($a)"])
        self._lines.append(f"create view {name}($a, p := max($p), n := count()) :- {name}-all($a, $p){marks};")
        under = (queue for source in sources for queue in self._slicings.get(source, ("", [source]))[1])
        has_errors = "errors" in self._shapes and not self._slicings.keys().isdisjoint(sources)
        self._views[name] = len(self._queues) if has_errors else max(map(self._queues.index, under))

    def _changes(self, view, later):
        """Changes go on only to queues behind those under the view, so that they come to an end."""
        chance, feed = self._chance, f"{view}-feed"
        self._lines.append(f"create queue {feed} kind basic mode persistent changes of {view};")
        if chance.random() < 0.5:
            self._lines.append(f"create slicing {feed}Of queue {feed} value /*/@a;")
            earlier = f'qs:slice(/*/@a, "{feed}Of") ! (name(*) || */@n)'
            self._lines.append(f"create rule {feed}-tell for {feed} enqueue message <o>{{{earlier}}}</o> into seen;")
        if later and chance.random() < 0.7:
            new = '<m a="{/*/@a}" b="{/*/@a}" n="0" p="{name(*)}{/*/@n}"/>'
            self._lines.append(f"create rule {feed}-on for {feed} enqueue message {new} into {chance.choice(later)};")
