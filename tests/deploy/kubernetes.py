"""A real Kubernetes API server on loopback. It has no nodes, so its pods are run as local processes."""

import base64
import http.client
import json
import secrets
import ssl
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from demaq.tools.broker import free_port
from demaq.tools.children import Child
from tests.deploy.containers import Container
from tests.support.requirements import require_program
from tests.support.waiting import eventually

NAMESPACE = "shop"
_PREFIXES = {"statefulsets": "apis/apps/v1", "deployments": "apis/apps/v1", "jobs": "apis/batch/v1"}


class Kubernetes:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self._port = free_port()
        self._token = secrets.token_hex()
        self._resources = ExitStack()

    def __enter__(self):
        with self._resources:
            self._start_api_server(self._start_etcd())
            eventually(lambda: self._serves("/readyz"), 200)
            self._write_kubeconfig()
            labels = {"pod-security.kubernetes.io/enforce": "restricted"}
            self.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
            self._resources = self._resources.pop_all()
        return self

    def __exit__(self, *_):
        self._resources.close()

    def call(self, method, path, body=None):
        context = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        connection = http.client.HTTPSConnection("127.0.0.1", self._port, context=context, timeout=60)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        try:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        assert response.status < 300, text
        return json.loads(text) if text.startswith("{") else text

    def path(self, resource):
        return f"/{_PREFIXES.get(resource, 'api/v1')}/namespaces/{NAMESPACE}/{resource}"

    def all(self, resource):
        return {item["metadata"]["name"]: item for item in self.call("GET", self.path(resource))["items"]}

    def define(self, group, kind):
        """A custom resource that takes any content."""
        plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        eventually(lambda: plural in str(self._serves(f"/apis/{group}/v1")))

    def start_pod(self, owner):
        """Has the server admit a pod of a StatefulSet, a Deployment or a Job, and starts its container."""
        template, folder = owner["spec"]["template"], Path(tempfile.mkdtemp(dir=self.folder))
        claims = [claim["metadata"]["name"] for claim in owner["spec"].get("volumeClaimTemplates", ())]
        volumes = template["spec"]["volumes"] + [{"name": name, "emptyDir": {}} for name in claims]
        pod = {"metadata": {"name": "pod"}, "spec": {**template["spec"], "volumes": volumes}}
        self.call("POST", f"{self.path('pods')}?dryRun=All", pod)
        for volume in volumes:
            self._fill(volume, folder / volume["name"])
        (spec,) = template["spec"]["containers"]
        mounts = {mount["mountPath"]: folder / mount["name"] for mount in spec["volumeMounts"]}
        ports = [port["containerPort"] for port in spec.get("ports", ())]
        container = Container(spec["command"] + spec["args"], self._environment(spec), mounts, ports, folder / "log")
        self._resources.callback(container.child.kill)
        return container

    def run_job(self, job):
        self.start_pod(job).finish()
        time = job["metadata"]["creationTimestamp"]
        conditions = [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]
        status = {"succeeded": 1, "startTime": time, "completionTime": time, "conditions": conditions}
        self.call("PATCH", f"{self.path('jobs')}/{job['metadata']['name']}/status", {"status": status})

    def _environment(self, container):
        variables = {}
        for source in container.get("envFrom", ()):
            secret = self._content("secrets", source["secretRef"]["name"])
            variables |= {source["prefix"] + name: value.decode() for name, value in secret.items()}
        return variables | {variable["name"]: variable["value"].replace("$$", "$") for variable in container["env"]}

    def _fill(self, volume, folder):
        folder.mkdir()
        files = {}
        if "secret" in volume:
            files = self._content("secrets", volume["secret"]["secretName"])
        elif "configMap" in volume:
            content = self._content("configmaps", volume["configMap"]["name"])
            files = {item["path"]: content[item["key"]] for item in volume["configMap"]["items"]}
        for path, data in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)

    def _content(self, resource, name):
        found = self.call("GET", f"{self.path(resource)}/{name}")
        decode = base64.b64decode if resource == "secrets" else str.encode
        binary = {key: base64.b64decode(value) for key, value in found.get("binaryData", {}).items()}
        return {key: decode(value) for key, value in found.get("data", {}).items()} | binary

    def _start(self, program, **flags):
        options = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        with (self.folder / f"{program}.log").open("wb") as log:
            self._resources.callback(Child([require_program(program), *options], log).kill)

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            data_dir=self.folder / "etcd",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
        )
        return clients

    def _start_api_server(self, etcd):
        key, tokens = self.folder / "accounts.key", self.folder / "tokens.csv"
        subprocess.run([require_program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        tokens.write_text(f"{self._token},test,test,system:masters\n")
        self._start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self._port,
            cert_dir=self.folder,
            endpoint_reconciler_type="none",
            token_auth_file=tokens,
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_account_issuer="demaq-tests",
            service_cluster_ip_range="10.0.0.0/24",
            disable_admission_plugins="ServiceAccount",
        )

    def _serves(self, path):
        try:
            return self.call("GET", path)
        except (OSError, AssertionError):
            return False

    def _write_kubeconfig(self):
        cluster = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "test", "namespace": NAMESPACE}}],
            "current-context": "local",
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.kubeconfig.chmod(0o600)


def passes(container, owner, probe):
    (spec,) = owner["spec"]["template"]["spec"]["containers"]
    request = spec[probe]["httpGet"]
    (port,) = (port["containerPort"] for port in spec["ports"] if port["name"] == request["port"])
    return container.answers(port, request["path"])
