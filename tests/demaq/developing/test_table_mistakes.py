"""What `demaq check` says of a mistake in a relation, a view or a service, and where. `▸` marks each place."""

import pytest

from tests.demaq.developing.test_all_errors import QUEUES, codes_at_marks, diagnosed, marked_places

TABLES = """
declare variable $limit as xs:integer external := 5;
declare function local:same($x) { $x };
create class tenants mode transient;
create relation N(a as xs:integer, b as xs:decimal?);
create relation S(name as xs:string, since as xs:date);
create relation Orders(id as xs:string := qs:id()) from orders;
"""
MANY_ATOMS = ", ".join(["N($a, _)"] * 100)

VARIABLES = [
    ("create view V(▸$x) :- N($a, _);", "DQST0006", "$x is unsafe: it stands alone in no positive atom"),
    ("create view V(▸$nme) :- S($name, _);", "DQST0006", "did you mean $name?"),
    ("create view V($a) :- N($a, _), not N(▸$c, _);", "DQST0006", "write _ for any value"),
    ("create view V($a) :- N($a, ▸$c + 1);", "DQST0006", "$c is unsafe"),
    ("create view V($a) :- N($a, _) where ▸$c;", "DQST0006", "$c is unsafe"),
    ("create view V($a) :- N($a, ▸$c + 1) let $c := 1;", "DQST0006", "it comes from a `let`"),
    ("create view V($a) :- N($a, _), not N(▸$c, _) let $c := 1;", "DQST0006", "it comes from a `let`"),
    ("create view V($a) :- N($a, _) where ▸$c let $c := 1;", "DQST0006", "before its `let`"),
    ("create view V($a) :- N($a, $▸limit);", "DQST0002", "write ($limit) to compare"),
    ("create view V($a) :- N($a, _), not N($▸limit, _);", "DQST0002", "$limit is a global variable"),
    ("create view V($a) :- N($a, _) let ▸$limit := 1;", "DQST0002", "$limit is a global variable"),
    ("create view V($a) :- N($a, _) let ▸$a := 1;", "DQST0002", "$a is bound already"),
    ("create view V($a) :- N($a, ▸b);", "DQST0003", "write $b for a variable"),
    ("create view V($a) :- N($a, _) where ▸.;", "DQST0003", "a view has no context item"),
]
NAMES = [
    ("create view V($a) :- ▸Order($a);", "DQST0001", "no relation or view Order; did you mean Orders?"),
    ("create view V($a) :- ▸out($a);", "DQST0001", "out is a queue, not a relation or a view"),
    ("create view V($a) :- ▸N($a);", "DQST0001", "N has 2 columns (a, b), but this atom has 1 argument"),
    ("create view V($a) :- S(▸nmae: $a);", "DQST0001", "did you mean name?"),
    ("create view V($a) :- N(a: $a, ▸a: 1);", "DQST0002", "the column a is given twice"),
    ("create view V($a, ▸$a) :- N($a, _);", "DQST0002", "V has two columns named a"),
    ("create relation R(a as xs:string, ▸a as xs:string);", "DQST0002", "R has two columns named a"),
    ("create relation R(▸xmlns as xs:string);", "DQST0003", "no attribute can"),
    ("create relation R(a as xs:string); ▸create relation R(a as xs:string);", "DQST0002", "already a relation"),
    ("create relation R(a as xs:integer); ▸create view R($a) :- N($a, _);", "DQST0002", "already a relation"),
    ("create view R($a) :- N($a, _); ▸create relation R(a as xs:integer);", "DQST0002", "already a view named R"),
    ("create rule r for ▸N ();", "DQST0001", "N is a relation, not a queue"),
    (f"▸create relation {'R' * 101}(a as xs:string);", "DQST0004", "at most 100 characters"),
    (f"create view V($a) :- {MANY_ATOMS}, ▸S(_, _);", "DQST0004", "at most 100 atoms"),
]
RECURSION = [
    ("create view V($a) :- N($a, _), ▸not V($a);", "DQST0007", "V uses itself, and recursion cannot go through `not`"),
    (
        "create view V($a) :- N($a, _), ▸not W($a); create view W($a) :- X($a); create view X($a) :- V($a);",
        "DQST0007",
        "V and W use each other",
    ),
    ("create view V(n := count()) :- ▸W(_); create view W($n) :- V($n);", "DQST0007", "through an aggregate"),
]
TYPES = [
    ("create view V($a) :- N($a, _), S(▸$a, _);", "XPTY0004", "$a is an xs:integer, but the column name of S is an"),
    ("create view V($a) :- N($a, _), not S(since: ▸$a);", "XPTY0004", "the column since of S is an xs:date"),
    ('create view V($n) :- S($n, ▸"2024-01-01");', "XPTY0004", "this is an xs:string, but the column since"),
    ("create view V($n) :- S($n, _) where $n ▸lt 3;", "XPTY0004", "an xs:string cannot be compared with an xs:integer"),
    ("create view V($n) :- S($n, _) where $n ▸= $limit;", "XPTY0004", "cannot be compared"),
    ("create view V(x := $n ▸+ 1) :- S($n, _);", "XPTY0004", "`+` does not apply to an xs:string and an xs:integer"),
    ("create view V(x := upper-case(▸$a)) :- N($a, _);", "XPTY0004", "argument 1 of upper-case is an xs:integer"),
    ("create view V($n) :- S($n, $d) where ▸$d;", "XPTY0004", "neither true nor false"),
    ("create view V($a) :- N($a, _) let ▸$s as xs:string := $a;", "XPTY0004", "$s is declared as xs:string"),
    ("create view V(▸x as xs:string := $a) :- N($a, _);", "XPTY0004", "convert it with xs:string(…)"),
    ("create view V(▸x as xs:integer := $a div 2) :- N($a, _);", "XPTY0004", "but this is an xs:decimal"),
    ("create view V(▸x as xs:integer := avg($a)) :- N($a, _);", "XPTY0004", "but this is an xs:decimal"),
    (
        "create view V($a) :- N($a, _); create view V(▸$n) :- S($n, _);",
        "XPTY0004",
        "the column a of V is an xs:integer",
    ),
    ("create view V($a) :- N($a, _); ▸create view V($a, $b) :- N($a, $b);", "XPTY0004", "has 1 column, but this one"),
    (
        "create view V(a as xs:integer := 1) :- N(_, _); create view V(▸a as xs:decimal := 1) :- N(_, _);",
        "XPTY0004",
        "an earlier clause of V declares this column as xs:integer",
    ),
    ("create view V(x := sum(▸$n)) :- S($n, _);", "XPTY0004", "sum() takes numbers or durations"),
    ("create view V(▸x := xs:time($n)) :- S($n, _);", "XPTY0004", "would be an xs:time"),
    ("create relation R(a as ▸xs:time);", "XPTY0004", "the type of a column is xs:string, xs:boolean"),
    ("create relation R(a as ▸xs:string*);", "XPTY0004", "with ? if it may be empty"),
    ("create relation R(a as ▸string); create view V($a) :- R($a);", "XPST0051", "did you mean xs:string?"),
    ("create view V(▸x := local:same($a)) :- N($a, _); create view W($x) :- V($x);", "DQST0008", "`x as TYPE := …`"),
    ("create view V($a) :- N($a, _); create view V(▸a := local:same(1)) :- N(_, _);", "DQST0008", "cannot be inferred"),
    ("create view V(▸x := if ($a) then 1 else 'a') :- N($a, _);", "DQST0008", "cannot be inferred"),
    ("create view V(▸$x) :- V($x);", "DQST0008", "cannot be inferred"),
    ("create view V(x := ▸local:none($a)) :- N($a, _);", "XPST0017", "there is no function"),
]
AGGREGATES = [
    ("create view V(x := ▸count(*)) :- N(_, _);", "DQST0003", "count() counts the matches"),
    ("create view V(x := 1 + ▸sum($a)) :- N($a, _);", "DQST0003", "only as the whole value of a column"),
    ("create view V(x := ▸count() * 2) :- N(_, _);", "DQST0003", "only as the whole value of a column"),
    ("create view V(x := sum(▸max(($a, 0)))) :- N($a, _);", "DQST0003", "use `let` for the max within one match"),
    ("create view V(x := ▸sum($a, 0)) :- N($a, _);", "DQST0003", "takes one argument"),
    ("create view V(x := ▸sum()) :- N(_, _);", "XPST0017", "the number of arguments"),
    ("create view V($a) :- N($a, _) where ▸count() gt 1;", "XPST0017", "the number of arguments"),
    ("create view V(x := ▸count()) :- N(_, _); create view V($a) :- N($a, _);", "DQST0003", "V has several clauses"),
]
EFFECTS = [
    (
        '▸declare default collation "http://www.w3.org/2005/xpath-functions/collation/html-ascii-case-insensitive";'
        " create view V($n) :- S($n, _);",
        "DQST0003",
        "views compare strings by code points",
    ),
    ("create view V($n) :- S($n, $d) where $d lt ▸current-date();", "DQST0003", "join a relation that holds the time"),
    (
        "declare variable $today := local:today(); declare function local:today() { ▸current-date() };"
        " create view V($n) :- S($n, ($today));",
        "DQST0003",
        "fn:current-date cannot be used in the view V",
    ),
    ("create view V($a) :- N($a, _) where ▸random-number-generator()?number;", "DQST0003", "cannot be used"),
    ("create view V($a) :- N($a, _) where ▸generate-id(<a/>);", "DQST0003", "cannot be used"),
    ('create view V($a) :- N($a, _) where ▸function-lookup(xs:QName("f"), 0)();', "DQST0003", "cannot be used"),
    ('create view V($a) :- N($a, _) where ▸qs:queue("orders");', "DQST0003", "qs:queue cannot be used"),
    ('create view V($a) :- N($a, _) where exists(▸qs:rows("S"));', "DQST0003", "qs:rows cannot be used"),
    ("create view V(id := ▸qs:id()) :- N(_, _);", "DQST0003", "qs:id cannot be used"),
    ("create view V($a) :- N($a, _) let $x := ▸delete message <a/>;", "XUST0001", "an update cannot stand here"),
    ("create relation R(a as xs:date := ▸current-date()) from orders;", "DQST0003", "sees one message alone"),
    ('create relation R(a as xs:string := .) from orders each ▸qs:rows("S");', "DQST0003", "qs:rows cannot be used"),
    ("create relation R(a as xs:decimal := ▸qs:timestamp()) from orders;", "XPTY0004", "xs:dateTime cannot be cast"),
    ("create relation R(a as xs:date := ▸count(/order/line)) from orders;", "XPTY0004", "xs:integer cannot be cast"),
    ("create relation R(a as xs:integer := count(▸qs:slice())) from byId;", "DQST0003", "qs:slice cannot be used"),
    ("create relation R(a as xs:string := ▸qs:slicekey()) from orders;", "DQST0003", "qs:slicekey cannot be used"),
]
SOURCES = [
    ("create relation R(a as xs:string := .) from ▸order;", "DQST0001", "did you mean orders?"),
    ("create relation R(a as xs:string := .) from ▸tenants;", "DQST0003", "tenants is a class"),
    ("create relation R(a as xs:string := .) from ▸demaq.dynamic;", "DQST0001", "there is no queue or slicing"),
    ("create relation R(a as xs:string := .) from ▸N;", "DQST0001", "N is a relation, not a queue or slicing"),
    ("create relation R(▸a as xs:string) from orders;", "DQST0003", "needs `:= EXPRESSION`"),
    ("create relation R(▸a as xs:string := /a);", "DQST0003", "is `from QUEUE` missing?"),
    (
        "create queue p kind basic mode transient unpack byId; create relation R(a as xs:string := .) from ▸p;",
        "DQST0003",
        "no history to follow",
    ),
    ("create queue q kind basic mode transient changes of ▸M;", "DQST0001", "no relation or view M"),
    ("create queue q kind incoming mode transient changes of ▸N;", "DQST0003", "for basic and outgoing queues"),
    ("create queue q kind echo mode transient response out changes of ▸N;", "DQST0003", "but q is echo"),
    ("create queue q kind basic mode transient copy of orders changes of ▸N;", "DQST0003", "only copies"),
    ("create queue errors kind basic mode persistent changes of ▸N;", "DQST0003", "takes error messages"),
]
SERVICES = [
    ("create service s read N, ▸M;", "DQST0001", "no relation or view M"),
    ("create service s write ▸Orders;", "DQST0003", "Orders follows orders; only a relation without `from`"),
    ("create view V($a) :- N($a, _); create service s write ▸V;", "DQST0003", "V is a view"),
    ("create service s read N, ▸N;", "DQST0002", "lists N twice"),
    ("create service s read N; ▸create service s read S path '/s';", "DQST0002", "already a service named s"),
    ("create relation R(rowId as xs:string); create service s read ▸R;", "DQST0002", "has a column rowId"),
    ("create service s read S by ▸name;", "DQST0003", "`by` needs the option `callers`"),
    ('create service s read S by ▸nam callers "/callers";', "DQST0001", "did you mean name?"),
    ('create relation R(n as xs:integer); create service s read R by ▸n callers "/c";', "DQST0003", "an xs:string"),
    ('create service s read S by name write ▸S callers "/callers";', "DQST0003", "the same `by`"),
    ('create service s read S ▸pth "/s";', "DQST0004", "did you mean path?"),
    ('create service s read S ▸public "maybe";', "DQST0004", "yes"),
    ("create service s read S path (▸qs:id());", "DQST0003", "cannot be used in a service's option"),
]
LOOKUPS = [
    (f"create rule r for orders enqueue message <a>{{{call}}}</a> into out;", code, words)
    for call, code, words in [
        ('qs:rows(▸"Order")', "DQST0001", "did you mean Orders?"),
        ("qs:rows(▸Orders)", "DQST0001", 'write "Orders" for the table'),
        ('qs:rows("S", map {▸"nam": 1})', "DQST0001", "S has no column nam; did you mean name?"),
        ('qs:rows("S", map {▸name: 1})', "DQST0001", 'write "name" for the column'),
    ]
] + [
    ('create slicing s queue orders value ▸qs:rows("S")?name;', "DQST0003", "qs:rows cannot be used in a slicing's"),
    ('create slicing s queue orders value 1 require exists(▸qs:rows("S"));', "DQST0003", "in a require condition"),
    ('create route for orders value ▸qs:rows("S")?name;', "DQST0003", "in a route"),
]


@pytest.mark.parametrize(
    ("text", "code", "words"),
    VARIABLES + NAMES + RECURSION + TYPES + AGGREGATES + EFFECTS + SOURCES + SERVICES + LOOKUPS,
)
def test_a_mistake_is_told_once_with_its_place(text, code, words):
    assert codes_at_marks(text + TABLES) == [code]
    assert words in diagnosed({"app.dq": text + TABLES + QUEUES}).errors[0].message


def test_all_mistakes_come_in_one_run_and_none_follows_from_another():
    text = """
        create relation Broken(a as xs:string ▸b as xs:string);
        create view A($a) :- Broken($a, _);
        create view B($a, ▸$unsafe) :- A($a), ▸not B($a, 1), S(▸1, _);
        create view C(total := sum($a), $u) :- B($a, $u), ▸Nowhere($a);
        create service s read A, Broken write ▸C ▸public "perhaps";
    """
    assert codes_at_marks(text + TABLES) == [
        *("XPST0003", "DQST0006", "DQST0007", "XPTY0004", "DQST0001", "DQST0003", "DQST0004")
    ]


def test_tables_and_services_have_names_of_their_own(write, command):
    write("""
        create relation orders(id as xs:string := /order/@id) from orders;
        create view errors($id) :- orders($id);
        create view demaq($id) :- orders($id);
        create service orders read orders, errors;
        create queue news kind outgoing mode transient changes of errors;
    """)
    assert command("check", "app.dq") == "app.dq: ok (3 queues, 1 slicing, 1 rule, 1 relation, 2 views, 1 service)\n"


AUCTION = """
create queue bids kind incoming mode persistent;
create slicing latest queue bids value /bid/@user require count(qs:history()) eq 1;
create relation Items(id as xs:string, name as xs:string, ends as xs:dateTime);
create relation Rates(item as xs:string, rate as xs:decimal, source as xs:string);
create relation Bids(
  user as xs:string := /bid/@user, item as xs:string := /bid/@item, amount as xs:decimal := /bid/@amount,
  at as xs:dateTime := qs:timestamp(), id as xs:string := qs:id()) from bids;
create relation Amounts(amount as xs:decimal := /bid/@amount) from bids;
create relation Latest(user as xs:string := /bid/@user, amount as xs:decimal := /bid/@amount, text as xs:string := .)
  from latest;
create relation Lines(
  id as xs:string := qs:id(), n as xs:integer := position(), amount as xs:decimal := ., text as xs:string := .)
  from bids each /bid/line;
create relation Large(id as xs:string := qs:id(), amount as xs:decimal := @amount, user as xs:string := @user)
  from bids each /bid[@amount > 100];
create view Valid($id, $user, $item, $amount) :-
  Items(id: $item, ends: $ends), Bids($user, $item, $amount, $at, $id) where $at lt $ends;
create view Merged($user, $item, $amount) :-
  Items(id: $item, ends: $ends), Bids($user, $item, $amount, $at, _) where $at lt $ends;
create view Bidders($user) :- Bids(user: $user);
"""
SUM = "create view T(t := sum($a)) :- V(a: $a);"
WARNED_SUM = SUM.replace("sum", "▸sum")


@pytest.mark.parametrize(
    "text",
    [
        "create view T($i, s := sum($a), n := count(), m := avg($a)) :- Valid(item: $i, amount: $a);",
        "create view T($i, s := ▸sum($a), n := ▸count(), m := ▸avg($a)) :- Merged(item: $i, amount: $a);",
        "create view T(least := min($a), most := max($a)) :- Merged(amount: $a);",
        "create view T(s := ▸sum($b)) :- Merged(amount: $a) let $b := 2 * $a;",
        "create view T(s := sum($a), n := count()) :- Amounts($a);",
        "create view T(s := sum($a), n := count()) :- Bids(user: $u, amount: $a), Bidders($u);",
        "create view T(s := sum($a), n := count()) :- Bids(user: $u, amount: $a), not Merged(user: $u);",
        "create view T(n := ▸count()) :- Bidders(_);",
        f"create view V($a) :- Amounts($a); {WARNED_SUM}",
        f"create view V($id, $a) :- Valid(id: $id, amount: $a); {SUM}",
        f"create view V($u, $a) :- Valid(user: $u, amount: $a); {WARNED_SUM}",
        f"create view V($u, $i, $a) :- Merged($u, $i, $a); {WARNED_SUM}",
        f"create view V(key := 'bid-' || $id, a := -$x) :- Bids(id: $id, amount: $x); {SUM}",
        f"create view V($id, $n, a := $x * $r) :- Bids(_, $i, $x, _, $id), Rates($i, $r, _), Items($i, $n, _); {SUM}",
        f"create view V($i, $n, $e, $a) :- Items($i, $n, $e), Bids(item: $i, amount: $a); {WARNED_SUM}",
        f"create view V($i, $a, $s) :- Rates($i, $a, $s); {SUM}",
        f"create view V($i, $a) :- Rates($i, $a, 'bank'); {SUM}",
        f"create view V($i, $a) :- Rates($i, $a, $s) where $s eq 'bank'; {SUM}",
        f"create view V($i, $a) :- Rates($i, $a, _); {WARNED_SUM}",
        f"create view V($u, $a) :- Latest($u, $a, _); {SUM}",
        f"create view V($id, $a) :- Large($id, $a, _); {SUM}",
        f"create view V($id, $n, $a) :- Lines($id, $n, $a, _); {SUM}",
        f"create view V($id, $a) :- Lines($id, _, $a, _); {WARNED_SUM}",
        f"create view V($i, a := max($x)) :- Merged(item: $i, amount: $x); {SUM}",
        f"create view V($id, $a) :- Valid($id, _, _, $a); create view V($u, $a) :- Merged($u, _, $a); {WARNED_SUM}",
        f"create view V(a := 1) :- Items(_, _, _); create view V(a := $a + 1) :- V($a) where $a lt 9; {SUM}",
    ],
)
def test_an_aggregate_that_would_miss_merged_rows_is_warned_of(text):
    files = {"app.dq": text + AUCTION}
    found = list(diagnosed(files))
    assert [str(warning.span) for warning in found] == marked_places(files), "\n".join(map(str, found))
    assert all(warning.code == "DQWA0005" for warning in found)
