"""`qs:hash`: published digests, what each kind of value stands for, and its use in keys and views."""

import hashlib
import random

import pytest
from lxml import etree

import demaq
from dqlang import ast, syntax
from dqlang.errors import XQueryError
from topology.analysis.fragments import Fragmentation
from topology.model.checking import check

ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        *((f'"abc", "{name}"', ABC) for name in ("sha-256", "SHA-256", "sha256", "Sha_256")),
        ('"abc", "SHA1"', "a9993e364706816aba3e25717850c26c9cd0d89d"),
        ('"abc", "md5"', "900150983cd24fb0d6963f7d28e17f72"),
        ('"abc", "sha3-256"', "3a985da74fe225b2045c172d6bd390bd855f086e3e9d525b46bfe24511431532"),
        ('"abc", "sha-512"', hashlib.sha512(b"abc").hexdigest()),
        *((value, ABC) for value in ('"abc"', "xs:hexBinary('616263')", "xs:base64Binary('YWJj')")),
        *((value, ABC) for value in ("<a>abc</a>", "<a b='abc'/>/@b", "text {'abc'}", "<a>a<!---->bc</a>")),
        ('""', sha256("")),
        ('"é😀"', sha256("é😀")),
        ("1.50", sha256("1.5")),
        ("<a z='1' b='2'/>", sha256('<a b="2" z="1"></a>')),
        ("document { <a>abc</a> }", sha256("<a>abc</a>")),
        ("<e xmlns:p='urn:p' xmlns='orders'><a><b/></a></e>/*", sha256('<a xmlns="orders"><b></b></a>')),
        # RFC 4231, test cases 1 and 2.
        (
            f'"Hi There", "sha-256", xs:hexBinary("{"0b" * 20}")',
            "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7",
        ),
        (
            '"what do ya want for nothing?", "sha-256", <key>Jefe</key>',
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
    ],
)
def test_digests(arguments, expected):
    assert demaq.xquery(f"qs:hash({arguments})") == [expected]


def test_a_missing_value_has_no_digest():
    assert demaq.xquery('qs:hash(()), qs:hash((), "md5", "key")') == []


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("(1, 2)", "XPTY0004"),
        ("map {}", "FOTY0014"),
        ('1, "sha-257"', "DQST0004"),
        ('1, "sha-256", ""', "DQST0004"),
        ('1, "sha-" || 257', "DQDY0035"),
        *((f'1, "sha-256", {key}', "DQDY0035") for key in ("()", "<key/>", "xs:hexBinary('')")),
    ],
)
def test_bad_arguments(arguments, code):
    with pytest.raises(XQueryError) as caught:
        demaq.xquery(f"qs:hash({arguments})")
    assert caught.value.code == code


def random_element(choose, depth):
    name = choose(["a", "p:a", "q:b"])
    declarations = choose(["", "", ' xmlns="urn:d"', ' xmlns=""', ' xmlns:p="urn:other"'])
    attributes = choose(["", " z='&gt;&#9;&amp;gt;' a='\"'", ' q:x="1" p:x="2" y="3" xml:lang="de"'])
    leaves = ["x &gt; &#13;é", "<!--c-->", "<?pi  data?>", "<?pi?>", "<![CDATA[<&]]>"]
    content = (choose([*leaves, *[random_element(choose, depth - 1)] * 5] if depth else leaves) for _ in range(3))
    return f"<{name}{declarations}{attributes}>{''.join(content)}</{name}>"


def test_a_document_is_hashed_as_libxml2_canonicalizes_it():
    choose = random.Random(1).choice
    for _ in range(60):
        xml = f'<?a?><!--c--><r xmlns:p="urn:p" xmlns:q="urn:a">{random_element(choose, 3)}</r><?b c?>'
        canonical = etree.tostring(etree.XML(xml).getroottree(), method="c14n", exclusive=True, with_comments=False)
        assert demaq.xquery("qs:hash(.)", xml) == [hashlib.sha256(canonical).hexdigest()], xml


DUPLICATES = """
declare variable $secret external;
create queue orders kind incoming mode persistent;
create queue out kind outgoing mode persistent;
create slicing same queue orders value qs:hash(.);
create rule first for same if (count(qs:slice()) eq 1) then enqueue message . into out else ();
create relation buyers(name as xs:string := /order/@by) from orders;
create view pseudonyms(id := qs:hash($name, "sha-256", $secret)) :- buyers($name);
create queue digests kind outgoing mode persistent;
create rule oldest for orders enqueue message <d>{ qs:queue("orders")/order ! qs:hash(.) }</d> into digests;
"""


def test_duplicates_and_pseudonyms(tmp_path):
    (tmp_path / "app.dq").write_text(DUPLICATES)
    orders = ['<order by="ann" n="1"/>', "<order  n='1' by='ann'></order>", '<order by="ann" n="2"/>']
    with demaq.open(tmp_path / "app.dq", variables={"secret": "s"}) as app:
        for order in orders:
            app.send("orders", order)
        app.drain()
        assert [message.xml for message in app.messages("out")] == [orders[0], orders[2]]
        assert app.rows("pseudonyms") == [{"id": demaq.xquery('qs:hash("ann", "sha-256", "s")')[0]}]
        digests = [sha256(f'<order by="ann" n="{n}"></order>') for n in "112"]
        assert app.messages("digests")[-1].xml == f"<d>{' '.join(digests)}</d>"


@pytest.mark.parametrize(
    ("key", "written", "is_same"),
    [
        ("qs:hash(/ask/k)", ".", True),
        ("qs:hash(string(/ask/k))", ".", False),
        ("qs:hash(/ask/k, 'md5')", ".", False),
        ("qs:hash(/m/k)", "<m><k>{string(/ask/k)}</k></m>", False),
    ],
)
def test_the_prover_takes_two_digests_for_one_key_only_if_they_are(key, written, is_same):
    source = f"""
        create queue asks kind incoming mode transient;
        create queue held kind basic mode persistent;
        create slicing s queue held value {key};
        create rule r for asks
          if (qs:slice(qs:hash(/ask/k), "s")) then () else enqueue message {written} into held;"""
    found = Fragmentation(check(ast.Program("app", (syntax.parse_module(source, "app.dq"),))))
    assert found.fragments[0].is_local == is_same
