"""Random applications whose messages tell all that their rules have seen."""

from random import Random

INCOMING = ("in0", "in1", "in2")
FRONT = (*INCOMING, "noise", "q0")
"""The queues of the first group, if there are two."""
OUTGOING = ("out0", "out1", "out2")
REPLIES = OUTGOING[0]
"""It names no interface, so the replies to waiting callers may enter it in any order."""
_CHAIN = (*INCOMING, "q0", "q1", "q2", "q3", "q4")
"""A rule enqueues only into later ones, so every message comes to an end."""
_KEYS = (("{/m/@k}", "{/m/@j}"),) * 3 + (("{/m/@j}", "{/m/@k}"), ("{$n}", "{/m/@j}"))


class Program:
    """A program has up to three callers' queues, and rules that read, fan out, delete and set timers."""

    def __init__(self, seed, is_split):
        random = self._random = Random(seed)
        self._is_split = is_split
        self.slicings = {}
        """Each with the attribute that is its key, and its queues."""
        self.outputs = [*OUTGOING, "fired"]
        self._table = None if is_split or random.random() < 0.5 else random.choice(_CHAIN)
        lines = [
            "declare variable $partner external;",
            "create class box mode persistent;" if not is_split else "",
            "create queue noise kind incoming mode transient; create rule hush for noise ();",
            "create queue timers kind echo mode transient response fired;",
            *map(self._queue, _CHAIN),
            *(self._slicing(f"s{number}") for number in range(3)),
            *(self._rule(queue, number) for queue in _CHAIN for number in range(random.choice((1, 1, 2)))),
            *self._tables(),
            *(f"create queue {name} kind outgoing mode transient;" for name in (REPLIES, "fired")),
            *(f'create queue {name} kind outgoing mode transient interface "kafka";' for name in OUTGOING[1:]),
        ]
        self.source = "\n".join(lines)

    def _queue(self, name):
        mode = self._random.choice(("persistent", "transient"))
        if name in INCOMING:
            return f"create queue {name} kind incoming mode {mode} response out{name[-1]};"
        return f"create queue {name} kind basic mode {mode};"

    def _slicing(self, name):
        random = self._random
        key, queues = random.choice("kkj"), random.sample(self._beside(random.choice(_CHAIN)), 2)
        self.slicings[name] = key, queues
        members = " ".join(f"queue {queue} value /m/@{key}" for queue in queues)
        return f"create slicing {name} {members} {random.choice(('', '', 'require count(qs:history()) eq 2'))};"

    def _tables(self):
        if self._table:
            yield f"create relation Seen(t as xs:string := @t) from {self._table} each /m;"
            if self._random.random() < 0.4:
                self.outputs.append("news")
                yield "create queue news kind outgoing mode transient changes of Seen;"

    def _rule(self, queue, number):
        random = self._random
        read = self._read(queue)
        k, j = random.choice(_KEYS)
        message = f'<m k="{k}" j="{j}" t="{{/m/@t}}.{queue}r{number}n{{$n}}" saw="{{$saw}}"/>'
        later = [name for name in _CHAIN[_CHAIN.index(queue) + 1 :] if name not in INCOMING]
        updates = [
            f"for $n in 1 to {random.choice((1, 1, 1, 3))} return {self._enqueue(message, later)}",
            *(
                [f"for $n in 7 return enqueue message {message} into out{queue[-1]}"]
                * (queue in INCOMING and not number)
            ),
            *(["delete message $read[1]"] * (read.startswith("qs:slice") and random.random() < 0.3)),
        ]
        seen = "$read?t" if read.startswith("qs:rows") else "$read/m/@t"
        return (
            f'create rule {queue}r{number} for {queue} let $read := {read} let $saw := string-join({seen}, " ") '
            f"return ({', '.join(updates)});"
        )

    def _enqueue(self, message, later):
        random, chance = self._random, self._random.random()
        if chance < 0.1:
            return f'enqueue message {message} into timers with at value xs:dateTime("2020-01-01T00:00:00Z")'
        if chance < 0.15 and not self._is_split:
            return f'(create queue {{"d" || /m/@k}} class box, enqueue message {message} into {{"d" || /m/@k}})'
        target = random.choice(later) if later and chance < 0.8 else random.choice(OUTGOING[1:])
        return f"enqueue message {message} into {target}"

    def _read(self, queue):
        random, near = self._random, self._beside(queue)
        slices = [
            f'qs:slice(/m/@{random.choice((key, key, "j"))}, "{name}")'
            for name, (key, queues) in self.slicings.items()
            if queues[0] in near
        ]
        reads = ["()"] * 5 + slices * 3 + [f'qs:queue("{random.choice(near)}")']
        reads += [f"{slices[0]} | {slices[-1]}"] if slices else []
        reads += ['qs:rows("Seen")'] if self._table else []
        reads += [] if self._is_split else ['qs:queue("d" || /m/@k)']
        return random.choice(reads)

    def _beside(self, queue):
        """The queues whose history a rule for this one may read."""
        return [name for name in _CHAIN if not self._is_split or (name in FRONT) == (queue in FRONT)]
