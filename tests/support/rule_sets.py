"""Small rule sets, and seeded random ones with random documents for them."""

from xml.sax.saxutils import quoteattr

from dqlang.files.finder import FileFinder
from dqlang.schematron.compiling.rules import compile_schema
from dqlang.schematron.reading import read_schema


def schema(content):
    return f"""<schema xmlns="http://purl.oclc.org/dsdl/schematron" queryBinding="xslt3">
        <ns prefix="p" uri="urn:p"/>{content}</schema>"""


def compiled(folder, content, *, optimize=True):
    (file := folder / "rules.sch").write_text(schema(content), encoding="utf-8")
    return compile_schema(read_schema(file, FileFinder()), optimize=optimize)


_NAMES = ("a", "a", "b", "b", "c", "p:a")
_TEXTS = ("1", "1", "2", "1.0", " 2 ", "A", "A", "B", "A B", "true", "")
_CONTEXTS = (
    *("a", "b", "*", "/", "/r", "/*/a", "a/b", "a//b", "//c", "r/a/b", "p:*", "@k", "b/@*", "text()", "comment()"),
    *("node()", "a[1]", "b[last()]", "a[position() > 1]/b", "a[b]", "*[. = 'A']", "a[xs:decimal(@k) = 1]", "a | c/b"),
    *("*[name() = 'p:a']", "*[ends-with(name(), 'a') and @k]", "b[. = current()/../@k]", "a[$first]", "node()/a"),
    *("*[@k = //b]/*", "a except r/a", "*[self::a or self::b]", "*[count(../a) = 2]", "b[$two]", "(a | c)[2]"),
    *("r[a/b]/*/b", "*[xs:integer(@k)]", "(//@k)[1]", "@k | b/@none"),
)
_PATHS = (
    *("a", "b", "*", "a/b", "a/a/b", "(a | b)/c", "c/p:a", "a/@k", "@k", ".", "..", "../a", "../../*", "../b/@k"),
    *("//a", "//b", "//a/b", "//@k", "//(a | c)", "/r/a", "/*/b", ".//b", "//a//b", "//none", "a/none", "@none"),
    *("ancestor::a", "parent::b", "parent::*", "ancestor::*/c", "current()", "current()/@k", "current()/b", "$v"),
    *("$all", "$w", "preceding-sibling::a", "following-sibling::*", "preceding::b", "following::a", "$v", "text()"),
    *("preceding-sibling::*/@k", "preceding::a/b", "following::b/.", "parse-xml('<r><a><b>A</b></a></r>')/r"),
    *("$list/r/a", "$list/r/a[@k = current()/@k]", "$list//a[concat(@k, $first) = current()]", "$list//a[. = $first]"),
)
_VALUES = ("'A'", "'1'", "1", "1.0", "1e0", "2", "true()", "$codes", "$first", "('A', 'B')", "tokenize('A 1', ' ')")
_FORMS = {
    "path": (
        *("{path}[{test}]", "{path}[{test}]", "({path})[{test}]", "{path}/a", "{path}/b[{test}][{test}]", "{path}[1]"),
        *("({path} | {path})", "{path}[@k = {value}]", "{path}[. = {value}]", "{path}/({path})", "{path}//a"),
        *("{path}[b = current()/@k]", "{path}[@k eq {value} and {test}]", "{path}[xs:decimal(@k) = {value}]"),
        *("{path}[normalize-space(.) = 'A']", "(for $v in {path} return {path})", "({path})[last()]"),
    ),
    "value": (
        *("{path}", "{path}", "count({path})", "sum({path}/string-length())", "normalize-space({path})", "name()"),
        *("xs:decimal({path})", "string-join({path}, ' ')", "upper-case({path})", "substring-after({path}, ' ')"),
        *("{path}/normalize-space(.)", "({value} + {value})", "(if ({test}) then {value} else {value})"),
    ),
    "test": (
        *("{path}", "not({path})", "exists({path})", "empty({path})", "count({path}) <= 1", "count({path}) = 0"),
        *("count({path}) < 1", "{value} = {value}", "{path} = {value}", "{path} != {value}", "{path} = {path}"),
        *("({test} or {test})", "({test} and {test})", "not({test})", "(some $v in {value} satisfies $v = {value})"),
        *("(every $all in {path} satisfies {test})", "contains(' A B 1 ', concat(' ', {value}, ' '))"),
        *("(some $c in $codes satisfies {value} = $c)", "{path} >= 2", "exists(. intersect {path})"),
    ),
}
_LEAVES = {"path": _PATHS, "value": _VALUES, "test": _PATHS}


class _Parts:
    """Fills each field of a form with an expression of its own."""

    def __init__(self, random, depth):
        self._random, self._depth = random, depth

    def __getitem__(self, kind):
        if self._depth <= 0 or (kind != "test" and self._random.random() < 0.35):
            return self._random.choice(_LEAVES[kind])
        return self._random.choice(_FORMS[kind]).format_map(_Parts(self._random, self._depth - 1))


def random_rule(random, assertions):
    parts = _Parts(random, 3)
    value = _Parts(random, 1)["path"].replace("$v", "$all")
    lets = f"<let name='v' value={quoteattr(value)}/>"
    checks = (
        f"<{keyword} id='i{number}' test={quoteattr(parts['test'])}><value-of select='count($v)'/></{keyword}>"
        for number, keyword in enumerate(random.choices(("assert", "report"), k=assertions))
    )
    return f"<rule context={quoteattr(random.choice(_CONTEXTS))}>{lets}{''.join(checks)}</rule>"


def random_phases(random, count):
    """Each pattern is a phase of its own, named by its number, so that an error hides no other pattern's findings."""
    variables = """<let name="all" value="//a"/><let name="w" value="$all[b]"/>
        <let name="first" value="string(/r/*[1])"/><let name="codes" value="tokenize('A 2', ' ')"/>
        <let name="two" value="2"/>
        <let name="list" value="parse-xml('&lt;r>&lt;a k=&quot;1&quot;>A&lt;/a>&lt;a/>&lt;/r>')"/>"""
    phases = (f"<phase id='n{number}'><active pattern='p{number}'/></phase>" for number in range(count))
    patterns = (
        f"\n<pattern id='p{number}'>{random_rule(random, 2)}{random_rule(random, 1)}</pattern>"
        for number in range(count)
    )
    return "".join([variables, *phases, *patterns])


def random_document(random):
    def element(depth):
        name = random.choice(_NAMES)
        attribute = f" k='{random.choice(_TEXTS)}'" * (random.random() < 0.6)
        children = [element(depth - 1) for _ in range(random.randrange(4) if depth else 0)]
        comment = "<!--A-->" * (random.random() < 0.1)
        return f"<{name}{attribute}>{''.join(children) or random.choice(_TEXTS)}{comment}</{name}>"

    return f"<r xmlns:p='urn:p'>{''.join(element(2) for _ in range(random.randint(1, 4)))}</r>"
