"""What the chart renders, and what it refuses."""

import base64
import re
import subprocess

import pytest
import yaml

from planner.packaging.chart_values import MAX_CARRIED_BYTES, write_values
from planner.planning import write_plan
from tests.support.commands import run
from tests.support.requirements import ROOT, require_program

CHART = ROOT / "helm" / "demaq"
QUICKSTART = ROOT / "examples" / "quickstart" / "shop.dq"
BROKERS = "--set=kafka.bootstrap=kafka:9092"


def helm(*arguments):
    return subprocess.run([require_program("helm"), *map(str, arguments)], capture_output=True, text=True)


def rendered(plan, *arguments, kind):
    done = helm("template", "shop", CHART, "-f", plan / "values.yaml", *arguments)
    assert done.returncode == 0, done.stderr
    return [resource for resource in yaml.safe_load_all(done.stdout) if resource and resource["kind"] == kind]


def containers(plan, *arguments):
    """By name."""
    owners = (found for kind in ("Job", "StatefulSet", "Deployment") for found in rendered(plan, *arguments, kind=kind))
    return {found["name"]: found for owner in owners for found in owner["spec"]["template"]["spec"]["containers"]}


@pytest.fixture
def plan(tmp_path):
    write_plan(QUICKSTART, tmp_path / "plan")
    return tmp_path / "plan"


def test_lint_passes(plan):
    done = helm("lint", "--strict", CHART, "-f", plan / "values.yaml", "-f", ROOT / "helm/strimzi/values.yaml")
    assert done.returncode == 0, done.stdout + done.stderr
    assert helm("lint", CHART).returncode == 0


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("kafka.boostrap=x", "boostrap"),
        ("replicas=2", "replicas"),
        ("gateway.replicas=two", "gateway/replicas"),
        ("kafka.bootstrap=", "set kafka.bootstrap"),
        ("workers.replicas.nobody=2", "names the group nobody"),
        ("kafka.settingsSecret=s,kafka.settings.acks=all", "either kafka.settings or"),
        ("apply.replicationFactor=0", "apply/replicationFactor"),
        ("apply.minInsyncReplicas=all", "apply/minInsyncReplicas"),
        ("gateway.tls.clientCaSecret=ca", "needs gateway.tls.secret"),
        ("gateway.ingress.enabled=true", "set gateway.ingress.host"),
    ],
)
def test_wrong_values_are_refused(plan, setting, complaint):
    done = helm("template", "shop", CHART, "-f", plan / "values.yaml", BROKERS, "--set", setting)
    assert done.returncode != 0 and complaint in done.stderr


def test_the_hook_gets_only_the_options_that_are_set(plan):
    assert containers(plan, BROKERS)["apply"]["args"] == ["--drain-seconds=60"]
    values = "--set=apply.replicationFactor=5,apply.minInsyncReplicas=3,apply.drop={orders,byCustomer}"
    options = containers(plan, BROKERS, values)["apply"]["args"][1:]
    assert options == ["--replication-factor=5", "--min-insync-replicas=3", "--drop=orders", "--drop=byCustomer"]
    assert {option.partition("=")[0] for option in options} <= set(run("planner", "apply", "--help").stdout.split())


def test_all_pods_get_the_same_variables(plan):
    found = containers(plan, BROKERS, "--set=variables.region=eu,variablesSecret=shop,load.enabled=true")
    assert found.keys() == {"apply", "worker", "gateway", "load"}
    for container in found.values():
        assert {"name": "DEMAQ_VAR_region", "value": "eu"} in container["env"]
        assert container["envFrom"] == [{"prefix": "DEMAQ_VAR_", "secretRef": {"name": "shop"}}]
    assert found["load"]["command"][-2:] == ["--bootstrap", "kafka:9092"]


def test_only_gateways_get_the_secrets_and_the_proxy_for_partners(plan):
    values = (
        "--set=variablesSecret=shop,kafka.mountSecrets={both},gateway.variablesSecret=partners",
        "--set=gateway.mountSecrets={callers,both},gateway.tls.secret=web,gateway.tls.clientCaSecret=web",
        "--set=gateway.proxy.https=http://proxy:3128,gateway.ingress.enabled=true,gateway.ingress.host=shop.example",
    )
    found = containers(plan, BROKERS, *values)
    gateway = found.pop("gateway")
    assert [each["secretRef"]["name"] for each in gateway["envFrom"]] == ["shop", "partners"]
    assert [each for each in gateway["env"] if "PROXY" in each["name"]] == [
        {"name": "HTTPS_PROXY", "value": "http://proxy:3128"}
    ]
    assert not re.search("partners|callers|/web|PROXY", str(found))
    (deployment,) = rendered(plan, BROKERS, *values, kind="Deployment")
    volumes = {each["name"]: each.get("secret") for each in deployment["spec"]["template"]["spec"]["volumes"]}
    mounts = [(each["mountPath"], volumes[each["name"]]) for each in gateway["volumeMounts"] if volumes[each["name"]]]
    assert mounts == [(f"/etc/demaq/secrets/{name}", {"secretName": name}) for name in ("both", "callers", "web")]
    flags = dict(zip(gateway["args"][::2], gateway["args"][1::2], strict=True))
    files = [flags[f"--tls-{name}"].removeprefix("/etc/demaq/secrets/") for name in ("cert", "key", "client-ca")]
    assert files == ["web/tls.crt", "web/tls.key", "web/ca.crt"]
    assert flags.keys() <= set(run("demaq", "gateway", "--help").stdout.split())
    (port,) = rendered(plan, BROKERS, *values, kind="Service")[-1]["spec"]["ports"]
    (ingress,) = rendered(plan, BROKERS, *values, kind="Ingress")
    assert (port["name"], port["port"]) == ("https", 443)
    assert ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] == {"name": "https"}


def test_all_pods_can_write_their_cache(plan):
    for container in containers(plan, BROKERS, "--set=load.enabled=true").values():
        assert {"name": "XDG_CACHE_HOME", "value": "/tmp/cache"} in container["env"]
        assert {"name": "tmp", "mountPath": "/tmp"} in container["volumeMounts"]


def test_a_workers_data_outlives_its_container(plan):
    (workers,) = rendered(plan, BROKERS, kind="StatefulSet")
    (claim,), (worker,) = workers["spec"]["volumeClaimTemplates"], workers["spec"]["template"]["spec"]["containers"]
    (mount,) = (mount["mountPath"] for mount in worker["volumeMounts"] if mount["name"] == claim["metadata"]["name"])
    assert worker["args"][worker["args"].index("--data") + 1].startswith(f"{mount}/")


def test_the_chart_holds_no_secret_and_its_notes_ask_for_it(tmp_path):
    (tmp_path / "shop.dq").write_text("""declare variable $key external := "hunter2";
        create queue q kind incoming mode persistent interface "http" token $key;""")
    write_plan(tmp_path / "shop.dq", tmp_path / "plan")
    maps = rendered(tmp_path / "plan", BROKERS, kind="ConfigMap")
    files = b"".join(base64.b64decode(content) for found in maps for content in found["binaryData"].values())
    assert b"token $key" in files and b"hunter2" not in files
    install = ("install", "shop", CHART, "--dry-run=client", "-f", tmp_path / "plan" / "values.yaml", BROKERS)
    assert "a Secret with these keys: key\n" in helm(*install).stdout
    assert "a Secret with these keys" not in helm(*install, "--set=variablesSecret=shop").stdout


def test_the_home_and_the_replica_get_room_and_the_notes_name_an_unreachable_service(plan):
    (gateway,) = rendered(plan, BROKERS, kind="Deployment")
    assert {"name": "tmp", "emptyDir": {}} in gateway["spec"]["template"]["spec"]["volumes"]
    planned = write_plan(ROOT / "tests" / "planner" / "auction.dq", plan, hosts=3, strategy="first-fit")
    (gateway,) = rendered(plan, BROKERS, "--set=gateway.tables.sizeLimit=3Gi", kind="Deployment")
    assert {"name": "tmp", "emptyDir": {"sizeLimit": "3Gi"}} in gateway["spec"]["template"]["spec"]["volumes"]
    assert gateway["spec"]["progressDeadlineSeconds"] == 3600
    room = "--set=workers.home.storageSize=50Gi,workers.home.resources.requests.memory=1Gi"
    sets = rendered(plan, BROKERS, room, kind="StatefulSet")
    assert len(sets) > 1
    for group, workers in zip(planned.groups, sets, strict=True):
        memory, disk = ("1Gi", "50Gi") if group.name == planned.home.group else ("512Mi", "10Gi")
        (worker,), (claim,) = workers["spec"]["template"]["spec"]["containers"], workers["spec"]["volumeClaimTemplates"]
        assert worker["resources"] == {"requests": {"cpu": "1", "memory": memory}}
        assert claim["spec"]["resources"]["requests"]["storage"] == disk
    install = ("install", "shop", CHART, "--dry-run=client", "-f", plan / "values.yaml", BROKERS)
    notes = helm(*install).stdout
    assert "serves auction at /odata/auction" in notes and "The service board is NOT served" in notes
    assert f"group {planned.home.group} holds all relations" in notes
    assert "services are NOT served" in helm(*install, "--set=gateway.enabled=false").stdout


def test_the_strimzi_manifests_are_of_its_v1_api():
    manifests = list(yaml.safe_load_all((ROOT / "helm/strimzi/kafka.yaml").read_text()))
    assert [found["apiVersion"] for found in manifests] == ["kafka.strimzi.io/v1"] * 3


def test_files_reach_the_pods_byte_for_byte(plan):
    odd = {
        "utf-16.xsd": "<a>é</a>".encode("utf-16"),
        "crlf é.xsd": b"a\r\n b \n\n",
        "{{x}}.dq": b"  {{ .Values }}\n\tno",
    }
    for name, content in {**odd, "empty.xsd": b"", "number.xsd": b"1e3"}.items():
        (plan / "app" / name).write_bytes(content)
    write_values(plan, write_plan(QUICKSTART, plan.parent / "again"))
    (workers,) = rendered(plan, BROKERS, kind="StatefulSet")
    (source,) = (v["configMap"] for v in workers["spec"]["template"]["spec"]["volumes"] if v["name"] == "plan")
    (data,) = (
        m["binaryData"] for m in rendered(plan, BROKERS, kind="ConfigMap") if m["metadata"]["name"] == source["name"]
    )
    mounted = {item["path"]: base64.b64decode(data[item["key"]]) for item in source["items"]}
    assert {"plan.json", "app/shop.dq", "app/empty.xsd", *(f"app/{name}" for name in odd)} <= mounted.keys()
    assert mounted == {path: (plan / path).read_bytes() for path in mounted}


def test_a_plan_too_large_for_a_configmap_comes_from_the_image(plan):
    (plan / "app" / "large.xsd").write_bytes(b" " * MAX_CARRIED_BYTES)
    write_values(plan, write_plan(QUICKSTART, plan.parent / "again"))
    assert "plan.imagePath" in helm("template", "shop", CHART, "-f", plan / "values.yaml", BROKERS).stderr
    (workers,) = rendered(plan, BROKERS, "--set=plan.imagePath=/shop", kind="StatefulSet")
    assert workers["spec"]["template"]["spec"]["containers"][0]["command"] == ["demaq", "worker", "/shop"]


def test_pods_roll_when_a_rule_changes_and_not_otherwise(plan, tmp_path):
    def templates(folder):
        kinds = ("StatefulSet", "Deployment")
        return [found["spec"]["template"] for kind in kinds for found in rendered(folder, BROKERS, kind=kind)]

    source = tmp_path / "shop.dq"
    source.write_text(QUICKSTART.read_text().replace("gt 100", "gt 200"))
    write_plan(source, tmp_path / "changed")
    write_plan(QUICKSTART, tmp_path / "same")
    assert templates(tmp_path / "same") == templates(plan)
    assert all(new != old for new, old in zip(templates(tmp_path / "changed"), templates(plan), strict=True))


def test_any_group_name_gives_a_name_that_kubernetes_takes(plan, tmp_path):
    names = ["byCustomer", "bycustomer", "by_customer", "größe", "x" * 80, "x" * 81]
    (tmp_path / "groups.yaml").write_text(yaml.dump({"plan": {"groups": [{"name": n, "replicas": 1} for n in names]}}))
    found = {s["metadata"]["name"] for s in rendered(plan, BROKERS, "-f", tmp_path / "groups.yaml", kind="StatefulSet")}
    assert len(found) == len(names)
    assert all(re.fullmatch("[a-z][-a-z0-9]{0,50}[a-z0-9]", name) for name in found)


def test_each_alert_has_a_case_that_fires_it():
    cases = ROOT / "tests" / "deploy" / "alerts.test.yaml"
    done = subprocess.run([require_program("promtool"), "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    tested = [test for case in yaml.safe_load(cases.read_text())["tests"] for test in case["alert_rule_test"]]
    (group,) = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())["groups"]
    assert {test["alertname"] for test in tested if test["exp_alerts"]} == {rule["alert"] for rule in group["rules"]}
