"""No secret enters a plan, and whoever needs one is told which variable to set."""

import base64
import ssl

import pytest
import trustme
from msgspec.structs import replace

import demaq
from demaq.tools.broker import free_port
from dqlang.errors import Diagnostics, Error
from planner.deploy.apply import difference
from planner.packaging.folder import write_folder
from planner.planning import write_plan
from tests.support import plain_clients
from tests.support.commands import run
from tests.support.deployments import Deployed
from topology.interfaces.registry import ODATA
from topology.kafka.connection import Cluster
from topology.model.checking import load_application
from topology.model.compiled import CompiledApplication
from topology.plans.folder import PlanFolder
from topology.plans.plan import single_task_plan, source_digest
from topology.plans.secrets import secrets_to_set, with_secrets

SECRET = "hunter2x"
KEY = f"4fZ9q7Lm{SECRET}T1b8"
TOKEN = 'create queue q kind incoming mode persistent interface "http" token '
URL = 'create queue q kind outgoing mode persistent interface "http" url '
PASSWORD = 'create queue q kind outgoing mode persistent interface "smtp" user "shop" password '
S = f'declare variable $s external := "{SECRET}";'
CLIENT = f'{URL} "https://partner.example/"'
PEM = f"-----BEGIN PRIVATE KEY-----&#10;{SECRET}&#10;-----END PRIVATE KEY-----"
CHAIN = "-----BEGIN CERTIFICATE-----&#10;public&#10;-----END CERTIFICATE-----&#10;"
HOST = 'declare variable $host external := "partner.example";'
PROD = 'declare variable $prod external := "no";'

CASES = {
    # the source, and the variables that a gateway needs
    "token": (f"{S} {TOKEN} $s;", ["s"]),
    "password": (f"{S} {PASSWORD} $s;", ["s"]),
    "joined": (f'{S} {TOKEN} (concat("live-", $s));', ["s"]),
    "joined as a sequence": (f'{S} {TOKEN} (string-join(("live", $s), "-"));', ["s"]),
    "through a variable": (f"{S} declare variable $t := upper-case($s); {TOKEN} $t;", ["s"]),
    "through a function": (f"{S} declare function local:f($x) {{ $x || $s }}; {TOKEN} (local:f('a'));", ["s"]),
    "through a default": (f"{S} declare variable $t external := $s; {TOKEN} $t;", ["s"]),
    "default of a default": (f"{S} declare variable $t external := $s || '!'; {TOKEN} $t;", ["t"]),
    "default from a constant": (
        f'declare variable $key := "{SECRET}"; declare variable $t external := $key; {TOKEN} $t;',
        ["t"],
    ),
    "default from a function": (
        f'declare function local:f() {{ "{SECRET}" }}; declare variable $t external := local:f(); {TOKEN} $t;',
        ["t"],
    ),
    "prefixed": (f'declare variable $local:s as xs:string external := "{SECRET}"; {TOKEN} $local:s;', ["s"]),
    "user in a URL": (f'declare variable $u external := "https://me:{SECRET}@partner.example/"; {URL} $u;', ["u"]),
    "key in a URL": (f'declare variable $u external := "https://p.example/?a=1&amp;apiKey={SECRET}"; {URL} $u;', ["u"]),
    "URL from parts": (f'{S} {HOST} {URL} ("https://me:" || encode-for-uri($s) || "@" || $host);', ["s"]),
    "URL from a template": (
        f'{S} {HOST} {URL} (replace("https://" || $host || "/?key=KEY&amp;v=1", "KEY", $s));',
        ["q-url"],
    ),
    "key in a path": (f'declare variable $u external := "https://p.example/hooks/{KEY}"; {URL} $u;', ["u"]),
    "key under any name": (f'{URL} "https://p.example/?k={KEY}";', ["q-url"]),
    "key joined to a variable": (f'{HOST} {TOKEN} ("{KEY}" || $host);', ["q-token"]),
    "chosen by a variable": (f'{S} {PROD} {TOKEN} (if ($prod = "no") then $s else $s || "!");', ["s"]),
    "URL with a named secret": (
        f'declare variable $hook-token external := "{SECRET}"; {URL} ("https://partner.example/" || $hook-token);',
        ["hook-token"],
    ),
    "client secret": (f'{S} {CLIENT} oauth-url "https://login.example/" client-id "shop" client-secret $s;', ["s"]),
    "login of a proxy": (f'{CLIENT} proxy "http://me:{SECRET}@proxy.example:3128";', ["q-proxy"]),
    "private key": (f'{CLIENT} cert "/client.pem" key "{PEM}";', ["q-key"]),
    "private key as a default": (f'declare variable $k external := "{PEM}"; {CLIENT} cert "/c.pem" key $k;', ["k"]),
    "private key behind a certificate": (f'{CLIENT} key "/k.pem" cert "{CHAIN}{PEM}";', ["q-cert"]),
    "both as a default": (f'declare variable $c external := "{CHAIN}{PEM}"; {CLIENT} key "/k.pem" cert $c;', ["c"]),
    "literal": (f'{TOKEN} "{SECRET}";', ["q-token"]),
    "literal, and its name is taken": (f'declare variable $q-token := 1; {TOKEN} "{SECRET}";', ["q-token_"]),
    "constant": (f'declare variable $c := "{SECRET}"; {PASSWORD} $c;', ["q-password"]),
    "literal in a URL": (f'{HOST} {URL} ("https://me:{SECRET}@" || $host);', ["q-url"]),
    "constant in a URL": (
        f'declare variable $c := "/{SECRET}"; {URL} ("https://me:" || encode-for-uri($c) || "@partner.example");',
        ["q-url"],
    ),
    "named constant, joined": (f'{HOST} declare variable $key := "{SECRET}"; {TOKEN} ($host || $key);', ["q-token"]),
    "literal in a branch": (f'{PROD} {TOKEN} (if ($prod = "yes") then $prod else "{SECRET}");', ["q-token"]),
    "literal as a fallback": (f'{PROD} {TOKEN} (($prod[. != "no"], "{SECRET}")[1]);', ["q-token"]),
    "literal in a map": (f'{PROD} declare variable $m := map {{"no": "{SECRET}"}}; {TOKEN} ($m($prod));', ["q-token"]),
    "map as a default": (f'declare variable $m external := map {{"a": "{SECRET}"}}; {TOKEN} ($m?a);', ["q-token"]),
}
SHARED = f"""{S}
    create queue q kind incoming mode persistent interface "http" token $s;
    create queue out kind outgoing mode persistent;
    create rule r for q enqueue message <signed by="{{$s}}"/> into out;"""


def planned(source, folder, **options):
    (folder / "app.dq").write_text(source)
    write_plan(folder / "app.dq", folder / "plan", **options)
    return PlanFolder(folder / "plan")


def contents(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())


def last_option(application, variables=None):
    option = application.queues["q"].declaration.options[-1]
    return CompiledApplication(application, variables).code.setting(option.value)


@pytest.mark.parametrize(("source", "needed"), CASES.values(), ids=CASES)
def test_a_secret_stays_out_of_the_plan_and_can_be_given_to_it(source, needed, tmp_path):
    folder = planned(source, tmp_path)
    plan, written = folder.application, load_application(tmp_path / "app.dq")
    assert SECRET.encode() not in contents(tmp_path / "plan")
    assert [variable.name.local for variable in secrets_to_set(plan.program)] == needed
    with pytest.raises(Error, match=f"{needed[0]} is external, and no value was given"):
        last_option(plan)
    values = with_secrets({}, folder, tmp_path / "app.dq")
    assert list(values) == needed
    assert last_option(plan, values) == last_option(written)


@pytest.mark.parametrize(
    "url",
    [
        "$host",
        '"https://partner.example/@me?format=xml&amp;countryCode=DE"',
        '("https://" || $host || "/orders?wsdl")',
        '"https://a1b2c3d4e5f6a7b8c9.partner.example/ISO20022PaymentServiceV2/pain.001.001.03/purchase-orders-v2"',
    ],
)
def test_a_url_without_credentials_keeps_its_defaults(url, tmp_path):
    plan = planned(f"{HOST} {URL} {url};", tmp_path)
    assert "partner.example" in last_option(plan.application)


def test_a_plan_copies_certificates_and_callers_but_no_private_key(tmp_path):
    certificate = trustme.CA().issue_cert("shop.example")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "client.key")
    (tmp_path / "callers.txt").write_text("north CN=north.example\n")
    source = f"""{CLIENT} cert "client.pem" key "client.key" ca "/etc/partner/ca.pem";
        create relation R(owner as xs:string); create service s read R by owner callers "callers.txt";"""
    plan = planned(source, tmp_path).application
    assert b"PRIVATE KEY" not in contents(tmp_path / "plan") and not secrets_to_set(plan.program)
    compiled = CompiledApplication(plan)
    options = compiled.options(plan.queues["q"])
    callers = compiled.option_reader(Diagnostics()).read(plan.services["s"].declaration, ODATA).callers
    for copy, name in ((options.cert, "client.pem"), (callers, "callers.txt")):
        assert copy.path.is_relative_to(tmp_path / "plan") and copy.path.read_bytes() == (tmp_path / name).read_bytes()
    assert (str(options.key.path), str(options.ca.path)) == ("client.key", "/etc/partner/ca.pem")

    both = certificate.private_key_and_cert_chain_pem.bytes()
    binary_key = base64.b64decode(certificate.private_key_pem.bytes().split(b"-----")[2])
    for content in (both, both.decode().encode("utf-16"), binary_key):
        (tmp_path / "client.pem").write_bytes(content)
        with pytest.raises(Error, match=r"the cert of q (names a file with a private key|holds no certificate)"):
            planned(source, tmp_path)
        assert content not in contents(tmp_path / "plan")


def test_a_certificate_in_the_source_or_in_der_stays_in_the_plan(tmp_path):
    der = ssl.PEM_cert_to_DER_cert(trustme.CA().cert_pem.bytes().decode())
    (tmp_path / "ca.der").write_bytes(der)
    plan = planned(f'{CLIENT} ca "ca.der" key "/k.pem" cert "{CHAIN}";', tmp_path)
    assert der in contents(tmp_path / "plan") and "public" in last_option(plan.application)


def test_the_host_beside_a_secret_keeps_its_default(tmp_path):
    plan = planned(f'{HOST} declare variable $k external; {URL} ("https://" || $host || "/?key=" || $k);', tmp_path)
    assert last_option(plan.application, {"k": "given"}) == "https://partner.example/?key=given"


def test_an_empty_default_is_no_secret(tmp_path):
    plan = planned(f'declare variable $password external := ""; {PASSWORD} $password;', tmp_path)
    assert not last_option(plan.application)


def test_a_variable_that_is_named_a_secret_is_one_in_a_rule_too(tmp_path):
    source = f"""declare variable $ws-password external := "{SECRET}"; declare variable $sort-key external := "date";
        create queue q kind incoming mode persistent;
        create rule r for q enqueue message <login by="{{$sort-key}}">{{$ws-password}}</login> into errors;"""
    plan = planned(source, tmp_path)
    assert SECRET.encode() not in contents(tmp_path / "plan")
    assert [variable.name.local for variable in secrets_to_set(plan.application.program)] == ["ws-password"]


def test_not_even_a_digest_depends_on_a_secret(tmp_path):
    planned(SHARED, tmp_path, hosts=2)
    first = contents(tmp_path / "plan")
    planned(SHARED.replace(SECRET, SECRET.upper()), tmp_path, hosts=2)
    assert contents(tmp_path / "plan") == first


def test_a_plan_that_runs_beside_its_source_has_the_defaults(tmp_path, monkeypatch):
    def signer(**variables):
        with demaq.open(tmp_path / "app.dq", plan=tmp_path / "plan", variables=variables) as app:
            app.send("q", "<a/>")
            app.drain()
            return [message.xml for message in app.messages("out")]

    planned(SHARED, tmp_path)
    assert signer() == [f'<signed by="{SECRET}"/>']
    monkeypatch.setenv("DEMAQ_VAR_s", "environment")
    assert signer() == ['<signed by="environment"/>']
    assert signer(s="given") == ['<signed by="given"/>']


@pytest.mark.parametrize("case", ["token", "literal"])
def test_a_plan_that_holds_its_secret_opens(case, tmp_path):
    (tmp_path / "app.dq").write_text(CASES[case][0])
    application = load_application(tmp_path / "app.dq")
    write_folder(
        tmp_path / "plan", application, replace(single_task_plan(application), source=source_digest(application))
    )
    assert SECRET.encode() in contents(tmp_path / "plan")
    with demaq.open(tmp_path / "app.dq", plan=tmp_path / "plan") as app:
        app.send("q", "<a/>")
        app.drain()
        assert len(app.messages("q")) == 1


def test_a_function_that_holds_a_secret_and_serves_a_rule_is_refused(tmp_path):
    source = f"""declare function local:f() {{ "{SECRET}" }}; {TOKEN} (local:f());
        create rule r for q enqueue message <a>{{local:f()}}</a> into errors;"""
    with pytest.raises(Error, match=r"app\.dq:1:.* this function holds a secret") as refusal:
        planned(source, tmp_path)
    assert SECRET not in str(refusal.value) and not (tmp_path / "plan").exists()


@pytest.mark.parametrize("mistake", ["create rule r for nowhere ();", "create rule r for q $unknown;"])
def test_an_error_does_not_quote_the_line_of_a_secret(mistake, tmp_path):
    with pytest.raises(Error, match=r"app\.dq:1:") as error:
        planned(f"{S} {mistake}\n{TOKEN} $s;", tmp_path)
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    "source", [f'{TOKEN} "{SECRET}" 1;', f'{TOKEN} "{SECRET};', f'{TOKEN} $s "{SECRET}";', S[:-1] + " 1;"]
)
def test_a_syntax_error_does_not_quote_a_secret(source, tmp_path):
    with pytest.raises(Error, match=r"app\.dq:1:") as error:
        planned(source, tmp_path)
    assert SECRET not in str(error.value) and source[:20] in str(error.value)


def test_the_command_names_the_variables_to_set(tmp_path):
    (tmp_path / "app.dq").write_text(CASES["URL from parts"][0])
    done = run("planner", "plan", tmp_path / "app.dq", "--out", tmp_path / "plan", "--format", "json")
    assert "set these where it runs: $s." in done.stderr
    assert SECRET not in done.stdout + done.stderr


def test_on_kafka_only_the_gateway_needs_the_secret(bootstrap, tmp_path):
    with Deployed(SHARED.replace("{$s}", "nobody"), tmp_path, bootstrap) as deployed:
        deployed.start_workers()
        deployed.app.send("q", "<a/>")
        deployed.app.drain()
        assert deployed.outputs("out") == [b'<signed by="nobody"/>']
        place = (deployed.plan_folder, "--bootstrap", bootstrap)
        run("demaq", "status", *place)
        assert "$s is secret" in run("demaq", "gateway", *place, "--port", free_port(), status=1).stderr
        records = plain_clients.consume(bootstrap, f"{deployed.name}.demaq.deployment")
        assert records and not any(SECRET.encode() in record.value() for record in records)


def test_a_worker_whose_rules_read_the_secret_does_not_start_without_it(bootstrap, tmp_path):
    with Deployed(SHARED, tmp_path, bootstrap) as deployed:
        options = ("--bootstrap", bootstrap, "--group", "main", "--data", tmp_path / "data")
        assert "DEMAQ_VAR_s" in run("demaq", "worker", deployed.plan_folder, *options, status=1).stderr


def test_apply_needs_a_secret_that_shapes_a_key(bootstrap, tmp_path):
    plan = planned(f"{SHARED} create slicing byKey queue q value $s || /a;", tmp_path)
    with pytest.raises(Error, match="DEMAQ_VAR_s"):
        difference(plan, Cluster(bootstrap), {})
