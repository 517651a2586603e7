"""What `demaq check` says of a mistake, and where. `▸` marks the place."""

import pytest

import demaq
from tests.support.commands import run

STATEMENTS = [
    ("▸CREATE QUEUE q;", "XPST0003", "did you mean create?"),
    ("create ▸que q;", "XPST0003", "`view` or `service`, but found `que`; did you mean queue?"),
    ("▸// a comment\n", "XPST0003", "(: like this :)"),
    ("▸(: a comment", "XPST0003", "never closed"),
    ("▸create queue q kind basic;", "XPST0003", "needs `mode persistent|transient`"),
    ("create queue q kind ▸incomming mode transient;", "XPST0003", "did you mean incoming?"),
    ("create queue q kind basic mode transient\n▸create class c mode transient;", "XPST0003", "expected `;`"),
    ("▸create queue q kind echo mode transient;", "DQST0003", "needs `response QUEUE`"),
    ('create queue q kind incoming mode transient retain ▸"30d";', "DQST0004", 'such as "P30D"'),
    ('create queue q kind incoming mode transient schema ▸"none.xsd";', "DQST0005", "none.xsd"),
    ('create queue q kind incoming mode transient interface "http" ▸pth "/";', "DQST0004", "did you mean path?"),
    ("create class q mode transient; ▸create class q mode transient;", "DQST0002", "already a class named q"),
    ("create slicing s queue orders value /a ▸requires 1;", "XPST0003", "did you mean require?"),
    ('create slicing s queue orders value ▸qs:slice(1, "byId");', "DQST0003", "sees the message alone"),
    ("create▸\u00a0queue q kind basic mode transient;", "XPST0003", "found the character U+00A0"),
    ("create rule r for orders enqueue message <a>{▸slice(1, 's')}</a> into orders;", "XPST0017", "mean qs:slice?"),
    ("create rule r for ▸order ();", "DQST0001", "no queue, slicing or class order; did you mean orders?"),
    ("▸create rule for orders ();", "XPST0003", "a rule needs a name"),
    ("create rule r for orders▸, out ();", "XPST0003", "a rule has one target"),
    ('on message into "orders" do ▸enqueue("out", .)', "XPST0003", "did you mean ENQUEUE?"),
    ('▸import "none.dq";', "DQST0005", "cannot read none.dq"),
    ('▸import module namespace m = "urn:m";', "XQST0059", 'add at "FILE"'),
    ('▸declare option qs:max-rule-second "1";', "DQST0004", "did you mean max-rule-seconds?"),
    ("▸declare function f() { 1 };", "XQST0045", "write local:f"),
    ("declare function local:unused() { ▸$none };", "XPST0008", "no variable $none"),
    ("declare function local:f() { ▸delete message . };", "XUST0001", "`declare updating function`"),
    ("declare updating function local:f() { ▸1 };", "XUST0002", "this is a value"),
    ("create slicing s queue orders value (▸delete message .);", "XUST0001", "cannot stand here"),
]
BODIES = [
    ("enqeue ▸message . into out", "XPST0003", "write `enqueue message … into QUEUE`"),
    ("enqueue ▸. into out", "XPST0003", "write `enqueue message … into QUEUE`"),
    ("enqueue message . to out▸", "XPST0003", "write `enqueue message … into QUEUE`"),
    ("do enqueue ▸message <a/> into out", "XPST0003", "either `enqueue message …` or `do enqueue …`"),
    ('enqueue message . into ▸"out"', "XPST0003", "without quotes"),
    ("enqueue message . into ▸outt", "DQST0001", "did you mean out?"),
    ("enqueue message . into ▸byId", "DQST0001", "byId is a slicing, not a queue"),
    ("▸enqueue message . into out with delay value 1", "DQST0003", "for echo queues only"),
    ("delete message .\n  ▸enqueue message . into out", "XPST0003", "is a `,` missing"),
    ("delete ▸.", "XPST0003", "write `delete message …`"),
    ("insert ▸node <a/> into .", "XPST0003", "messages never change"),
    ("if (/a) then delete message .▸", "XPST0003", "write `else ()`"),
    ("for $a in /a ▸retrun ()", "XPST0003", "did you mean return?"),
    ("for ▸a in /a return ()", "XPST0003", "starts with `$`"),
    ("▸<a/>", "XUST0002", "this is a value"),
    ("if (/a) then delete message . else ▸<a/>", "XUST0001", "this is a value"),
    ("let $a := ▸delete message . return ()", "XUST0001", "cannot stand here"),
    ("/a ! (▸delete message .)", "XUST0001", "cannot stand here"),
]
VALUES = [
    ("<a><b>▸</a>", "XQST0118", "</a> does not close <b>"),
    ("<a ▸b={1}/>", "XPST0003", "stands in quotes"),
    ("<a>R▸&D</a>", "XPST0003", "write `&amp;`"),
    ("<a>{1</a▸>", "XPST0003", "is a `}` missing"),
    ("<▸x:a/>", "XPST0081", "the prefix x is not declared"),
    ("/a[b =▸= 1]", "XPST0003", "equality is `=` or `eq`"),
    ("/a[b ▸&& c]", "XPST0003", "write `and`"),
    ("/a[b = ▸“c”]", "XPST0003", "straight quotes"),
    ("/a/▸decendant::b", "XPST0003", "did you mean descendant?"),
    ("▸cuont(/a)", "XPST0017", "did you mean count?"),
    ("▸count(1, 2)", "XPST0017", "must be 1, not 2"),
    ("1 cast as ▸decimal", "XQST0052", "did you mean xs:decimal?"),
    ("let $total := 1 return ▸$totl", "XPST0008", "did you mean $total?"),
    ('qs:slice(1, ▸"BYID")', "DQST0001", "did you mean byId?"),
    ('▸qs:slice("byId", /order/@id)', "DQST0001", 'the key comes first: qs:slice(KEY, "byId")'),
    ("qs:slice(/order/@id, ▸byId)", "DQST0001", 'write "byId" for the slicing'),
    ("qs:queue(▸orders)", "DQST0001", 'write "orders" for the queue'),
    ("▸qs:slice()", "DQST0003", "needs a rule for a slicing"),
    ("▸qs:history()", "DQST0003", "only in a slicing's require"),
]
MISTAKES = [
    *STATEMENTS,
    *((f"create rule r for orders\n  {body};", *rest) for body, *rest in BODIES),
    *((f"create rule r for orders\n  enqueue message {value} into out;", *rest) for value, *rest in VALUES),
]


@pytest.mark.parametrize(("text", "code", "words"), MISTAKES)
def test_a_mistake_is_told_with_its_place_and_its_line(text, code, words, write, command):
    place = write(text)
    with pytest.raises(demaq.XQueryError) as caught:
        command("check", "app.dq")
    headline, line, caret = str(caught.value).split("\n")
    assert headline.startswith(f"{place}: {code}: ") and words in headline
    (marked,) = (found for found in text.split("\n") if "▸" in found)
    assert (line, caret) == (f"  {marked.replace('▸', '')}", f"  {' ' * marked.index('▸')}^")


@pytest.mark.parametrize(
    "value", ['qs:slice("byId", "byId")', "qs:queue(./orders)", "qs:queue(name)", "qs:slice(1, string(/order/@by))"]
)
def test_a_name_may_still_be_computed(value, write, command):
    write(f"create rule r for orders enqueue message {value} into out;")
    assert "app.dq: ok" in command("check", "app.dq")


def test_a_mistake_in_an_imported_file_names_that_file(write, tmp_path):
    write('import "parts/rules.dq";')
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "rules.dq").write_bytes(b"\r\n\tcreate rule r for order ();")
    assert "parts/rules.dq:2:20: DQST0001" in run("demaq", "check", "app.dq", status=1).stderr


def test_a_file_in_another_encoding_is_told_from_a_syntax_error(tmp_path):
    (tmp_path / "app.dq").write_bytes("\n(: é :)".encode("latin-1"))
    with pytest.raises(demaq.XQueryError, match=r"app\.dq:2:4: DQST0005: the file is not in UTF-8"):
        demaq.open(tmp_path / "app.dq")
