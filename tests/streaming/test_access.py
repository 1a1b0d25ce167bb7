"""Login and CORS."""

import json
import time

import jwt
import psutil
import pytest

from fissile.model.signer import Signer
from fissile.router.proxy.login import Login, LoginSettings
from fissile.router.proxy.request import Peer, Request
from tests.streaming.conftest import PASSWORD, TIMEOUT

APP = "https://app.example.com"
KEY = "k" * 32
CODE = """
    def main(ws=None, clients=None):
        if ws:
            return ws.send("in")
        seen = f"{request.method} {request.headers.get('Authorization')}"
        return seen, {"Access-Control-Allow-Origin": "https://own.example.com"}
"""


@pytest.fixture(scope="module", autouse=True)
def routes(site):
    site.deploy("door", CODE)
    site.route("locked", "door", "--url=/locked")
    site.route("hook", "door", "--url=/hook", "--skip-login", "--invocation-mode=async")
    policy = (f"--cors-origin={APP}", "--cors-header=Authorization,X-A", "--cors-expose=X-B")
    site.route("app", "door", "--url=/app", *policy, "--cors-credentials", "--cors-max-age=10m")
    site.route("app-put", "door", "--url=/app", "--method=PUT", "--cors-origin=*", "--skip-login")
    site.route("app-post", "door", "--url=/app", "--method=POST", "--skip-login")


@pytest.fixture(scope="module")
def token(site):
    return site.cli("token", "create", "--username=admin", "--password", PASSWORD).stdout.strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def policy_of(answer):
    prefix = "Access-Control-"
    lines = [(name.removeprefix(prefix), value) for name, value in answer.getheaders()]
    return sorted(set(lines) - set(answer.getheaders()))


def preflight(site, method, origin=APP, path="/app"):
    headers = {"Origin": origin, "Access-Control-Request-Method": method}
    return site.ask(path, "OPTIONS", headers)


def test_login_answers_as_fission_does(site):
    def log_in(body):
        return site.ask("/auth/login", "POST", body=json.dumps(body))

    answer = log_in({"username": "admin", "password": PASSWORD})
    document = json.loads(answer.text)
    claims = jwt.decode(document["accesstoken"], options={"verify_signature": False})
    assert (answer.status, document["tokentype"], claims["iss"]) == (201, "Bearer", "fission")
    assert 0 < claims["exp"] - time.time() <= 120
    for wrong in ({"username": "admin", "password": ""}, {"username": "x", "password": PASSWORD}):
        answer = log_in(wrong)
        assert (answer.status, answer.text) == (401, "unauthorized: invalid username or password\n")
    for odd in ([], {}, None, "admin", {"username": 1, "password": 2}):
        assert log_in(odd).status == 400
    assert site.ask("/auth/login").status == 405
    refused = site.cli("token", "create", "--username=admin", "--password=no", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "invalid username or password" in refused.stderr


def test_what_needs_a_token(site, token):
    for path in ("/locked", "/", "/_version", "/none", "/readyz/x", "/fission-function/door"):
        answer = site.ask(path)
        assert (answer.status, answer.text) == (401, "unauthorized: malformed token\n"), path
    assert site.ask("/hook", "DELETE").status == 401
    assert [site.ask(path).status for path in ("/readyz", "/router-healthz")] == [200, 200]
    assert site.ask("/fission-function/door", port=site.platform.internal).status == 200
    for path, status in (("/_version", 200), ("/none", 404), ("/fission-function/door", 404)):
        assert site.ask(path, headers=bearer(token)).status == status
    with site.socket("/locked", additional_headers=bearer(token)) as ws:
        assert ws.recv(TIMEOUT) == "in"


def test_every_worker_takes_the_token(site, token):
    for worker in ("router-0", "router-1"):
        process = psutil.Process(site.platform.pids()[worker])
        process.suspend()
        try:
            assert site.ask("/_version", headers=bearer(token)).status == 200
        finally:
            process.resume()


def test_fn_test_needs_no_token_and_passes_one_on(site, token, monkeypatch):
    assert site.cli("fn", "test", "door").stdout.strip() == "GET None"
    monkeypatch.setitem(site.platform.env, "FISSION_AUTH_TOKEN", token)
    assert site.cli("fn", "test", "door").stdout.strip() == f"GET Bearer {token}"


def test_an_exempt_async_route_gives_its_result_to_whoever_has_the_id(site):
    location = site.ask("/hook").headers["Location"]
    answer = site.ask(f"{location}/body?wait=30s", headers={"Origin": APP})
    assert (answer.text, policy_of(answer)) == ("GET None", [("Allow-Origin", "*")])
    assert preflight(site, "GET", path=location).status == 204


def test_auth_without_a_password_does_not_start(site, monkeypatch):
    monkeypatch.setitem(site.platform.env, "FISSILE_AUTH_PASSWORD", "")
    refused = site.cli("up", "--auth", check=False)
    assert (refused.returncode, "FISSILE_AUTH_PASSWORD" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("claims", "key", "algorithm", "refusal"),
    [
        ({}, KEY, "HS256", None),
        ({"exp": 1}, KEY, "HS256", b"expired or not active yet"),
        ({"nbf": 2**40}, KEY, "HS256", b"expired or not active yet"),
        ({"exp": None}, KEY, "HS256", b"malformed token"),
        ({"iss": "another"}, KEY, "HS256", b"not issued by this router"),
        ({}, "x" * 32, "HS256", b"not issued by this router"),
        ({}, None, "none", b"not issued by this router"),
    ],
)
def test_tokens_made_elsewhere(claims, key, algorithm, refusal):
    claims = {"exp": 2**40, "iss": "fission"} | claims
    given = {name: value for name, value in claims.items() if value}
    reply = check(jwt.encode(given, key, algorithm))
    assert reply is None if refusal is None else refusal in reply.body


def test_a_remembered_token_expires(monkeypatch):
    login, expiry = new_login(), int(time.time()) + 1000
    token = jwt.encode({"exp": expiry, "iss": "fission"}, KEY)
    assert check(token, login) is None
    monkeypatch.setattr(time, "time", lambda: expiry)
    assert check(token, login).status == 401


def new_login():
    return Login(LoginSettings(auth_password="p", jwt_signing_key=KEY), Signer(b"seal"))


def check(token, login=None):
    headers = [(b"Host", b"h"), (b"Authorization", b"bearer " + token.encode())]
    return (login or new_login()).refusal(Request(b"GET", b"/", "1.1", headers, Peer(b"", b"")))


def test_a_preflight_needs_no_token_and_speaks_for_the_route_that_it_means(site):
    answer = preflight(site, "GET")
    assert answer.status == 204
    assert dict(policy_of(answer)) == {
        "Allow-Origin": APP,
        "Allow-Methods": "GET",
        "Allow-Headers": "Authorization, X-A",
        "Allow-Credentials": "true",
        "Max-Age": "600",
    }
    assert policy_of(preflight(site, "PUT")) == [("Allow-Methods", "PUT"), ("Allow-Origin", "*")]
    for refused in (preflight(site, "GET", f"{APP}.other.test"), preflight(site, "POST")):
        assert (refused.status, refused.text) == (403, "cross-origin requests not permitted\n")
        assert policy_of(refused) == []
    assert preflight(site, "GET", path="/locked").status == 401


def test_answers_state_the_routes_policy_alone(site, token):
    allowed = [("Allow-Credentials", "true"), ("Allow-Origin", APP), ("Expose-Headers", "X-B")]
    for headers, status in ((bearer(token), 200), ({}, 401)):
        answer = site.ask("/app", headers={"Origin": APP} | headers)
        assert (answer.status, policy_of(answer)) == (status, allowed)
        assert answer.headers.get_all("Vary") == ["Origin"]
    other = site.ask("/app", headers={"Origin": "https://other.test"} | bearer(token))
    assert (other.status, policy_of(other)) == (200, [])
    assert site.ask("/app", "OPTIONS", bearer(token)).text.startswith("OPTIONS")
    own = site.ask("/app", "POST", {"Origin": APP})
    assert policy_of(own) == [("Allow-Origin", "https://own.example.com")]


def test_the_flags_turn_cors_and_the_exemption_off_again(site):
    site.route("toggled", "door", "--url=/toggled", "--cors-origin=*", "--skip-login")
    assert preflight(site, "GET", path="/toggled").status == 204
    site.cli("route", "update", "toggled", "--cors-origin=", "--skip-login=false")
    assert preflight(site, "GET", path="/toggled").status == site.ask("/toggled").status == 401
    refused = site.cli("route", "update", "toggled", "--cors-credentials", check=False)
    assert "--cors-credentials needs --cors-origin" in refused.stderr
