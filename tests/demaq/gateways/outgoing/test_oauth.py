"""The client credentials grant."""

import threading
from base64 import b64encode
from urllib.parse import quote_plus

import pytest

from demaq.gateways.core.sink import Rejected, RetriableError
from demaq.gateways.remote import oauth
from tests.demaq.gateways.outgoing.peers import SECRET, Caller, Provider
from tests.demaq.gateways.partners import Partner


@pytest.fixture(scope="module")
def servers():
    with Partner() as partner, Provider() as provider:
        yield partner, provider


@pytest.fixture
def provider(servers):
    _, provider = servers
    provider.style, provider.secret, provider.fields, provider.answer = "basic", SECRET, {}, provider.grant
    for seen in (provider.issued, provider.valid, provider.requests):
        seen.clear()
    return provider


@pytest.fixture
def partner(servers, provider):
    partner, _ = servers
    partner.requests.clear()
    partner.answer = lambda request: (204 if provider.accepts(request) else 401, b"")
    return partner


@pytest.fixture
def caller(tmp_path, partner, provider):
    options = f'url "{partner.url}" oauth-url "{provider.url}" client-id "demaq" client-secret $secret'
    with Caller(tmp_path, options, secret=SECRET) as caller:
        yield caller


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(oauth, "monotonic", lambda: now[0])
    return now


def test_concurrent_requests_share_one_token_and_one_renewal(caller, provider):
    for count in (1, 2):
        assert [response.status for response in caller.at_once(10)] == [204] * 10
        assert len(provider.requests) == count
        provider.valid.clear()


@pytest.mark.parametrize(("expires_in", "kept_until"), [(3600, 3539), ("3600", 3539), (8, 5.9), (0.5, 0.3)])
def test_a_token_is_renewed_before_it_expires(caller, provider, clock, expires_in, kept_until):
    provider.fields = {"expires_in": expires_in}
    for clock[0], count in ((0, 1), (kept_until, 1), (float(expires_in) * 0.99, 2)):
        assert (caller.send().status, len(provider.issued)) == (204, count)


@pytest.mark.parametrize("expires_in", [None, 0, -1, "", "soon", True, [], float("nan"), 10**400])
def test_a_token_without_a_usable_lifetime_is_kept(caller, provider, clock, expires_in):
    provider.fields = {"expires_in": expires_in}
    for clock[0] in (0, 10**6):
        assert (caller.send().status, len(provider.issued)) == (204, 1)


def test_a_401_renews_the_token_only_once(caller, partner, provider):
    partner.plays((401, b""))
    assert (caller.send().status, len(partner.requests), len(provider.issued)) == (401, 2, 2)


def test_a_new_token_that_others_have_used_up_fails_no_request(caller, partner, provider):
    lock = threading.Lock()

    def takes_each_token_once(request):
        with lock:
            is_valid = provider.accepts(request)
            provider.valid.discard(request.headers["Authorization"].removeprefix("Bearer "))
        return 204 if is_valid else 401, b""

    partner.answer = takes_each_token_once
    outcomes = caller.at_once(6)
    assert {getattr(outcome, "status", type(outcome)) for outcome in outcomes} <= {204, RetriableError}


def test_a_server_that_wants_the_client_in_the_body_is_asked_so_from_then_on(caller, provider):
    provider.style = "body"
    for _ in range(2):
        assert caller.send().status == 204
        provider.valid.clear()
    assert ["Authorization" in request.headers for request in provider.requests] == [True, False, False]


@pytest.mark.parametrize(
    "trouble", [(503, b""), (429, b""), (200, b"<html/>"), (200, b'{"access_token": "a\\nb"}'), b""]
)
def test_a_token_endpoint_in_trouble_is_an_outage(caller, partner, provider, trouble):
    provider.plays(trouble)
    for failure in caller.at_once(3):
        assert (failure.is_outage, failure.is_in_doubt, "the token endpoint" in str(failure)) == (True, False, True)
    assert (len(provider.requests), partner.requests) == (1, [])
    provider.answer = provider.grant
    assert caller.send().status == 204


def test_a_token_that_expires_before_it_arrives_fails_no_request(caller, partner, provider, clock):
    provider.fields = {"expires_in": 1}

    def slowly(_):
        clock[0] += 1
        return 401, b""

    partner.answer = slowly
    assert isinstance(caller.send(), RetriableError)


def test_a_client_that_has_had_a_token_waits_out_a_refusal(caller, provider, clock):
    assert caller.send().status == 204
    provider.secret = "another"
    provider.valid.clear()
    for clock[0] in range(100):
        assert caller.send(waited=100).is_outage
    assert len(provider.requests) < 30
    provider.secret, clock[0] = SECRET, 110
    assert caller.send().status == 204


def test_a_client_that_has_never_had_a_token_fails_once_the_refusal_has_lasted(caller, provider, clock):
    provider.secret = "another"
    for clock[0] in (0, 1, 4):
        assert caller.send(waited=clock[0]).is_outage
    clock[0] = 8
    failures = caller.at_once(3)
    clock[0] = 10
    for failure in (*failures, caller.send(waited=2)):
        assert isinstance(failure, Rejected)
        assert "refused the client with status 401: invalid_client: unknown" in str(failure)
        assert "s3cr3t" not in str(failure)
    basic = b64encode(f"demaq:{quote_plus(SECRET)}".encode())
    assert caller.remote.redaction.excerpt(basic) == "***"

    provider.secret = SECRET
    assert (caller.send(waited=1).seconds, len(provider.requests)) == (6, 6)
    clock[0] = 16
    assert caller.send().status == 204
