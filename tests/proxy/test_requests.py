"""Which function a request reaches, and what that function sees."""

import http.client
import subprocess
import uuid
from collections import Counter

import pytest

from fissile import __version__
from fissile.model.plans import NotReady, Target
from tests.proxy.rig import OK, request, says
from tests.support.waiting import eventually


def test_function_sees_the_request_as_under_fission(rig):
    function = rig.function(uid="u-1", resource_version="7")
    rig.route(function, "/users/{userId}/files/{name}")
    target = "/users/J%C3%BCrgen/files/a%2Fb?q=1%202&q=?"
    answer = rig.ask(
        "POST", target, "Host: App.example.test:81", "Authorization: Bearer t", body=b"hi"
    )

    assert (answer.status, answer.body) == (200, b"hi")
    (call,) = function.calls
    assert call.first_line == "POST /?q=1%202&q=? HTTP/1.1"
    assert dict(call.headers) == {
        "Host": "App.example.test:81",
        "Authorization": "Bearer t",
        "X-Fission-Params-Userid": "Jürgen".encode().decode("latin-1"),
        "X-Fission-Params-Name": "a/b",
        "X-Fissile-Route": "/users/{userId}/files/{name}",
        "Forwarded": "host=App.example.test:81;",
        "X-Forwarded-Host": "App.example.test:81",
        "X-Forwarded-For": "127.0.0.1",
        "X-Fission-Full-Url": target,
        "X-Fission-Request-ID": answer["X-Fission-Request-ID"],
        "Content-Length": "2",
        "X-Fission-Function-Name": function.name,
        "X-Fission-Function-Namespace": "default",
        "X-Fission-Function-Uid": "u-1",
        "X-Fission-Function-Resourceversion": "7",
    }


def test_forwarding_headers_of_an_earlier_proxy_are_kept(rig):
    function = rig.function()
    earlier = ("X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.2", "X-Forwarded-Host: a")
    rig.ask("GET", function.path, *earlier)
    (call,) = function.calls
    assert call["X-Forwarded-For"] == "192.0.2.1, 192.0.2.2, 127.0.0.1"
    assert (call["X-Forwarded-Host"], call["Forwarded"]) == ("a", None)


def test_each_request_on_a_connection_has_its_own_host(rig):
    special, usual = rig.function(says(OK)), rig.function(says(OK))
    rig.route(usual, "/by-host")
    rig.route(special, "/by-host", host="app.example.test")
    hosts = ["app.example.test", "other.test", "[::1]:80", "APP.example.test"]
    client = rig.connect(b"".join(request("GET", "/by-host", f"Host: {host}") for host in hosts))
    assert [client.answer().status for _ in hosts] == [200] * 4
    assert [call["Host"] for call in special.calls] == [hosts[0], hosts[3]]
    assert [call["Forwarded"] for call in usual.calls] == ["host=other.test;", 'host="[::1]:80";']


def test_request_ids(rig):
    function = rig.function()
    assert (
        rig.ask("GET", function.path, "X-Fission-Request-ID: mine")["X-Fission-Request-ID"]
        == "mine"
    )
    assert function.calls[0]["X-Fission-Request-ID"] == "mine"
    for unfit in ("", "two words", "x" * 193, "caf\xe9"):
        answer = rig.ask("GET", function.path, f"X-Fission-Request-ID: {unfit}")
        assert uuid.UUID(answer["X-Fission-Request-ID"]).version == 4
        assert function.calls[-1]["X-Fission-Request-ID"] == answer["X-Fission-Request-ID"]
    client = rig.connect(request("GET", "/readyz") * 600)
    assert len({client.answer()["X-Fission-Request-ID"] for _ in range(600)}) == 600


@pytest.mark.parametrize(
    "name",
    [
        "X-Fission-Params-Id",
        "x_fission_params_id",
        "X-Fission_Function-Name",
        "X-FISSION-FULL-URL",
        "X-Fission-Invocation-Id",
        "X-Fission-MQTrigger-Topic",
        "X-Fissile-Debug",
        "X_Fissile_Start_By",
        "X-Fissile-Ticket",
        "X_Fission_Request_Id",
        "X_Forwarded_For",
        "Content_Length",
        "Transfer_Encoding",
    ],
)
def test_client_cannot_say_what_the_function_trusts(rig, name):
    function = rig.function()
    for _ in range(2):
        assert rig.ask("GET", function.path, f"{name}: forged", "My_Own: kept").status == 200
        assert "forged" not in dict(function.calls[-1].headers).values()
        assert function.calls[-1]["My_Own"] == "kept"


def test_parameter_cannot_add_a_header_line(rig):
    function = rig.function()
    rig.route(function, "/note/{text}")
    rig.ask("GET", "/note/a%0D%0AX-Admin:%201%00%7F%FF")
    (call,) = function.calls
    assert call["X-Admin"] is None
    assert (
        call["X-Fission-Params-Text"].encode("latin-1").decode() == "a%0D%0AX-Admin: 1%00%7F\ufffd"
    )


def test_hop_by_hop_headers_stay_behind(rig):
    function = rig.function()
    private = ["Keep-Alive: 5", "TE: trailers", "Proxy-Authorization: p", "X-Hop: 1", "Upgrade: z"]
    named = "Connection: x-HOP, Host, Content-Length, X-Fission-Full-Url, X-Forwarded-For"
    rig.ask("POST", function.path, *private, named, "X-Forwarded-For: a", "X-End: 1", body=b"b")
    (call,) = function.calls
    assert [call[line.split(":")[0]] for line in [*private, named]] == [None] * 6
    assert (call["X-End"], call["Host"], call.body) == ("1", "here.test", b"b")
    assert (call["X-Fission-Full-Url"], call["X-Forwarded-For"]) == (function.path, "127.0.0.1")


def test_prefix_is_removed_unless_kept(rig):
    function = rig.function()
    rig.route(function, "/cut", is_prefix=True)
    rig.route(function, "/kept", is_prefix=True, keep_prefix=True)
    for target in ("/cut", "/cut/a%2Fb/?x", "/kept/a%20b?x"):
        rig.ask("GET", target)
    assert [call.target for call in function.calls] == ["/", "/a%2Fb/?x", "/kept/a%20b?x"]


def test_no_route_and_wrong_method(rig):
    function = rig.function()
    rig.route(function, "/only", methods=("GET",))
    rig.route(function, "/only", methods=("PUT",))
    missing = rig.ask("GET", "/only/")
    assert (missing.status, missing.body) == (404, b"404 page not found\n")
    wrong = rig.ask("POST", "/only")
    assert (wrong.status, wrong.body, wrong["Allow"]) == (
        405,
        b"405 method not allowed\n",
        "GET, PUT",
    )
    assert [rig.ask(method, "/only").status for method in ("HEAD", "PUT")] == [405, 200]


def test_route_of_a_missing_function_is_not_served(rig):
    function = rig.function()
    rig.route(function, "/orphan/a", target=Target(namespace="default", name="gone"))
    assert [rig.ask(method, "/orphan/a").status for method in ("GET", "PATCH")] == [404, 404]
    rig.route(function, "/orphan", is_prefix=True)
    assert rig.ask("GET", "/orphan/a").status == 200


def test_weights_split_the_calls(rig):
    much, little, none = (rig.function(says(OK)) for _ in range(3))
    weights = {much.name: 80, little.name: 20, none.name: 0}
    rig.route(much, "/split", target=Target(namespace="default", weights=weights))
    client = rig.connect(request("GET", "/split") * 300)
    assert Counter(client.answer().status for _ in range(300)) == {200: 300}
    assert len(much.calls) > len(little.calls) > len(none.calls) == 0


def test_function_urls_on_the_internal_port(rig):
    plain, nested = rig.function(), rig.function(namespace="shop")
    for function, path, seen in [
        (plain, plain.name, "/"),
        (plain, f"{plain.name}/a/b?c", "/a/b?c"),
        (plain, f"default/{plain.name}/", "/"),
        (nested, f"shop/{nested.name}/a", "/a"),
    ]:
        assert rig.ask("PATCH", f"/fission-function/{path}", port=rig.internal_port).status == 200
        assert function.calls[-1].target == seen
    for path in (nested.name, "", "/", "shop/%ff"):
        miss = rig.ask("GET", f"/fission-function/{path}", port=rig.internal_port)
        assert (miss.status, miss["X-Fission-Route-Miss"]) == (404, "1")
    assert rig.ask("GET", plain.path, port=rig.internal_port).status == 404


def test_function_urls_on_the_public_port_need_a_ticket_or_the_setting(rig, own_rig):
    function = rig.function()
    url = f"/fission-function/{function.name}"
    signer = rig.bus.signer
    for ticket in ("", "junk.1\xff", signer.ticket("test", -1), signer.ticket("other", 60)):
        assert rig.ask("GET", url, f"X-Fissile-Ticket: {ticket}").status == 404
    assert rig.ask("GET", url, f"X-Fissile-Ticket: {signer.ticket('test', 60)}").status == 200
    (call,) = function.calls
    assert (call["X-Fissile-Debug"], call["X-Fissile-Ticket"]) == ("1", None)

    open_rig = own_rig(public_function_urls=True)
    function = open_rig.function()
    assert open_rig.ask("GET", f"/fission-function/{function.name}").status == 200
    assert function.calls[0]["X-Fissile-Debug"] is None


def test_failure_is_explained_only_to_the_owner(rig):
    function = rig.function(ready=False, obstacle=NotReady(message="no such secret"))
    trace = "0af7651916cd43dd8448eb211c80319c"
    headers = [f"traceparent: 00-{trace}-b7ad6b7169203331-01", "X-Fission-Request-ID: r-1"]
    public = rig.ask("GET", function.path, *headers, "X-Fission-Debug: true", "X-Fissile-Ticket: x")
    assert (public.status, public["X-Fission-Component"]) == (500, "executor")
    assert public.json == {
        "component": "executor",
        "reason": "specialization_failed",
        "requestId": "r-1",
        "traceId": trace,
    }
    ticket = f"X-Fissile-Ticket: {rig.bus.signer.ticket('test', 60)}"
    owner = rig.ask("GET", function.path, *headers, ticket)
    assert owner.json == public.json | {"message": "no such secret"}


def test_timeout_and_full_queue(rig):
    function = rig.function(lambda call: call.stream.read(), timeout=0.2)
    late = rig.ask("GET", function.path)
    assert (late.status, late.json["reason"]) == (504, "function_timeout")

    function = rig.function(lambda call: call.stream.read(), specialization_timeout=0.1)
    clients = [rig.connect(request("GET", function.path))]
    eventually(lambda: function.calls)
    clients.append(rig.connect(request("GET", function.path)))
    refused = clients[1].answer()
    assert (refused.status, refused["Retry-After"]) == (429, "1")


def test_routes_cannot_take_the_routers_own_paths(own_rig):
    rig = own_rig()
    for path in ("/", "/router-healthz", "/readyz"):
        assert rig.ask("GET", path).status == 200
    assert rig.ask("OPTIONS", "*").status == 200
    function = rig.function(says(OK))
    rig.route(function, "/{all:.*}")
    assert rig.ask("GET", "/_version").json["Build"]["Version"] == __version__
    assert rig.ask("GET", "/readyz", port=rig.internal_port).status == 200
    assert rig.ask("POST", "/readyz").status == 405
    assert rig.ask("GET", "/fissile-result/x").status == 404
    assert rig.ask("GET", "/fission-function/x").status == 404
    assert not function.calls
    assert [rig.ask("GET", path).body for path in ("/", "/readyzz")] == [b"ok", b"ok"]


def test_real_clients(rig, tmp_path):
    function = rig.function()
    client = http.client.HTTPConnection("127.0.0.1", rig.port, timeout=30)
    client.request("POST", function.path, body=iter([b"in ", b"chunks"]))
    assert client.getresponse().read() == b"in chunks"
    first = client.sock
    client.request("POST", "/nowhere", body=b"lost")
    assert client.getresponse().read() == b"404 page not found\n"
    assert client.sock is first
    client.close()

    body = bytes(range(256)) * 8192
    (tmp_path / "body").write_bytes(body)
    for option in ("--http1.0", "--http1.1", "--http2"):
        command = ["curl", "-sS", "--noproxy", "*", option, "--data-binary", "@body"]
        output = subprocess.check_output([*command, rig.url + function.path], cwd=tmp_path)
        assert output == body
