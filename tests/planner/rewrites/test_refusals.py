"""A rewrite that does not apply says why."""

import pytest

from dqlang.errors import Error
from planner.allocation.estimate import estimate
from planner.rewrites import rewrite
from topology.model.checking import load_application

PROLOG = """
create class shelves mode persistent;
create queue books kind incoming mode persistent;
create queue loans kind incoming mode persistent class shelves;
create queue lookups kind incoming mode transient;
create queue steps kind basic mode persistent;
create queue out kind outgoing mode persistent;
create slicing byId queue books value /book/@id require count(qs:history()) eq 1;
create slicing bySubject queue books value /book/@subject require count(qs:history()) eq 9;
create slicing byReader queue loans value /loan/@reader require count(qs:history()) eq 9;
"""
BOOK, BOOKS = 'qs:slice(/*/@book, "byId")', '//id/qs:slice(., "byId")'
LOANS = 'qs:slice(/*/@reader, "byReader")'
ROWS = 'count(qs:rows("R"))'
MARKS = "create relation R(id as xs:string);"


def relation(source):
    return f"create relation R(id as xs:string := qs:id()) from {source};"


def rule(target, reads, into="out", name="r"):
    return f"create rule {name} for {target} enqueue message <m>{{{reads}}}</m> into {into};"


def timer(target, response, name, delay="P1D", reads="1"):
    clock = f"create queue {name}-clock kind echo mode transient response {response};"
    return clock + rule(target, reads, f'{name}-clock with delay value "{delay}"', name)


def rewritten(folder, source, *choices):
    (folder / "app.dq").write_text(PROLOG + source)
    application = load_application(folder / "app.dq")
    return rewrite(application, estimate(application), 4, choices)


@pytest.mark.parametrize(
    ("choice", "source", "reason"),
    [
        ("shipp", "", 'no rewrite "shipp", only replicate, .*did you mean ship'),
        ("ship", "", "ship does not apply: it needs a rule that looks up slices by more than one key"),
        ("ship:rr", rule("lookups", BOOKS), "there is no rule rr; did you mean r"),
        ("broadcast:book", "", "there is no queue book; did you mean books"),
        ("chain:r", rule("loans", "1"), "r reads no history"),
        ("chain:r", rule("loans", LOANS), "takes the rewrite `pack`"),
        ("chain:r", rule("byReader", BOOK), "not for a single queue"),
        ("chain:r", rule("lookups", BOOK), "nothing but r ties lookups"),
        ("chain:r", rule("loans", BOOK, into="loans"), "r can trigger itself again"),
        ("chain", rule("loans", BOOK) + rule("loans", "1", "books", "s"), "chain:r .* loans reaches books both"),
        ("chain:r", f"create rule r for loans delete message {BOOK};", "r deletes messages"),
        ("pack:r", rule("loans", BOOK), "does not read its own queue"),
        ("pack:r", rule("loans", LOANS), "nothing but its own queue's slices"),
        ("pack:r", rule("loans", f'{BOOK}, qs:queue("loans")'), "r reads all of loans"),
        ("pack:r", rule("loans", f"{BOOK}, {LOANS}", into="loans"), "enqueues into loans, which it reads"),
        ("pack:r", rule("loans", f'qs:slice({BOOK}/*/@by, "byReader")'), "cannot be known beforehand"),
        ("pack:r", rule("shelves", f"{BOOK}, {LOANS}"), "for a class of queues"),
        ("replicate:books/byId", relation("byId"), "the relation R follows byId"),
        ("replicate:books/byId", relation("books"), "would lose what the require of byId cuts in a later step"),
        ("replicate:books/byId", MARKS + rule("byId", ROWS), "r reads R by qs:rows"),
        ("chain:r", relation("loans") + rule("loans", ROWS), "r reads rows that its own queue makes"),
        ("chain:r", relation("lookups") + rule("lookups", BOOK), "nothing but r ties lookups"),
        ("pack:r", MARKS + rule("loans", f"{BOOK}, {LOANS}, {ROWS}"), "r reads R by qs:rows"),
        ("ship:r", MARKS + rule("lookups", f"{BOOKS}, {ROWS}"), "r reads R by qs:rows"),
        ("broadcast:books", relation("books") + rule("lookups", ROWS), "whose rows come from the original"),
        (
            "broadcast:books",
            relation("books") + "create queue news kind basic mode transient changes of R;" + rule("news", BOOK),
            "one message in books can both change books and lead to r",
        ),
        ("replicate:loans/byReader", "", "loans has no two slicings in use"),
        ("replicate:books", "", "name one, as in books/bySubject"),
        ("replicate:books/byId", rule("lookups", f'{BOOK}, qs:slice(1, "bySubject")'), "both byId and bySubject"),
        ("replicate:books/byId", rule("lookups", f'{BOOK}, qs:queue("books")'), "both byId and all of books"),
        ("replicate:books/byId", rule("bySubject", BOOK), "r is for bySubject, but reads byId"),
        ("replicate:books/byId", rule("lookups", BOOK, into="books"), "enqueues into books, which it reads"),
        ("replicate:books/bySubject", f"create rule r for lookups delete message {BOOK};", "r may delete from books"),
        ("ship:r", rule("lookups", BOOK), "no more than one key"),
        ("ship:r", rule("lookups", f'{BOOKS}, qs:queue("loans")'), "reads a whole queue"),
        ("ship:r", rule("lookups", "qs:slice(1, /*/@slicing)"), "computes the name of a history"),
        ("ship:r", rule("lookups", BOOKS, into="books"), "enqueues into books, which it reads"),
        ("ship:r", f"create rule r for lookups delete message {BOOKS};", "r deletes messages"),
        ("ship:r", rule("lookups", BOOKS) + rule("lookups", "1", "books", "s"), "lookups reaches books both"),
        (
            "ship:r",
            rule("lookups", "1", "steps", "s") + rule("steps", BOOKS, "loans") + rule("books", LOANS, name="t"),
            "may trigger r several times, and their order shows in loans",
        ),
        (
            "chain:r",
            timer("loans", "books", "r", reads=BOOK) + timer("loans", "books", "s"),
            "one message in loans reaches books both through r and otherwise",
        ),
        (
            "pack:r",
            timer("loans", "books", "r", reads=f"{BOOK}, {LOANS}") + timer("loans", "books", "s"),
            "one message in loans reaches books both through r and otherwise",
        ),
        ("ship:r", rule("loans", BOOKS) + timer("loans", "books", "s", "PT0S"), "loans reaches books both"),
        (
            "ship:r",
            timer("steps", "lookups", "s") + rule("lookups", BOOKS, "loans"),
            "may trigger r several times",
        ),
        (
            "chain:r",
            rule("loans", BOOK, "steps")
            + rule("loans", "1", "more", "s")
            + "create queue more kind basic mode persistent;"
            + "create slicing both queue steps value /m queue more value /m;"
            + rule("lookups", 'qs:slice(/m, "both")', name="t"),
            "one message in loans reaches more both through r and otherwise",
        ),
        (
            "chain:r",
            f"create rule r for loans if ({BOOK}) then destroy queue {{/a}} else ();"
            "create rule s for loans enqueue message . into {/a};",
            "loans reaches dynamic queues both",
        ),
        (
            "chain:r",
            rule("loans", BOOK) + rule("loans", "1", name="s") + rule("lookups", 'qs:queue("errors")', name="t"),
            "loans reaches errors both",
        ),
        (
            "replicate:books/both",
            "create slicing both queue books value /m queue steps value /m;"
            + rule("loans", "1", "books", "s")
            + rule("loans", "1", "steps", "t")
            + rule("lookups", 'qs:slice(/m, "both")'),
            "loans reaches steps both through the slicing both and otherwise",
        ),
        (
            "broadcast:books",
            timer("steps", "books", "s") + timer("steps", "lookups", "t") + rule("lookups", BOOKS),
            "one message in steps can both change books and lead to r",
        ),
        ("broadcast:steps", "", "no rule reads steps"),
        ("broadcast:books", rule("books", BOOKS), "r is triggered by books"),
        ("broadcast:books", rule("lookups", BOOKS, into="books"), "enqueues into books, which it reads"),
        (
            "broadcast:books",
            rule("lookups", "1", "books", "s") + rule("lookups", "1", "steps", "t") + rule("steps", BOOKS),
            "one message in lookups can both change books and lead to r",
        ),
    ],
)
def test_a_refusal_gives_its_reason(choice, source, reason, tmp_path):
    with pytest.raises(Error, match=reason):
        rewritten(tmp_path, source, choice)


def test_a_reader_after_a_timer_may_see_a_mirror_of_what_its_cause_wrote_at_once(tmp_path):
    source = rule("steps", "1", "books", "s") + timer("steps", "lookups", "t") + rule("lookups", BOOKS)
    assert rewritten(tmp_path, source, "broadcast:books").application.rules["r"].mirrors_read == {"books"}


def test_all_stands_alone(tmp_path):
    with pytest.raises(Error, match="stands alone"):
        rewritten(tmp_path, rule("lookups", BOOKS), "all", "ship")


def test_a_name_takes_the_places_where_it_is_allowed_and_leaves_the_others(tmp_path):
    source = rule("lookups", BOOKS) + rule("loans", BOOKS, into="books", name="s")
    assert [site.name for site in rewritten(tmp_path, source, "ship").applied] == ["ship:r"]


def test_generated_names_avoid_those_of_the_user(tmp_path):
    source = rule("lookups", BOOKS) + "create queue r-parts kind basic mode transient;"
    assert {"r-parts", "r-parts_"} <= rewritten(tmp_path, source, "ship").application.queues.keys()
