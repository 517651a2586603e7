import pytest

import demaq

COPY = "create rule copy for in enqueue message . into out;"
SCHEMA = (
    """<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="n" type="xs:integer"/></xs:schema>"""
)
TIMER = """
    create queue timer kind echo mode persistent response out;
    create rule wait for in
      enqueue message . into timer with delay value xs:dayTimeDuration(/m/@after) with colour value "red";
"""


@pytest.mark.parametrize(
    "body",
    [
        b"<?xml version='1.0'?>\r\n<!-- note --><m  a = '1'>\xc3\xa9</m>\n",
        b"\xef\xbb\xbf<m a='1'>\xc3\xa9</m>",
        "<m a='1'>é</m>".encode("utf-16"),
        "<?xml version='1.0' encoding='ISO-8859-1'?><m a='1'>é</m>".encode("latin-1"),
    ],
)
def test_a_message_from_outside_keeps_its_bytes(start, body):
    run = start(COPY)
    run.feed(body)
    assert [message.body for message in run.app.messages("in")] == [body]
    assert run.xml("in") == run.xml() == ['<m a="1">é</m>']


def test_text_is_sent_whatever_encoding_it_declares(start):
    run = start(COPY)
    run.feed("<?xml version='1.0' encoding='UTF-16'?><m>é€</m>")
    assert run.texts() == ["é€"]


def test_rules_see_a_document_node(start):
    run = start(
        "create rule r for in enqueue message <o>{. instance of document-node(), . is qs:message()}</o> into out;"
    )
    run.feed("<m/>")
    assert run.texts() == ["true true"]


def test_a_transient_queue_keeps_a_history_only_if_a_rule_reads_it(start):
    run = start("""
        create queue unread kind basic mode transient;
        create queue read kind basic mode transient;
        create rule a for in (enqueue message . into unread, enqueue message . into read);
        create rule b for unread enqueue message <o>{count(qs:queue("read"))}</o> into out;
    """)
    run.feed("<m/>", "<m/>")
    assert (run.xml("unread"), len(run.xml("read")), run.texts()) == ([], 2, ["0", "1"])


def test_an_incoming_queue_takes_messages_from_rules_too(start):
    run = start("create rule r for in if (/ping) then enqueue message <pong/> into in else ();")
    run.feed("<ping/>")
    assert run.xml("in") == ["<ping/>", "<pong/>"]


@pytest.mark.parametrize(("queue", "hint"), [("out", "only incoming"), ("inn", "in?")])
def test_only_incoming_queues_take_messages_from_outside(start, queue, hint):
    with pytest.raises(demaq.InvalidMessage, match=hint):
        start("").app.send(queue, "<m/>")


def test_timers_fire_when_due_in_order_with_their_properties(start):
    run = start(TIMER)
    late, _ = run.feed('<m after="PT2H">late</m>', '<m after="PT1H">early</m>')
    run.app.advance(3000)
    assert run.texts() == []
    run.app.advance(10_000)
    assert run.texts() == ["early", "late"]
    properties = run.app.messages("out")[1].properties
    assert (properties["colour"], properties["correlation"], properties["queue"]) == ("red", late, "out")


def test_an_echo_queues_rules_see_a_message_at_once_and_deleting_it_cancels_the_timer(start):
    run = start(TIMER + "create rule r for timer (enqueue message <seen/> into out, delete message .);")
    run.feed('<m after="PT1H"/>')
    assert (run.xml(), run.xml("timer")) == (["<seen/>"], [])
    run.app.advance(3600)
    assert run.xml() == ["<seen/>"]


def test_a_timer_survives_a_restart_and_fires_once(start, tmp_path):
    start(TIMER, data=tmp_path / "data").feed('<m after="PT1H"/>')
    start(TIMER, data=tmp_path / "data").app.advance(3600)
    run = start(TIMER, data=tmp_path / "data")
    run.app.advance(3600)
    assert len(run.xml()) == 1


@pytest.mark.parametrize(
    "timing",
    [
        'at value xs:dateTime("2001-01-01T00:00:00Z")',
        'at value "2001-01-01T00:00:00"',
        "at value /m/@at",
        'delay value xs:dayTimeDuration("-PT5S")',
        'delay value "PT0S"',
    ],
)
def test_a_timer_in_the_past_fires_at_once(start, timing):
    run = start(f"""
        create queue timer kind echo mode transient response out;
        create rule r for in enqueue message <due/> into timer with {timing};
    """)
    run.feed('<m at="2001-01-01T00:00:00+01:00"/>')
    assert (run.xml(), run.codes()) == (["<due/>"], [])


def test_a_delay_may_be_months(start):
    run = start(TIMER.replace("dayTimeDuration", "duration"))
    run.feed('<m after="P1M"/>')
    run.app.advance(27 * 86_400)
    assert run.xml() == []
    run.app.advance(5 * 86_400)
    assert len(run.xml()) == 1


def test_a_schedule_is_no_endless_chain(start):
    run = start("""
        declare option qs:max-chain-length "3";
        create queue timer kind echo mode transient response in;
        create rule tick for in enqueue message . into timer with delay value xs:dayTimeDuration("PT1M");
    """)
    run.feed("<tick/>")
    for _ in range(9):
        run.app.advance(60)
    assert (len(run.xml("in")), run.codes()) == (10, [])


def test_a_schema_refuses_a_sender_fails_a_rule_and_leaves_nodes_untyped(start, tmp_path):
    (tmp_path / "n.xsd").write_text(SCHEMA)
    run = start("""
        create queue numbers kind incoming mode persistent schema "n.xsd";
        create rule pass for in enqueue message . into numbers;
        create rule type for numbers enqueue message <o>{data(/n) instance of xs:untypedAtomic}</o> into out;
    """)
    with pytest.raises(demaq.InvalidMessage, match="xs:integer"):
        run.app.send("numbers", "<n>one</n>")
    run.feed("<n>one</n>", "<n>1</n>")
    assert (run.xml("numbers"), run.texts()) == (["<n>1</n>"], ["true"])
    assert [(error.get("code"), error.get("rule")) for error in run.errors()] == [("DQMS0004", "pass")]


def test_retain_takes_a_message_out_of_its_queue_and_its_slices(start):
    run = start(
        """
        declare variable $period external;
        create queue recent kind incoming mode persistent retain $period;
        create slicing all queue recent value "k";
        create rule r for in
          enqueue message <o>{qs:queue("recent")/m/string(), qs:slice("k", "all")/m/string()}</o> into out;
        """,
        variables={"period": "PT1H"},
    )
    run.feed("<m>old</m>", queue="recent")
    run.app.advance(2000)
    run.feed("<m>new</m>", queue="recent")
    run.app.advance(2000)
    run.feed("<ask/>")
    assert (run.texts("recent"), run.texts()) == (["new"], ["new new"])


def test_an_application_may_declare_errors_itself(start):
    run = start("""
        create queue errors kind basic mode persistent retain "P1D";
        create rule fail for in enqueue message <o>{1 div 0}</o> into out;
        create rule tell for errors enqueue message <o>{string(/error/@code)}</o> into out;
    """)
    run.feed("<m/>")
    assert run.texts() == ["FOAR0001"]
