"""Random applications whose rules report each history access that they make, as a message in the queue `seen`."""

import random

VALUES = ["1", "01", "2", "b", "c", ""]
SLICING_KEYS = ["/m/@a"] * 8 + ["/*/@a", "/m/@b", "string(/m/@b)", '/m/@a || "-" || /m/@b', "/m/l[1]/@k"]
LOOKUPS = ["let $k := /m/@a"] * 14 + [
    "let $k := string(/m/@a)",
    "let $k := /*/@a",
    "let $k := /m/@b",
    "for $m in /m let $k := $m/@b",
    "let $k := local:first(/m)",
    "let $k := local:number(/m/@a[. castable as xs:integer])",
    'let $k := /m/@a || "-" || /m/@b',
    "let $k := ``[`{{/m/@a}}`-`{{/m/@b}}`]``",
    'let $k := "b"',
    "for $k in /m/l/@k",
    "for $l in /m/l let $k := /m/@a",
    'let $k := qs:slice(/m/@a, "{slicing}")[last()]/m/@a',
    'let $k := qs:slice(/m/@a, "{slicing}")[last()]/m/@b',
    'let $k := qs:property("correlation")',
]
MESSAGES = ['<m a="{$k}" b="{/m/@b}" n="{/m/@n - 1}">{/m/l}</m>'] * 3 + [
    '<m n="{/m/@n - 1}">{/m/@a, /m/@b, /m/l}</m>',
    "element m { attribute a {$k}, /m/(@* except (@a, @n)), attribute n {/m/@n - 1} }",
    "element m { /m/(@* except (@a, @n)), attribute a {/m/@b}, attribute n {/m/@n - 1} }",
    '<m a="{/m/@b}" b="{/m/@a}" n="{/m/@n - 1}"/>',
    '<m a="{/m/l[1]/@k}" b="{$k}" n="{/m/@n - 1}"/>',
]
PROLOG = """
declare function local:first($m as element()) { $m/l[1]/@k };
declare function local:number($n as xs:integer?) { $n };
create queue seen kind outgoing mode persistent;
create class boxes mode persistent;
"""


def application(chance: random.Random) -> tuple[str, list[str]]:
    """The source, and its incoming queues."""
    queues = [f"q{number}" for number in range(chance.randint(3, 7))]
    lines = [PROLOG, *(f"create queue {name} kind incoming mode persistent;" for name in queues)]
    lines.append(f"create queue clock kind echo mode persistent response {chance.choice(queues)};")
    slicings = [f"s{number}" for number in range(chance.randint(1, 3))]
    for name in slicings:
        members = (
            f"queue {q} value {chance.choice(SLICING_KEYS)}" for q in chance.sample(queues, chance.randint(1, 2))
        )
        require = chance.choice(["", "", "require count(qs:history()) eq 2"])
        lines.append(f"create slicing {name} {' '.join(members)} {require};")
    for number in range(chance.randint(2, 4)):
        lines.append(f"create rule r{number} for {_rule(chance, queues, slicings)};")
    return "\n".join(lines), queues


def views(chance: random.Random, queues: list[str]) -> str:
    """More source: relations that follow some queues, and a rule that reports how many rows it finds in one."""
    first, second, trigger = (chance.choice(queues) for _ in range(3))
    return f"""
      create relation R(id as xs:string := qs:id()) from {first};
      create relation Unread(id as xs:string := qs:id()) from {second};
      create view V(n := count()) :- R($id);
      create rule look for {trigger}
        enqueue message <read of="{first}" rows="{{qs:rows("V")?n}}" found="{{count(qs:rows("R"))}}"/> into seen;"""


def message(chance: random.Random) -> str:
    lines = "".join(f'<l k="{chance.choice(VALUES)}"/>' for _ in range(chance.randint(0, 2)))
    return f'<m a="{chance.choice(VALUES)}" b="{chance.choice(VALUES)}" n="1">{lines}</m>'


def _rule(chance, queues, slicings):
    target, slicing, kind = chance.choice(queues), chance.choice(slicings), chance.random()
    binding, read = chance.choice(LOOKUPS).format(slicing=slicing), f'qs:slice($k, "{slicing}")'
    if kind < 0.2:
        target, binding, read = slicing, "let $k := qs:slicekey()", "qs:slice()"
    elif kind < 0.25:
        slicing = chance.choice(queues)
        read = f'qs:queue("{slicing}")'
    elif kind < 0.4:
        slicing, read = "boxes", "qs:queue(string($k))"
    new = chance.choice(MESSAGES)
    update = chance.choice(
        [
            "()",
            f"delete message {read}[1]",
            f"enqueue message {new} into {chance.choice(queues)}",
            f'enqueue message {new} into clock with delay value xs:dayTimeDuration("PT1S")',
            f"(create queue {{string($k)}} class boxes, enqueue message {new} into {{string($k)}})",
        ]
    )
    return f"""{target} {binding} return (
      enqueue message <read of="{slicing}" key="{{$k}}" found="{{count({read})}}"/> into seen,
      if (/m/@n > 0) then {update} else ())"""
