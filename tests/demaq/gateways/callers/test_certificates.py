"""`demaq secret` and `demaq run --tls-client-ca`, with curl as the caller."""

import smtplib
import ssl
import subprocess

import pytest
import trustme
import typer

from demaq.cli.options.serving import mutual_tls_context
from demaq.tools.broker import free_port, is_listening
from dqlang.errors import Error
from tests.demaq.gateways.callers.calling import desk_in
from tests.demaq.gateways.test_commands import serving
from tests.support.commands import run
from tests.support.requirements import require_program
from tests.support.waiting import eventually


def pem(folder, name, certificate):
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    return folder / f"{name}.pem"


def test_curl_with_a_client_certificate_or_a_secret(tmp_path):
    for program in ("curl", "openssl"):
        require_program(program)
    app, mail_port, ours, other = desk_in(tmp_path), free_port(), trustme.CA(), trustme.CA()
    with app.open("a") as source:
        source.write("declare variable $token external;")
        source.write(f'create queue letters kind incoming mode persistent interface "smtp" port {mail_port};')
    ours.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    names = {"common_name": "acme", "organization_name": "Müller, Inc.", "organization_unit_name": "Sales"}
    acme, forged = (
        pem(tmp_path, name, by.issue_cert("a.example", **names)) for name, by in [("a", ours), ("f", other)]
    )
    unlisted, server = (pem(tmp_path, name, ours.issue_cert("127.0.0.1")) for name in ("unlisted", "server"))

    subject = subprocess.check_output(["openssl", "x509", "-noout", "-subject", "-in", acme], text=True)
    chosen = run("demaq", "secret", "bob", "--stdin", input="\ufeffhunter2\r\n").stdout
    (tmp_path / "callers.txt").write_text(f"acme {subject}{chosen.strip()}")
    secret = run("demaq", "secret", "Ann Ltd", "--append", tmp_path / "callers.txt").stdout.strip()

    with serving("run", app, "--temporary", "--tls-cert", server, "--tls-client-ca", ca) as (_, port):

        def curl(*arguments):
            line = ["curl", "-s", "--noproxy", "*", "--cacert", ca, "-d", "<ask/>", "-w", "%{http_code}", *arguments]
            return subprocess.run([*line, f"https://127.0.0.1:{port}/queues/asks"], capture_output=True).stdout.decode()

        assert 'to="acme"' in curl("--cert", acme)
        assert 'to="Ann Ltd"' in curl("--oauth2-bearer", secret)
        assert 'to="bob"' in curl("--cert", acme, "--user", "bob:hunter2")
        refused = [
            curl(),
            curl("--cert", unlisted),
            curl("--cert", acme, "--user", "bob:wrong"),
            curl("--cert", forged),
        ]
        assert [output[-3:] for output in refused] == ["401", "401", "401", "000"]
        assert "the subject of this certificate, OU=Testing cert" in refused[1]

        eventually(lambda: is_listening(mail_port))
        relay = ssl.create_default_context(cafile=ca)
        relay.load_cert_chain(forged)
        with smtplib.SMTP("127.0.0.1", mail_port, "localhost") as client:
            client.starttls(context=relay)
            assert client.sendmail("a@a.example", "b@b.example", b"\r\n<a/>") == {}


def test_a_client_ca_must_be_usable(tmp_path):
    server = pem(tmp_path, "server", trustme.CA().issue_cert("127.0.0.1"))
    (tmp_path / "ca.pem").write_text("no certificate")
    with pytest.raises(Error, match="must hold certificates in PEM"):
        mutual_tls_context(server, None, tmp_path / "ca.pem")
    with pytest.raises(typer.BadParameter, match="needs --tls-cert"):
        mutual_tls_context(None, None, server)
