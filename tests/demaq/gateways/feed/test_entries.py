"""The shape, the order and the identity of a feed's entries."""

import pytest
from lxml import etree
from yarl import URL

from demaq.gateways.feed.documents import MAX_ENTRIES, FeedError, entries_in
from demaq.gateways.feed.entries import converted, oldest_first
from demaq.gateways.feed.fetching import is_same_server, public_part, redirected
from topology.messages.validator import parse_message

ATOM = "http://www.w3.org/2005/Atom"
DC = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'


def rss(*items):
    return f"<rss><channel>{''.join(f'<item>{item}</item>' for item in items)}</channel></rss>"


def entries(document, charset=""):
    data = document.encode() if isinstance(document, str) else document
    return oldest_first([converted(source, "https://feed.example/news/rss") for source in entries_in(data, charset)])


def titles(document, charset=""):
    return [parse_message(entry.body).findtext("title") for entry in entries(document, charset)]


def assert_becomes(document, expected):
    [entry] = entries(document)
    assert etree.canonicalize(entry.body.decode()) == etree.canonicalize(expected, strip_text=True)


def test_an_rss_item():
    assert_becomes(
        f"""<rss version="2.0" {DC} xmlns:x="urn:x"><channel><title>channel</title><item>
          <x:title>other</x:title> <title>a &lt; b</title> <link>/p?a=1&amp;copy=2</link>
          <guid isPermaLink="false">17</guid> <pubDate>Mon, 05 Jan 2026 10:00:00 +0100</pubDate>
          <author>zoe@shop.example (Zoë)</author> <category domain="d">k</category>
          <description><![CDATA[<p>Hi</p>]]></description> <enclosure url="https://h.example/a" length="3"/>
          <comments>c</comments> <x:price currency="EUR">1.10</x:price>
        </item></channel></rss>""",
        """<entry xmlns:x="urn:x">
          <id>17</id> <title type="text">a &lt; b</title> <link>https://feed.example/p?a=1&amp;copy=2</link>
          <published>2026-01-05T09:00:00Z</published> <author email="zoe@shop.example">Zoë</author>
          <category scheme="d">k</category> <summary type="html">&lt;p>Hi&lt;/p></summary>
          <enclosure url="https://h.example/a" length="3"/>
          <x:title>other</x:title> <comments>c</comments> <x:price currency="EUR">1.10</x:price>
        </entry>""",
    )


def test_an_atom_entry():
    assert_becomes(
        f"""<feed xmlns="{ATOM}" xmlns:x="urn:x" xml:base="https://b.example/x/"><entry xml:lang="de">
          <id>urn:1</id> <title>t</title> <link rel="edit" href="e"/> <link href="page" x:n="1"/>
          <link rel="enclosure" href="f.zip" type="application/zip"/> <updated>2026-01-02T03:04:05+02:00</updated>
          <author><name>N</name><email>n@b.example</email><x:role>r</x:role></author> <category term="t" label="T"/>
          <content type="application/xml"><order xmlns="urn:o"><title>inner</title></order></content>
        </entry></feed>""",
        f"""<entry xmlns:atom="{ATOM}" xmlns:x="urn:x" xml:lang="de">
          <id>urn:1</id> <title type="text">t</title> <link x:n="1">https://b.example/x/page</link>
          <updated>2026-01-02T01:04:05Z</updated> <author email="n@b.example">N<x:role>r</x:role></author>
          <category label="T">t</category>
          <content type="application/xml"><order xmlns="urn:o"><title>inner</title></order></content>
          <enclosure url="https://b.example/x/f.zip" type="application/zip"/> <atom:link rel="edit" href="e"/>
        </entry>""",
    )


def test_an_item_of_rss_1():
    rdf = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
    assert_becomes(
        f"""<rdf:RDF {rdf} {DC} xmlns="http://purl.org/rss/1.0/"><channel/>
          <item rdf:about="urn:1"><title>t</title><dc:date>2026-01-02</dc:date></item></rdf:RDF>""",
        f"""<entry {rdf} {DC} rdf:about="urn:1"> <id>urn:1</id> <title type="text">t</title>
          <updated>2026-01-02T00:00:00Z</updated> <dc:date>2026-01-02</dc:date> </entry>""",
    )


def test_dates_decide_the_order_and_otherwise_the_last_is_the_oldest():
    dates = {"a": "1 Jan 2026 12:00 +0500", "d": "2026-01-02T00:00:00Z", "c": "soon", "b": "1 Jan 2026 09:00 GMT"}
    document = rss(*(f"<title>{title}</title><pubDate>{date}</pubDate>" for title, date in dates.items()))
    assert titles(document) == ["a", "c", "b", "d"]
    assert titles(rss("<title>new</title>", "<title>old</title>")) == ["old", "new"]


@pytest.mark.parametrize("date", ["soon", "01/02/2026", "2026-13-01", "Mon, 5 Jan 2026 10:00 CEST"])
def test_a_doubtful_date_stays_as_it_is_written(date):
    assert_becomes(rss(f"<pubDate>{date}</pubDate>"), f"<entry><pubDate>{date}</pubDate></entry>")


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("<guid>1</guid><title>a</title>", "<guid> 1 </guid><title>b</title>", 1),
        ("<link>l</link><title>a</title><description>1</description>", "<link>l</link><title>a</title>", 1),
        ("<link>l</link><title>a</title>", "<link>l</link><title>b</title>", 2),
        ("<link>l</link><title>a</title><pubDate>2026</pubDate>", "<link>l</link><title>a</title>", 2),
        ("<title>a</title><description>1</description>", "<title>a</title><description>2</description>", 2),
        ("<price>1</price>", "<price>2</price>", 2),
    ],
)
def test_what_tells_entries_apart(first, second, count):
    assert len(entries(rss(first, second))) == count


def test_identities_are_those_that_stored_ids_derive_from():
    found = entries(rss("<guid>1</guid>", "<link>l</link><title>a</title>"))
    assert [entry.identity for entry in found] == [
        "902e46978bc1128f14f35842b530ed85",
        "b6fc9098c5f1c51d6998b8de8c8512b5",
    ]


SAVED = rss("<title>Zoë &amp; Co €</title>")


@pytest.mark.parametrize(
    ("data", "charset"),
    [
        (SAVED.encode("utf-16"), ""),
        (SAVED.encode("utf-8-sig"), "iso-8859-1"),
        (SAVED.encode("cp1252"), "windows-1252"),
        (f'\r\n <?xml version="1.0" encoding="windows-1252"?>\r\n{SAVED}'.encode("cp1252"), ""),
        (SAVED.encode("cp1252"), ""),
        (SAVED.encode("cp1252"), "utf-8"),
        (f'<?xml version="1.0" encoding="ISO-8859-1"?>{SAVED}'.encode("cp1252"), ""),
        (f'<?xml version="1.0" encoding="ISO-8859-15"?>{SAVED}'.encode("iso-8859-15"), "iso-8859-1"),
        (f'<?xml version="1.0" encoding="UTF-8"?>{SAVED}', "iso-8859-1"),
        (f'<?xml version="1.0" encoding="UTF-16"?>{SAVED}', "nonsense"),
        (f'<b>Warning</b>: old<br>\n<?xml version="1.0"?>{SAVED}<script>a<b</script>', ""),
        ('<!DOCTYPE rss SYSTEM "rss-0.91.dtd">' + rss("<title>Zo&euml; &amp; Co &euro;</title>"), ""),
        ('<!DOCTYPE rss [<!ENTITY co "Co">]>' + rss("<title>Zo&euml; & &co; €</title>"), ""),
        (SAVED.replace("<channel>", "<channel/>").replace("</channel>", ""), ""),
        (SAVED.replace("<rss", '<rss xmlns="no uri" xmlns:x="urn:ü "').replace("<item>", "<item x:a=''><x:b/>"), ""),
        (rss("<Title>Zoë &amp; Co €</TITLE>"), ""),
        (rss("<title>Zoë\v&amp;&#27;Co €</title>"), ""),
        (rss("<dc:title>Zoë &amp; Co €</dc:title>"), ""),
        (rss("<title>Zo&euml; & Co &#x20AC;</title>"), ""),
        (rss("<title>Zo&euml;<![CDATA[ & Co €]]></title>"), ""),
    ],
)
def test_a_feed_as_servers_really_send_it(data, charset):
    assert titles(data, charset) == ["Zoë & Co €"]


@pytest.mark.parametrize(
    ("fault", "summary"),
    [
        (b"a<br>b <img src=c></p>", "a<br>b <img src=c></p>"),
        (b"1 < 2 ]]> <zoe@shop.example> &unknown;", "1 < 2 ]]> <zoe@shop.example> &unknown;"),
        (b"<o:p>a</o:p><!-- b -- c -->", "a"),
        (b"caf\xe9", "café"),
    ],
)
def test_a_fault_in_one_entry_changes_no_other(fault, summary):
    other = "<title>Zoë &amp; &#8364;</title><description><![CDATA[<p>&nbsp;]]></description>"
    document = rss(other, "<description>?</description>", "<price>1</price>").encode()
    first, mended, last = entries(document.replace(b"?", fault))
    assert "".join(etree.fromstring(mended.body).find("summary").itertext()) == summary
    assert [(entry.identity, etree.canonicalize(entry.body.decode())) for entry in (first, last)] == [
        (entry.identity, etree.canonicalize(entry.body.decode())) for entry in entries(document)[::2]
    ]


def test_no_part_of_an_entry_passes_for_one():
    document = rss("<guid>1</guid><title>a & b</title>", "<guid>22</guid><title><![CDATA[c]]></title>")
    cut = [document[:end] for end in range(len(document))]
    for broken in (*cut, document.replace("</item>", "", 1), document.replace("<item>", "<item ", 1)):
        with pytest.raises(FeedError):
            entries(broken)


@pytest.mark.parametrize(
    ("link", "absolute"),
    [
        ("1.html", "https://feed.example/news/1.html"),
        ("../1", "https://feed.example/1"),
        ("//other.example/1", "https://other.example/1"),
        ("https://other.example/a/../1?", "https://other.example/a/../1?"),
    ],
)
def test_a_relative_link_is_resolved(link, absolute):
    assert_becomes(rss(f"<link>{link}</link>"), f"<entry><link>{absolute}</link></entry>")


def test_links_get_no_secret_of_the_address():
    assert public_part(URL("https://u:p@a.example/x7Kq2mZp9Lw4Rt8V/rss?key=k")) == "https://a.example/***/rss"


def test_a_document_can_name_no_file(tmp_path):
    (file := tmp_path / "feed.xml").write_text(rss("<title>local</title>"))
    for document in (str(file), f'<!DOCTYPE rss [<!ENTITY e SYSTEM "{file.as_uri()}">]>{rss("<title>&e;</title>")}'):
        with pytest.raises(FeedError):
            entries(document)


def test_too_many_entries_or_faults_are_refused():
    with pytest.raises(FeedError, match="20,001 entries"):
        entries(rss(*[""] * (MAX_ENTRIES + 1)))
    with pytest.raises(FeedError, match="1,000,000 tags"):
        entries(rss("<" * 1_000_000))


def test_a_server_is_its_host_and_port_and_its_https():
    targets = ("http://a.example/g", "https://a.example/", "https://a.example:8443/", "http://b.example/f")
    assert [is_same_server(URL("http://a.example/f"), URL(each)) for each in targets] == [True, True, False, False]


def test_a_redirect_keeps_tls_and_does_not_lead_to_this_machine():
    assert redirected(URL("https://u:p@a.example/f"), "//b.example/g") == URL("https://b.example/g")
    for location in ("http://a.example/f", "https://127.0.0.1/", "//localhost/", "file:///f", "https://[", "x:y"):
        with pytest.raises(FeedError, match="redirects to"):
            redirected(URL("https://a.example/f"), location)
