"""Hypothesis strategies for messages, and for well-typed XPath 3.1 expressions over them that raise no error.

An expression is a template. `{S}` stands for a sequence of messages and `{T}` for one more, the trigger. There is no
`head()`, since elementpath finds nothing on a path that starts with it.
"""

from hypothesis import strategies as st

WORDS = st.sampled_from(["x", "y", "z", "é", "a b"])
_LEAVES = {
    "messages": ["{S}"],
    "elements": ["{S}/a", "{S}/*", "{S}/b", "{T}/*"],
    "numbers": ["1", "2.5", "()", "(1 to 3)", "{T}/*/xs:integer(@n)"],
    "strings": ["'x'", "string({T}/*/@t)", "{T}/*/v/string()"],
    "boolean": ["exists({S})", "empty({S}/b)"],
    "number": ["0", "3", "count({S})", "xs:decimal({T}/*/@d)"],
    "predicate": [
        *("xs:integer(@n) gt 2", "@t = 'x'", "v = 'y'", "v", "not(v)", "xs:decimal(@d) lt 0", "count(v) eq 2"),
        *("@t = {T}/*/@t", "v = {T}/*/@t", "xs:integer(@n) le xs:integer({T}/*/@n)", "1", "last()", "position() gt 1"),
    ],
}
_FORMS = {
    "messages": [
        *("{S}[<messages_predicate>]", "(<messages>)[1]", "(<messages>)[last()]", "(<messages>)[*/@t = {T}/*/@t]"),
    ],
    "messages_predicate": ["a", "*/v", "2", "*/@t = 'y'", "*/v = {T}/*/@t", "*[<predicate>]"],
    "elements": [
        *("<messages>/a", "<messages>/*", "<messages>/*[<predicate>]", "(<elements>)[<predicate>]"),
        *("(<elements>)/self::a", "(<elements>)/v/..", "(<elements>)[1]", "(for $e in <elements> return $e)"),
        *("(if (<boolean>) then <elements> else <elements>)", "(let $e := <elements> return $e[v])"),
    ],
    "numbers": [
        *("(<elements>) ! xs:integer(@n)", "(<elements>) ! xs:decimal(@d)", "(<elements>) ! count(v)", "<number>"),
        *("(for $e in <elements> return xs:decimal($e/@d) * 2)", "(<numbers>, <numbers>)", "max(<numbers>)"),
        *("min(<numbers>)", "(<numbers>)[. gt <number>]", "(for $n in <numbers> return $n + <number>)"),
        *("(<elements>) ! (if (@t = 'x') then 1 else 0.5)", "reverse(<numbers>)", "(<numbers>)[last()]"),
    ],
    "strings": [
        *(
            "(<elements>) ! string(@t)",
            "(<elements>) ! v ! string()",
            "(<elements>) ! name()",
            "max((<strings>) ! string())",
        ),
        *("string-join(<strings>, '-')", "(<strings>) ! upper-case(.)", "(<strings>)[1]", "(<strings>, <strings>)"),
        *(
            "<messages>/*/v/string()",
            "data({S}/*/v)",
            "data({S}/a/@t)",
            "<messages>/*/@t/string()",
            "(for $e in <elements> return $e/@t || $e/@n)",
        ),
    ],
    "boolean": [
        *("exists(<elements>)", "empty(<elements>)", "(<numbers> = <numbers>)", "(<strings> = <strings>)"),
        *("(some $e in <elements> satisfies $e/@t = 'x')", "(every $n in <numbers> satisfies $n gt <number>)"),
        *("(<boolean> and <boolean>)", "(<boolean> or <boolean>)", "not(<boolean>)", "(<number> lt <number>)"),
    ],
    "number": [
        *("count(<elements>)", "count(<messages>)", "sum(<numbers>)", "sum(<numbers>)", "count(<strings>)"),
        *("(<number> - <number>)", "(let $n := <numbers> return sum($n) + count($n))", "abs(<number>)"),
        *("sum(<messages>/*/xs:decimal(@d))", "sum(<messages>/a[<predicate>]/xs:integer(@n))"),
    ],
    "predicate": ["(<truth>) and (<truth>)", "(<truth>) or (<truth>)"],
    "truth": ["@t = 'x'", "v", "xs:integer(@n) gt 2", "v = {T}/*/@t", "xs:decimal(@d) gt <number>"],
}


@st.composite
def expressions(draw, kind=None, depth=3):
    kind = kind or draw(st.sampled_from(["number", "numbers", "strings", "boolean"]))
    leaves = _LEAVES.get(kind, [])
    form = draw(st.sampled_from(leaves if leaves and depth <= 0 else _FORMS[kind] * 3 + leaves))
    # elementpath refuses a loop variable whose name occurs in its own range, so each depth has names of its own.
    text, *holes = form.replace("$", f"$v{depth}").split("<")
    for hole in holes:
        inner, _, rest = hole.partition(">")
        text += draw(expressions(inner, depth - 1)) + rest
    return text


@st.composite
def messages(draw):
    """Few different markups, so that a queue learns their shapes."""
    name, values = draw(st.sampled_from("aab")), "".join(f"<v>{word}</v>" for word in draw(st.lists(WORDS, max_size=2)))
    number, cents = draw(st.integers(0, 5)), draw(st.integers(-300, 900))
    return f'<{name} k="k" n="{number}" d="{cents / 100:.2f}" t="{draw(WORDS)}">{values}</{name}>'
