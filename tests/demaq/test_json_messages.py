"""Rules read JSON by `qs:json` and write it as maps, and commands, the API and scenarios send a queue's format."""

import base64
from contextlib import closing
from decimal import Decimal

import pytest
from lxml import etree

import demaq
from demaq.operations.protocol import RetryRequest
from demaq.tools.scenarios import run_scenario
from dqlang import ast
from dqlang.errors import InvalidMessage
from dqlang.syntax import parse_module
from tests.support.applications import InFolder
from tests.support.commands import run
from tests.support.payloads import encoded
from topology.keys.prover import KeyProver
from topology.messages.deliveries import answered
from topology.messages.failures import refused
from topology.messages.validator import from_outside
from topology.model.checking import check
from topology.payloads.json import JsonPayloads

SHOP = """
create queue orders kind incoming mode persistent interface "http" format "json";
create queue prices kind incoming mode persistent interface "http" format "csv" encoding "windows-1252";
create queue notes kind incoming mode persistent interface "http" format "text";
create queue totals kind basic mode persistent;
create slicing customers queue orders value qs:json()?customer?id;
create relation Orders(id as xs:integer := qs:json()?id, total as xs:decimal := qs:json()?total) from orders;
create relation Lines(sku as xs:string := qs:json(.)?sku) from orders each /*/*[@key = "lines"]/*;
create relation Items(id as xs:integer := qs:json()?id, sku as xs:string := ?sku) from orders each qs:json()?lines?*;
create rule add for customers
  enqueue message map {"customer": qs:slicekey(), "sum": sum(qs:slice() ! qs:json(.)?total)} into totals;
"""
ORDER = '{"id": 1, "customer": {"id": 7}, "total": 0.10, "lines": [{"sku": "A"}, {"sku": "B"}]}'


def as_json(body):
    return encoded(JsonPayloads(), body).data.decode()


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.dq").write_text(SHOP)
    return tmp_path / "shop.dq"


def test_json_serves_as_keys_rows_and_history(shop):
    with demaq.open(shop) as app:
        app.send("orders", ORDER)
        app.send("orders", '{"id": 2, "customer": {"id": "7"}, "total": 2e-1}'.encode("utf-16"))
        app.drain()
        sums = [as_json(message.body) for message in app.messages("totals")]
        assert sums == ['{"customer":"7","sum":0.1}', '{"customer":"7","sum":0.3}']
        assert app.rows("Orders") == [{"id": 1, "total": Decimal("0.1")}, {"id": 2, "total": Decimal("0.2")}]
        assert app.rows("Lines") == [{"sku": "A"}, {"sku": "B"}]
        assert app.rows("Items") == [{"id": 1, "sku": "A"}, {"id": 1, "sku": "B"}]


def test_the_api_takes_a_payload_or_its_tree(shop):
    with demaq.open(shop) as app:
        for queue, payload in [("orders", ORDER), ("prices", "sku;price\nÄ;1,50"), ("notes", "<b>&</b>")]:
            app.send(queue, payload)
            app.drain()
            app.send(queue, app.messages(queue)[0].xml)
            app.drain()
            first, second = app.messages(queue)
            assert first.body == second.body
        assert ">Ä<" in app.messages("prices")[0].xml and first.xml == "<text>&lt;b&gt;&amp;&lt;/b&gt;</text>"
        with pytest.raises(InvalidMessage, match="not valid JSON"):
            app.send("orders", "<order/>")


def test_commands_send_the_files_of_a_queues_format(shop, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, text in [("a.JSON", ORDER), ("b.csv", "sku\nA\n"), ("c.xml", "<other/>")]:
        (folder / name).write_text(text)
    data = ("--data", tmp_path / "data")
    done = run("demaq", "run", shop, *data, "--send", f"orders={folder}", "--print", "totals", "--exit-when-idle")
    assert done.stdout.count('<number key="sum">0.1</number>') == 1
    run("demaq", "send", shop, "prices", folder, *data)
    with demaq.open(shop, tmp_path / "data") as app:
        app.drain()
        assert [message.xml for message in app.messages("prices")] == [
            '<csv><row><cell name="sku">A</cell></row></csv>'
        ]


def test_a_scenario_sends_and_answers_in_a_queues_format(tmp_path):
    (tmp_path / "app.dq").write_text("""
        create queue rows kind incoming mode persistent interface "http" format "csv";
        create queue erp kind outgoing mode persistent response answers
          interface "http" url "http://localhost" format "json";
        create queue answers kind basic mode persistent;
        create rule post for rows for $row in /csv/row return enqueue message map {"sku": $row/cell} into erp;""")
    (tmp_path / "rows.csv").write_text("sku\nA\n")
    (tmp_path / "scenario.xml").write_text("""
        <scenario app="app.dq">
          <send queue="rows" files="*.csv">
            sku
            B
          </send>
          <send queue="rows" refused="DQMS0001">"sku</send>
          <expect queue="erp" test="deep-equal($messages ! qs:json(.)?sku, ('A', 'B'))"/>
          <reply queue="erp">{"id": 10.50}</reply>
          <expect queue="answers">
            <map xmlns="http://www.w3.org/2005/xpath-functions"><number key="id">10.50</number></map>
          </expect>
        </scenario>""")
    assert run_scenario(tmp_path / "scenario.xml") == []


BUILT = {
    'map {"z": 1, "a": 0.1 + 0.2, "m": 1e6, "n": (), 5: true()}': '{"z":1,"a":0.3,"m":1000000,"n":null,"5":true}',
    '[xs:date("2030-01-31"), <a>1<b>2</b></a>, attribute a {3}, [], map {}]': '["2030-01-31","12","3",[],{}]',
    "qs:json()": r'{"n":10.5,"big":12345678901234567890.1234567890123456789,"s":"�\\�","e":[100,null]}',
    'map {"as-written": /*/*[1], "part": /*/*[@key = "e"]}': '{"as-written":10.50,"part":[1e2,null]}',
    "[qs:json()?n instance of xs:decimal, qs:json()?e?1 instance of xs:decimal, qs:json(())]": "[true,true,null]",
    "[-12345678.5e0, 1e21, 0.1e0]": "[-12345678.5,1.0E21,0.1]",
    '[string-length(analyze-string(qs:json()?s, "a")), /*/*[@key = "s"]]': r'[3,"\b\\\uD83D"]',
    'map {"a": (1, 2)}': "SERE0023",
    'map {1: 1, "1": 2}': "SERE0022",
    "[xs:double('NaN')]": "SERE0020",
    "[count#1]": "SERE0021",
    "[qs:json(<order/>)]": "FOJS0006",
    "[qs:json(json-to-xml('1e99999999'))]": "DQLM0003",
}


def test_a_map_or_an_array_becomes_a_json_message(tmp_path):
    rules = "".join(
        f"create queue q{number} kind basic mode persistent; "
        f"create rule r{number} for in errorqueue q{number} enqueue message {expression} into q{number};"
        for number, expression in enumerate(BUILT)
    )
    (tmp_path / "app.dq").write_text(
        f'create queue in kind incoming mode transient interface "http" format "json";{rules}'
    )
    with demaq.open(tmp_path / "app.dq") as app:
        app.send(
            "in", r'{"n": 10.50, "big": 12345678901234567890.1234567890123456789, "s": "\b\\\ud83d", "e": [1e2, null]}'
        )
        app.drain()
        bodies = [app.messages(f"q{number}")[0].body for number in range(len(BUILT))]
    assert [etree.fromstring(body).get("code") or as_json(body) for body in bodies] == list(BUILT.values())


@pytest.mark.parametrize(
    ("message", "keeps_key"),
    [
        (".", True),
        ("qs:json()", True),
        ('let $o := qs:json(.) return map {"n": 1, "customer": map {"id": string($o?customer?id)}}', True),
        ('map {"customer": qs:json(/*)?customer}', True),
        ('map:put(qs:json(), "state", "paid")', True),
        ('map {"customer": map {"id": qs:slicekey("customers")}}', True),
        ('map:put(qs:json(), "customer", qs:json()?seller)', False),
        ('map {"customer": map {"id": qs:json()?id}}', False),
        ('map {"customer": map {"id": number(qs:json()?customer?id)}}', False),
        ("qs:json()?order", False),
    ],
)
def test_the_planner_follows_a_key_through_json(message, keeps_key):
    source = f"""
        create queue a kind incoming mode persistent;
        create queue b kind basic mode persistent;
        create slicing customers queue a value qs:json()?customer?id queue b value qs:json(.)?customer?id;
        create rule r for a enqueue message ({message}) into b;"""
    application = check(ast.Program("app", (parse_module(source, "app.dq"),)))
    prover = KeyProver(application)
    [write] = prover.trace(application.rules["r"]).writes
    assert prover.keeps_key(write, "a", *(prover.slicing_key("customers", queue) for queue in "ab")) is keeps_key


PARTNERS = """
create queue in kind incoming mode persistent interface "file" folder "in" {};
create queue out kind outgoing mode persistent response answers interface "http" url "http://localhost" {};
create queue answers kind basic mode persistent;
"""


def refuse(application, data, content_type=""):
    """Does for both queues what a gateway does with input that it cannot decode."""
    client = application.client
    with pytest.raises(InvalidMessage) as raised:
        client.validator.receive("in", client.formats("in").messages.decode(data, content_type).body, 0)
    request = from_outside("out", b"<request/>", 0)
    error = refused(client, from_outside("in", data, 0), raised.value, "a file")
    client.submit([error, *answered(client, request, data, {}, 0, raised.value)])
    client.drain()


@pytest.mark.parametrize(
    ("before", "after", "data", "content_type", "xml"),
    [
        (
            'format "csv"',
            'format "csv" encoding "cp1252"',
            b"a\n\xfc",
            "",
            '<csv><row><cell name="a">ü</cell></row></csv>',
        ),
        ('format "json"', 'format "xml"', b"<order  id='1'/>", "", '<order id="1"/>'),
        (
            'format "json"',
            'format "text"',
            b"<a>\xfc</a>",
            "text/html; charset=latin1",
            "<text>&lt;a&gt;ü&lt;/a&gt;</text>",
        ),
        ("", 'format "json"', b"[]", "", '<array xmlns="http://www.w3.org/2005/xpath-functions"/>'),
    ],
)
def test_a_retry_decodes_raw_input_by_the_present_format(tmp_path, before, after, data, content_type, xml):
    with closing(InFolder(PARTNERS.format(before, before), tmp_path)) as application:
        refuse(application, data, content_type)
        error = etree.fromstring(application.xml("errors")[0])
        assert base64.b64decode(error.findtext("message")) == data
        assert not before or error.findtext("excerpt") == data.decode(errors="replace")
        assert [result.outcome for result in application.ask(RetryRequest())] == ["impossible"] * 2
        application.change(PARTNERS.format(after, f"response-{after}"))
        assert [result.outcome for result in application.ask(RetryRequest())] == ["enqueued"] * 2
        assert application.xml("in") == application.xml("answers") == [xml]


def test_what_a_gateway_took_for_no_payload_never_enters_raw(tmp_path):
    with closing(InFolder(PARTNERS.format('format "csv"', ""), tmp_path)) as application:
        client, problem = application.client, InvalidMessage("DQGW0005", "the attachment is no message")
        client.submit([refused(client, from_outside("in", b"<note/>", 0), problem, "a mail")])
        client.drain()
        assert [result.outcome for result in application.ask(RetryRequest())] == ["impossible"]
        assert application.xml("in") == []


def test_a_partitioned_deployment_keeps_a_json_key_together(deploy):
    deployed = deploy(
        """
        create queue orders kind incoming mode persistent interface "kafka" format "json";
        create queue totals kind outgoing mode transient interface "kafka" format "csv" header "no";
        create queue lookups kind incoming mode transient interface "kafka" format "json";
        create slicing customers queue orders value qs:json()?customer?id;
        create rule look for lookups
          let $id := qs:json()?who
          return enqueue message
            <csv><row><cell>{$id}</cell><cell>{sum(qs:slice($id, "customers") ! qs:json(.)?total)}</cell></row></csv>
          into totals;""",
        partitions_per_host=3,
    )
    assert [group.partitions for group in deployed.plan.groups] == [3]
    deployed.start_workers()
    deployed.produce("orders", [b'{"customer": {"id": %d}, "total": 0.1}' % (number % 4) for number in range(12)])
    deployed.app.drain(90)
    for who in range(4):
        deployed.app.send("lookups", f'{{"who": "{who}"}}')
    deployed.app.drain(90)
    assert sorted(deployed.outputs("totals")) == [b"%d,0.3\r\n" % who for who in range(4)]
